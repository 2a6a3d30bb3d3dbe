"""Finds the answer in math text, and rewrites it in the LaTeX that math-verify reads best."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from sandgym.records.text import without_thinking

_BOX_OR_BRACE = re.compile(r"(?P<box>\\(?:boxed|fbox)\s{0,9}\{)|\\[{}]|[{}]")
#: What may stand between two boxes of one list.
_JOINER = re.compile(r"(?:[\s,;$]|\\[ ,;()]|\\q?quad|\\text\{|\}|and|or)*")
_LEAD_IN = re.compile(r"(?:\b(?:final )?answer(?: is:?|:)|^####)", re.IGNORECASE | re.MULTILINE)
_SENTENCE_END = re.compile(r"\.\s+(?=[A-Z][a-z]* [a-z])")
#: A sentence whose only math is one formula between delimiters.
_ONE_FORMULA = re.compile(
    r"[^\d$\\]*[a-z]{2}:?\s(?:\$\$?|\\[(\[])((?:[^$\\]|\\[^()\[\]])++)(?:\$\$?|\\[)\]])(?:[.\s][^\d$\\]*)?"
)

_SYMBOLS = str.maketrans(
    {
        "−": "-", "×": r"\times ", "·": r"\cdot ", "÷": r"\div ", "±": r"\pm ", "π": r"\pi ",
        "∞": r"\infty ", "∪": r"\cup ", "∩": r"\cap ", "∈": r"\in ", "≤": r"\le ", "≥": r"\ge ",
        "≠": r"\ne ", "°": r"^\circ ",
    }
)  # fmt: skip
_REWRITES: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    # What JSON and Python make of \frac, \text, \times, \boxed and \right when the backslash is not doubled.
    (r"\x0c(?=rac)", r"\\f"),
    (r"\t(?=ext|imes|heta|frac)", r"\\t"),
    (r"\x08(?=oxed|egin)", r"\\b"),
    (r"\r(?=ight)", r"\\r"),
    (r"\\\\(?=frac|sqrt|pi\b)", r"\\"),
    # Delimiters go, and keyboard math becomes LaTeX.
    (r"(?<!\\)\$|(?<!\\)\\[()\[\]]|\\[bB]igg?[lr]?(?![a-z])", ""),
    (r"\\([lg]e)qslant", r"\\\1"),
    (r"\\text\{(sin|cos|tan|log|ln)\}", r"\\\1"),
    (r"(?:√|(?<![\\a-z])sqrt) ?(?:\(([^()]{1,200})\)|(\d+|[a-z]\b))", r"\\sqrt{\1\2}"),
    (r"(?<![\\a-z])pi\b", r"\\pi"),
    (r"(?<=[\w)}])\*\*(?=[\w(])", "^"),
    (r"\^(-?\d\d+|-\d)(?!\d)", r"^{\1}"),
    (r"\+ ?\\infty", r"\\infty"),
    (r"(?<=\d)(?:st|nd|rd|th)\b", ""),
    (r"\s+", " "),
    # Scientific notation, but not 2e-1, which may hold Euler's number.
    (r"^(-?\d+(?:\.\d+)?)e(\d{1,3}|-0\d)$", r"\1 \\times 10^{\2}"),
    # math-verify drops trailing text, and adds up numbers that stand side by side.
    (r"\\text\{( ?(?:(?:or|and) [^{}]*|[mb]illion|thousand) ?)\}", r" \1"),
    (r"(?<=\d) +thousand\b", r"\\times 10^{3}"),
    (r"(?<=\d) +million\b", r"\\times 10^{6}"),
    (r"(?<=\d) +billion\b", r"\\times 10^{9}"),
    (r"^(-?\d{1,3}(?: \d{3})+(?:\.\d+)?)$", lambda number: number[0].replace(" ", "")),
    (r"^[\d. -]+$", lambda numbers: re.sub(r"(?<=\d) (?=\d)", ", ", numbers[0])),
)
_SET_BUILDER = re.compile(r"\\\{ ?[a-z] ?(?:\||\\mid|:)([^|]*)\\\}")
_UNITS = {
    "mm": "millimet(?:er|re)", "cm": "centimet(?:er|re)", "km": "kilomet(?:er|re)", "m": "met(?:er|re)",
    "kg": "kilogram", "g": "gram", "in": "inche?", "ft": "f(?:oo|ee)t", "mi": "mile",
    "s": "sec(?:ond)?", "min": "min(?:ute)?", "h": "h(?:ou)?r",
}  # fmt: skip
_QUANTITY = re.compile(
    r"((?:[^a-z\\]|\\(?:d?frac|sqrt|pi))+)(?:\\[ ,;] ?)?(?:\\(?:text|mathrm)\{ ?)?(?:"
    + "|".join(f"(?P<{short}>{short}|{long}s?)" for short, long in _UNITS.items())
    + r") ?\}?"
)


class _Box(NamedTuple):
    start: int
    end: int
    content: str


def final_answer(text: str) -> str:
    """The last box in `text`, else what follows "answer is", else all of it.

    Boxes that stand side by side are one list, so that `\\boxed{3} or \\boxed{4}` is neither 3 nor 4.
    """
    text = without_thinking(text).replace("\x08oxed", r"\boxed")
    boxes = _boxes(text)
    if not boxes:
        return _unboxed(text)
    first = len(boxes) - 1
    while first > 0 and _JOINER.fullmatch(text, boxes[first - 1].end, boxes[first].start):
        first -= 1
    contents = [box.content for box in boxes[first:]]
    return ", ".join(dict.fromkeys(contents))


def _unboxed(text: str) -> str:
    *lead_in, text = _LEAD_IN.split(text)
    if lead_in:
        text = _SENTENCE_END.split(text, maxsplit=1)[0]
    formula = _ONE_FORMULA.fullmatch(text)
    if formula and not re.search(r"\bnot\b|n't", text):
        return formula[1]
    return text


def _boxes(text: str) -> list[_Box]:
    """The outermost boxes that are closed."""
    found = []
    opened, depth = None, 0
    for token in _BOX_OR_BRACE.finditer(text):
        if opened is None:
            if token["box"]:
                opened, depth = token, 1
        elif token[0] == "}":
            depth -= 1
            if not depth:
                found.append(_Box(opened.start(), token.end(), text[opened.end() : token.start()]))
                opened = None
        elif token["box"] or token[0] == "{":
            depth += 1
    return found


def tidy(text: str) -> str:
    """`text` with Unicode and keyboard math as LaTeX, and without delimiters or a full stop."""
    text = re.sub("[⁰¹²³⁴-⁹⁻]+", r"^{\g<0>}", text)
    text = re.sub("[¼-¾⅐-⅞]", _fraction, text)
    text = unicodedata.normalize("NFKC", text).translate(_SYMBOLS)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text).strip(" ")
    text = text.strip(" *").rstrip(". ")
    condition = _SET_BUILDER.fullmatch(text)
    if condition:
        return condition[1]
    return text


def _fraction(sign: re.Match[str]) -> str:
    above, below = unicodedata.normalize("NFKC", sign[0]).split("\u2044")
    return rf"\frac{{{above}}}{{{below}}}"


def without_units(first: str, second: str) -> tuple[str, str] | None:
    """Both, less a unit that they share. `None` if their units differ: math-verify takes 5 km for 5 cm."""
    one, other = _QUANTITY.fullmatch(first), _QUANTITY.fullmatch(second)
    if not (one and other):
        return first, second
    if one.lastgroup != other.lastgroup:  # Each unit has a group of its own.
        return None
    return one[1], other[1]


def escapes_its_box(text: str) -> bool:
    """Whether a brace closes more than was opened, which would leave the rest of the answer unread."""
    depth = 0
    for token in re.findall(r"\\.|[{}]", text.rstrip("} ")):
        if token == "{":
            depth += 1
        elif token == "}":
            depth -= 1
        if depth < 0:
            return True
    return False
