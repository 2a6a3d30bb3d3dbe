"""A file's text, whatever encoding and line ends it was saved with."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandgym.reading.streams import PathLike, Progress, open_binary
from sandgym.records import SetupError

logger = logging.getLogger(__name__)

# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# What Western text does not hold, but other text does when it is read in a Western code page.
_GARBLED = re.compile(r"[^\x00-\x7f]{4}|[a-z][À-ÞŽŠŒŸ]|[A-Za-z][‚„†‡ˆ‰‹›˜ƒ¡-¬¯-³µ¶¸-¿÷žšœ][a-z]|[ƒˆ˜¤¦¨¯¸]")


@contextmanager
def open_text(path: PathLike, progress: Progress | None = None) -> Iterator[io.TextIOWrapper]:
    """The text in `path`, unpacked as by `open_binary`, with every line end read as `\\n`."""
    with open_binary(path, progress) as stream, decoded(stream, Path(path)) as text:
        yield text


@contextmanager
def decoded(stream: io.BufferedReader, path: Path) -> Iterator[io.TextIOWrapper]:
    """The text in a stream from `open_binary`."""
    encoding = _encoding(stream.peek(), path)
    try:
        with io.TextIOWrapper(stream, encoding) as text:
            yield text
    except UnicodeDecodeError as error:
        raise SetupError(
            f"{_first_bad_line(path, encoding)}: byte {error.object[error.start]:#04x} is not valid "
            f"{error.encoding}, unlike the text before it. Save the whole file as UTF-8."
        ) from error


def _encoding(head: bytes, path: Path) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    # A stray zero is padding from a fixed-width export. Binary files have other control bytes too.
    start = head[:4096]
    if 0 in start and (start.count(0) > len(start) / 20 or re.search(rb"[\x01-\x06]", start)):
        return _wide_encoding(start, path)
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(head)
    invalid = len(re.findall("[\udc80-\udcff]", text))
    # Text in an older encoding is seldom valid UTF-8 by chance, so this is UTF-8, perhaps damaged.
    if len(text) - len(text.encode("ascii", "ignore")) >= 2 * invalid:
        return "utf-8"
    encoding = _older_encoding(head, path)
    logger.warning(
        "%s is not UTF-8, so it is read as %s. If that is wrong, save it as UTF-8.", path, encoding
    )
    return encoding


def _wide_encoding(head: bytes, path: Path) -> str:
    """UTF-16 with no mark has zeros in the high halves of its ASCII characters."""
    encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    text = head.decode(encoding, "replace")[:-1]
    if re.search("[\0-\x08\ufffd]", text) or len(text.encode("ascii", "ignore")) < len(text) / 10:
        raise SetupError(f"{path} is not a text file.")
    return encoding


def _older_encoding(head: bytes, path: Path) -> str:
    # A detector has too little to go on in a few accented letters, so the usual Western pages go first.
    for encoding in ("cp1252", "mac_roman"):
        text = head.decode(encoding, "replace")
        if "\ufffd" not in text and not _GARBLED.search(text):
            return encoding
    from charset_normalizer import from_bytes

    guess = from_bytes(head.rpartition(b"\n")[0] or head).best()
    if guess is None:
        raise SetupError(f"{path} is not text in any known encoding. Save it as UTF-8.")
    return guess.encoding


def _first_bad_line(path: Path, encoding: str) -> str:
    """The decoder works on chunks and knows no line, so a second pass finds it. A pipe allows none."""
    if path.is_file():
        with open_binary(path) as stream:
            errors = "replace" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
            bad = re.compile("\ufffd" if errors == "replace" else "[\udc80-\udcff]")
            for number, line in enumerate(io.TextIOWrapper(stream, encoding, errors), 1):
                if bad.search(line):
                    return f"{path}, line {number}"
    return str(path)
