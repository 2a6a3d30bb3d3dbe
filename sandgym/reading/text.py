"""A file's text, whatever encoding and line ends it was saved with."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandgym.reading.streams import HEAD, PathLike, Progress, open_binary
from sandgym.records import SetupError

logger = logging.getLogger(__name__)

#: What chardet chooses from. cp1252 is the only Latin code page, since a few accents cannot tell one from
#: another: with Mac Roman or cp1250 allowed, some short cp1252 files are misread.
_UNICODE = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
)
_SINGLE_BYTE = ("cp1252", "cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874")
_EAST_ASIAN = ("cp932", "euc_jp", "gb18030", "big5", "cp949")
_ENCODINGS = _UNICODE + _SINGLE_BYTE + _EAST_ASIAN
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


@contextmanager
def open_text(path: PathLike, progress: Progress | None = None) -> Iterator[io.TextIOWrapper]:
    """The text in `path`, unpacked as by `open_binary`, with every line end read as `\\n`."""
    with open_binary(path, progress) as stream, decoded(stream, Path(path)) as text:
        yield text


@contextmanager
def decoded(stream: io.BufferedReader, path: Path) -> Iterator[io.TextIOWrapper]:
    """The text in a stream from `open_binary`."""
    encoding = _detect_encoding(stream.peek())
    if encoding is None:
        raise SetupError(f"{path} is not a text file. If it should be one, save it as UTF-8.")
    if encoding not in ("utf-8", "utf-8-sig"):
        logger.warning(
            "%s is not UTF-8, so it is read as %s. If that is wrong, save it as UTF-8.", path, encoding
        )
    try:
        with io.TextIOWrapper(stream, encoding) as text:
            yield text
    except UnicodeDecodeError as error:
        raise SetupError(
            f"{_locate_bad_byte(path, encoding)}: byte {error.object[error.start]:#04x} is not valid "
            f"{encoding}, unlike the text before it. Save the whole file as UTF-8."
        ) from error


def preview_text(head: bytes) -> str:
    """The text in a file's first bytes, to tell its format by. Empty for a binary file."""
    encoding = _detect_encoding(head)
    if encoding is None:
        return ""
    return head.decode(encoding, "ignore")  # The last character may be cut.


def _detect_encoding(head: bytes) -> str | None:
    """The encoding of a file that starts with `head`. `None` for a binary file."""
    import chardet

    detected = chardet.detect(head, max_bytes=HEAD, include_encodings=_ENCODINGS, compat_names=False)
    # ASCII is UTF-8, and only the wider name also reads the accents that come after the head.
    if detected["encoding"] == "ascii":
        return "utf-8"
    return detected["encoding"]


def _locate_bad_byte(path: Path, encoding: str) -> str:
    """The decoder works on chunks and knows no line, so a second pass finds it.

    A pipe allows no second pass, and UTF-16 and UTF-32 cannot escape a bad byte. For those, only the path.
    """
    if path.is_file() and not encoding.startswith(("utf-16", "utf-32")):
        with open_binary(path) as stream:
            for number, line in enumerate(io.TextIOWrapper(stream, encoding, "surrogateescape"), 1):
                if _ESCAPED_BYTE.search(line):
                    return f"{path}, line {number}"
    return str(path)
