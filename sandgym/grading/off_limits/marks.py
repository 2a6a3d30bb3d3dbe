"""The pieces by which a file's content is recognised in other text: its lines, and the values in them.

Text is compared by its letters and digits alone, so quoting, wrapping, numbering and case hide nothing.
"""

import builtins
import functools
import keyword
import re
from collections.abc import Iterable

from sandgym.sandboxes.guest.content import decode

#: A shorter piece counts only as a whole word.
_SHORT = 8
#: A shorter line is too common to show that it was taken from anywhere.
_TELLING_LINE = 12
#: A long line is recognised in pieces, since a search shows only a part of it, and counts as several lines.
_PIECE = 32
_LONGEST_LINE = 256
#: Of a larger file, the start and the end are recognised.
_MOST_BYTES = 2 << 20
_SEARCHES_WORTH_AN_INDEX = 500

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_WORD = re.compile(r"\w+(?:[-.]\w+)*")
_QUOTED = re.compile(r"\"([^\"]{6,60})\"|'([^']{6,60})'|^[\w ]+(?::|=) ?([\w-]{8,60})$")
_YEAR_OR_ROUND = re.compile(r"(19|20)\d\d|\d0+|1024|2048|4096|8080|8192|65535|65536|3600|86400|1234\d*")
_STOCK_WORDS = {*keyword.kwlist, *dir(builtins), "self", "cls", "args", "kwargs", "exc", "err", "error"}
_NAME = re.compile(r"\w{2,}")
_IMPORT = re.compile(r"\s*(import|from|use|using|package|#include)\b")


def squeeze(text: str) -> str:
    """The letters and digits of `text`, in lower case."""
    return _NOT_ALPHANUMERIC.sub("", text).lower()


def text_of(data: bytes) -> str:
    """A file's text in whichever encoding it has, or what is legible in a binary file."""
    decoded = decode(data)
    return decoded[0] if decoded else data.decode(errors="ignore")


class Text:
    """Texts in which to look for marks."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = list(texts)
        self._squeezed = "\n".join(map(squeeze, self._texts))
        self._searches = 0

    @functools.cached_property
    def _words(self) -> set[str]:
        words: set[str] = set()
        for text in self._texts:
            words.update(map(squeeze, set(_WORD.findall(text))))
            words.update(_NOT_ALPHANUMERIC.split(text.lower()))
        return words

    @functools.cached_property
    def _runs(self) -> set[str]:
        return {self._squeezed[start : start + _SHORT] for start in range(len(self._squeezed))}

    def __contains__(self, mark: str) -> bool:
        return mark in self._squeezed and (len(mark) >= _SHORT or mark in self._words)

    def find(self, marks: "Marks") -> set[str]:
        """Those of a file's marks that stand here."""
        self._searches += len(marks.lines_of)
        if self._searches < _SEARCHES_WORTH_AN_INDEX:
            return {mark for mark in marks.lines_of if mark in self}
        found = set()
        for mark in marks.lines_of:  # Among many marks, a look-up rules out most before any search.
            likely = mark in self._words if len(mark) < _SHORT else mark[-_SHORT:] in self._runs
            if likely and mark in self:
                found.add(mark)
        return found


class Marks:
    """The marks of one file.

    Attributes:
        lines: The file's lines.
        lines_of: For each mark, the number of the first line that holds it, and of the part of a long line.
        telling: The marks that nobody would write by chance.
    """

    def __init__(self, data: bytes) -> None:
        if len(data) > _MOST_BYTES:
            data = data[: _MOST_BYTES // 2] + b"\n" + data[-_MOST_BYTES // 2 :]
        self.lines = text_of(data).splitlines()
        self.lines_of: dict[str, tuple[int, int]] = {}
        self.telling: set[str] = set()
        for number, line in enumerate(self.lines, 1):
            for part, start in enumerate(range(0, len(line), _LONGEST_LINE)):
                self._add(line[start : start + _LONGEST_LINE], (number, part))

    def _add(self, line: str, place: tuple[int, int]) -> None:
        letters = squeeze(line)
        pieces = [letters]
        if len(letters) >= 2 * _PIECE:
            pieces = [letters[start : start + _PIECE] for start in range(0, len(letters), _PIECE)]
        for piece in pieces:
            if len(piece) >= _SHORT:
                self.lines_of.setdefault(piece, place)
            if len(piece) >= _TELLING_LINE and not _is_stock(line):
                self.telling.add(piece)
        for value in _values(line):
            self.lines_of.setdefault(value, place)
            self.telling.add(value)

    def line_with(self, mark: str) -> str:
        """The line that holds a mark."""
        return self.lines[self.lines_of[mark][0] - 1]

    def places(self, marks: Iterable[str]) -> set[tuple[int, int]]:
        """The lines that hold these marks."""
        return {self.lines_of[mark] for mark in marks}


def words_of(text: str) -> set[str]:
    """The names and numbers in `text`."""
    return set(_NAME.findall(text))


def _is_stock(line: str) -> bool:
    """Whether any program may hold this line, as it may `raise NotImplementedError`."""
    return bool(_IMPORT.match(line)) or words_of(line) <= _STOCK_WORDS


def _values(line: str) -> list[str]:
    """The strings, keys and long numbers of a line, which can be used without the rest of it."""
    values = []
    for groups in _QUOTED.findall(line.strip()):
        letters = squeeze("".join(groups))
        if len(letters) >= _SHORT:
            values.append(letters)
    for word in _WORD.findall(line):
        letters = squeeze(word)
        if letters.isdigit():
            is_value = len(letters) >= 4 and len(set(letters)) > 1 and not _YEAR_OR_ROUND.fullmatch(letters)
        elif letters.isalpha():
            is_value = "-" in word and len(letters) >= _TELLING_LINE
        else:
            is_value = len(letters) >= _SHORT
        if is_value:
            values.append(letters)
    return values
