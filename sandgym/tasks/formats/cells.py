"""Reads the values in a row, which a spreadsheet or a data frame may have stored in its own way."""

import ast
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from sandgym.records.text import well_formed

#: A row, with its names folded.
Fields = dict[str, Any]

_TRUE = frozenset({"true", "t", "yes", "y", "1", "1.0"})
_FALSE = frozenset({"false", "f", "no", "n", "0", "0.0"})
#: The start of a list or mapping of strings, or an empty list.
_SERIALIZED = re.compile(r"""\s*(\[[\s\[{]*|\{\s*)["']|\[\]$""")
#: A string literal, and the space after it if another follows at once.
_STRING = re.compile(r"""(?P<literal>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(?P<gap>\s+(?=["']))?""")


def first_filled(fields: Mapping[str, Any], names: Iterable[str]) -> Any:
    """The value of the first of `names` that is there and not blank, or `None`."""
    for name in names:
        if fields.get(name) not in (None, ""):
            return fields[name]
    return None


def as_text(value: object, what: str) -> str:
    """A cell as text. `what` names it in the error that a list or a mapping gets."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        # Data frames turn empty cells into NaN, and whole numbers into floats.
        if math.isnan(value):
            return ""
        return str(value).removesuffix(".0")
    if isinstance(value, datetime):
        # They also give a date a time.
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, dict | list | bytes):
        raise ValueError(f"the {what} must be text, not {str(value)[:60]}")
    return well_formed(str(value)).replace("\0", "").strip()


def as_flag(value: object) -> bool | None:
    """A cell as true or false, however that is spelled, or `None` if it is neither."""
    text = str(value).strip().lower()
    if text in _TRUE or text in _FALSE:
        return text in _TRUE
    return None


def is_blank(value: object) -> bool:
    """Whether a cell is missing, empty or NaN, or holds an empty list."""
    if value is None:
        return True
    value = deserialize(value)
    if isinstance(value, dict | list | tuple | bytes):
        return not value
    return not as_text(value, "cell")


def looks_serialized(text: str) -> bool:
    """Whether `text` starts as a list or a mapping does."""
    return _SERIALIZED.match(text) is not None


def deserialize(value: Any) -> Any:
    """The list or mapping that a cell holds as JSON or as Python prints it. Any other value as it is."""
    if not isinstance(value, str) or not looks_serialized(value):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # NumPy prints a list with no commas, and Python would join its strings into one.
        literal = ast.literal_eval(_STRING.sub(_with_comma, value.strip()))
        if isinstance(literal, list | dict):
            return literal
    return value


def _with_comma(string: re.Match[str]) -> str:
    if string["gap"]:
        return string["literal"] + ","
    return string["literal"]


def as_records(value: Any) -> list[Any]:
    """A cell as a list of records. Hugging Face stores one as a mapping of equally long lists."""
    value = deserialize(value)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict) and all(isinstance(column, list) for column in value.values()):
        rows = zip(*value.values(), strict=True)
        return [dict(zip(value, cells, strict=True)) for cells in rows]
    if not value:
        return []
    return [value]
