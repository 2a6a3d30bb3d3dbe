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
from sandgym.reading.streams import Progress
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


def corpus_files(path: Path) -> list[Path]:
    """The file, or a folder's files in order, less hidden ones and built indexes."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        problem = "is not a file or a folder" if path.exists() else "does not exist"
        raise SetupError(f'The corpus {path} {problem}. Give a corpus file or folder, an index, or "live".')
    files = []
    seen = set()
    for folder, folders, names in os.walk(path, onerror=_refuse, followlinks=True):
        if is_index(Path(folder)) or (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
    if odd := next((file for file in files if not file.is_file()), None):
        raise SetupError(f"{odd} is a broken link, or not an ordinary file. Move it out of the corpus.")
    if not files:
        raise SetupError(f"The folder {path} holds no corpus files.")
    return files


def _refuse(error: OSError) -> None:
    raise SetupError(f"Cannot read {error.filename}: {error.strerror}.") from error


def read_corpus(path: Path, progress: Progress | None = None) -> Iterator[Page]:
    """Every page under `path`, in flat memory. `progress` is told of the bytes read from disk."""
    files = corpus_files(path)
    stems = Counter(_unpacked(file).stem for file in files)
    unknown = []
    for file in files:
        name = _unpacked(file)
        found = _format(file)
        if found is None and file != path:
            unknown.append(file)
        elif found in ("rows", None):
            yield from map(page_of_row, read_rows(file, progress, columns=COLUMNS))
        elif found == "prose":
            title = name.stem if stems[name.stem] == 1 else name.relative_to(path).with_suffix("").as_posix()
            yield _prose_page(file, title.replace("_", " "), progress)
        else:
            with open_text(file, progress) as text:
                read = mediawiki_pages if found == "mediawiki" else extracted_pages
                yield from read(text.read(_HEAD), text, file)
    if unknown:
        logger.warning("Left out %d file(s) of no corpus format, such as %r.", len(unknown), str(unknown[0]))


def _unpacked(file: Path) -> Path:
    while file.suffix.lower() in _PACKED:
        file = file.with_suffix("")
    return file


def _format(file: Path) -> _Format | None:
    """Content decides. The name only settles whether text of no known shape is prose or a bad table."""
    suffix = _unpacked(file).suffix.lower()
    with open_binary(file) as stream:
        start = stream.peek()[:_HEAD]
    if start.startswith(b"PAR1"):
        return "rows"
    # The marks are all ASCII, so dropping the other bytes shows them in any encoding.
    head = start.replace(b"\0", b"").decode("ascii", "ignore").lstrip()
    if head.startswith("<") and re.search(r"<mediawiki[\s>]", head):
        return "mediawiki"
    if head.startswith("<doc "):
        return "extracted"
    if suffix in _ROWS or re.match(r'(\[\s*)?\{\s*"', head) or _has_header(head):
        return "rows"
    return "prose" if suffix in _PROSE else None


def _has_header(head: str) -> bool:
    names = {fold_name(cell) for cell in re.split(r"[\t,;]", re.split(r"[\r\n]", head, maxsplit=1)[0])}
    return len(names & COLUMNS) > 1 and not names.isdisjoint(TEXT_COLUMNS)


def _prose_page(file: Path, title: str, progress: Progress | None) -> Page:
    with open_text(file, progress) as stream:
        text = stream.read(MAX_PAGE + 1)
    if len(text) > MAX_PAGE:
        raise SetupError(f"{file} would be one page of over {MAX_PAGE:,} characters. Split it into pages.")
    return Page(title, without_title(title, text))
