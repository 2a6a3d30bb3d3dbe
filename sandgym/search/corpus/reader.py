"""Reads a corpus file or folder as pages, telling its format by content."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from sandgym.reading import open_binary, open_text, read_rows
from sandgym.reading.row import fold_name
from sandgym.reading.rows import PARQUET_MAGIC
from sandgym.reading.streams import Progress
from sandgym.reading.text import preview_text
from sandgym.records import SetupError
from sandgym.search.corpus.dumps import extracted_pages, mediawiki_pages
from sandgym.search.corpus.passage_rows import COLUMNS, TEXT_COLUMNS, page_of_row
from sandgym.search.index.format import is_index
from sandgym.search.pages import MAX_PAGE, Page, without_title

logger = logging.getLogger(__name__)

_Format = Literal["mediawiki", "extracted", "rows", "prose"]
_HEAD = 2**14
_PACKED = (".gz", ".bz2", ".xz", ".zip", ".tar", ".tgz")
_PROSE = ("", ".txt", ".text", ".md", ".markdown", ".rst")
_ROWS = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet")
_MEDIAWIKI_ROOT = re.compile(r"<mediawiki[\s>]")
_JSON_OBJECT_START = re.compile(r'(\[\s*)?\{\s*"')


def corpus_files(path: Path) -> list[Path]:
    """The file, or a folder's files in order, less hidden ones and built indexes."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        problem = "is not a file or a folder" if path.exists() else "does not exist"
        raise SetupError(f'The corpus {path} {problem}. Give a corpus file or folder, an index, or "live".')
    files = list(_walk(path))
    for file in files:
        if not file.is_file():
            raise SetupError(f"{file} is a broken link, or not an ordinary file. Move it out of the corpus.")
    if not files:
        raise SetupError(f"The folder {path} holds no corpus files.")
    return files


def _walk(root: Path) -> Iterator[Path]:
    visited = set()  # A link may lead back to a folder above it.
    for folder, subfolders, names in os.walk(root, onerror=_refuse, followlinks=True):
        real_path = os.path.realpath(folder)
        if is_index(Path(folder)) or real_path in visited:
            subfolders.clear()
            continue
        visited.add(real_path)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            if not name.startswith("."):
                yield Path(folder, name)


def _refuse(error: OSError) -> None:
    raise SetupError(f"Cannot read {error.filename}: {error.strerror}.") from error


def read_corpus(path: Path, progress: Progress | None = None) -> Iterator[Page]:
    """Every page under `path`, in flat memory. `progress` is told of the bytes read from disk."""
    files = corpus_files(path)
    stems = Counter(_unpacked(file).stem for file in files)
    unknown = []
    for file in files:
        file_format = _format(file)
        if file_format is None and file != path:
            unknown.append(file)
        elif file_format == "prose":
            yield _prose_page(file, _prose_title(file, path, stems), progress)
        elif file_format == "mediawiki":
            with open_text(file, progress) as text:
                yield from mediawiki_pages(text.read(_HEAD), text, file)
        elif file_format == "extracted":
            with open_text(file, progress) as text:
                yield from extracted_pages(text.read(_HEAD), text, file)
        else:
            yield from map(page_of_row, read_rows(file, progress, columns=COLUMNS))
    if unknown:
        logger.warning("Left out %d file(s) of no corpus format, such as %r.", len(unknown), str(unknown[0]))


def _unpacked(file: Path) -> Path:
    """`file` without suffixes such as `.gz`."""
    while file.suffix.lower() in _PACKED:
        file = file.with_suffix("")
    return file


def _format(file: Path) -> _Format | None:
    """Content decides. The name only settles whether text of no known shape is prose or a bad table."""
    suffix = _unpacked(file).suffix.lower()
    with open_binary(file) as stream:
        start = stream.peek()[:_HEAD]
    if start.startswith(PARQUET_MAGIC):
        return "rows"
    head = preview_text(start).lstrip()
    if head.startswith("<") and _MEDIAWIKI_ROOT.search(head):
        return "mediawiki"
    if head.startswith("<doc "):
        return "extracted"
    if suffix in _ROWS or _JSON_OBJECT_START.match(head) or _has_header(head):
        return "rows"
    if suffix in _PROSE:
        return "prose"
    return None


def _has_header(head: str) -> bool:
    first_line = head.partition("\n")[0].partition("\r")[0]
    cells = first_line.replace("\t", ",").replace(";", ",").split(",")
    names = set(map(fold_name, cells))
    return len(names & COLUMNS) > 1 and not names.isdisjoint(TEXT_COLUMNS)


def _prose_title(file: Path, root: Path, stems: Counter[str]) -> str:
    """The file's name, or its path in the corpus where another file has the same name."""
    file = _unpacked(file)
    title = file.stem
    if stems[title] > 1:
        title = file.relative_to(root).with_suffix("").as_posix()
    return title.replace("_", " ")


def _prose_page(file: Path, title: str, progress: Progress | None) -> Page:
    with open_text(file, progress) as stream:
        text = stream.read(MAX_PAGE + 1)
    if len(text) > MAX_PAGE:
        raise SetupError(f"{file} would be one page of over {MAX_PAGE:,} characters. Split it into pages.")
    return Page(title, without_title(title, text))
