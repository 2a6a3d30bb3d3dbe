"""The signs that change what an answer means, which dropping all punctuation would lose."""

import re
import unicodedata

_PERCENT = re.compile(r"(?<=\d) ?per ?cent\b")
_CELSIUS = re.compile(r"° ?c\b")
_FAHRENHEIT = re.compile(r"° ?f\b")
_UNITS_BESIDE_MONEY = "%‰°℃℉"

# Unicode's compatibility forms would make 102 of 10², and 11/2 of 1½.
_EXPONENT = re.compile("(?<=[0-9])(?=[⁰¹²³⁴-⁻])")
_FRACTION = re.compile("(?<=[0-9])(?=[¼-¾⅐-⅞])")

#: Each sign becomes letters, in this order. Where they join their neighbours, no part of the word earns F1.
_SPELLINGS = [
    (re.compile(pattern), letters)
    for pattern, letters in (
        # Notes. "A flat" may be a dwelling, and "Ab" a blood group.
        (r"\b([b-g]|a(?=-| \w+ m(?:aj|in)or| \w+$))[ -](flat|sharp)\b", r"\1\2"),
        (r"\b([a-g])b(?= m(?:aj|in)or\b)|^([b-g])b$", r"\1\2flat"),
        (r" ?♭", "flat"),
        (r" ?♯|(?<=\b[a-z])#", "sharp"),
        # Blood groups and marks at school.
        (r"\b(a|b|ab|o|rh)[ -]positive\W*$", r"\1+"),
        (r"\b(a|b|ab|o|rh)[ -]negative\W*$", r"\1-"),
        (r"\b([a-z]|ab|rh)[-–](?![\w-])", r"\1minus"),
        (r"^([a-z])\*$", r"\1star"),
        # Comparisons, but not the brackets of <Paris> or the head of an arrow.
        (r"<(/?\w[^<>]*)>", r"\1"),
        (r"<=|[≤⩽]", " atmost "),
        (r">=|[≥⩾]", " atleast "),
        (r"!=|≠", " unequal "),
        (r"<(?!-\D)", " lessthan "),
        (r"(?<![-=])>(?= ?[-.]?\d)|(?<=\w) ?>(?= ?\w)", " morethan "),
        (r"\b(less|more) than(?= [-.]?\d)", r"\1than"),
        (r"\bat (most|least)(?= [-.]?\d)", r"at\1"),
        # Arithmetic. A plus at the start is a bullet, or says nothing.
        (r"±|\+/-", " plusminus "),
        (r"^\W*\+(?=\.?\d| \w)", ""),
        (r" \+ ?|\+", "plus"),
        (r"^-(?=[^\W\d]$)|(?<![^\s(])-(?=[√π∞\\])|(?<=\de)-(?=\d)", "minus"),
        (r"(?<=\d) ?[x×*] ?(?=\d)", "x"),
        (r"(?<=\d)\^[{(]?-", "powerminus"),
        (r"(?<=\d)\^", "power"),
        (r"√ ?", "sqrt"),
    )
]


def spell_signs(text: str) -> str:
    """`text` in lower case and without its units, with letters in place of each sign that has a meaning."""
    text = "".join(character for character in _plain(text) if not _is_unit(character))
    for pattern, letters in _SPELLINGS:
        text = pattern.sub(letters, text)
    return text


def units_differ(answer: str, reference: str) -> bool:
    """Whether both name a unit, and not the same. Either may leave it out, as the question often has it."""
    given, wanted = _units(answer), _units(reference)
    return bool(given and wanted and given != wanted)


def _units(text: str) -> set[str]:
    text = _plain(text)
    if text.startswith("$") and text.endswith("$"):  # LaTeX, and not dollars.
        text = text[1:-1]
    return set(filter(_is_unit, text))


def _is_unit(character: str) -> bool:
    return character in _UNITS_BESIDE_MONEY or unicodedata.category(character) == "Sc"


def _plain(text: str) -> str:
    text = _FRACTION.sub(" ", _EXPONENT.sub("^", text))
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-")
    text = _FAHRENHEIT.sub("℉", _CELSIUS.sub("℃", text))
    return _PERCENT.sub("%", " ".join(text.split()))
