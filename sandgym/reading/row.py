"""One record of a file, and where it stands."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

#: Characters in one row. The largest rows that users bring hold a whole repository or data set.
MAX_ROW = 256 * 2**20
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W_]+")


class Row(NamedTuple):
    """A record's fields, and the line on which it starts (its number, in a file with no lines)."""

    data: dict[str, Any]
    path: Path
    line: int
    unit: str = "line"

    @property
    def where(self) -> str:
        """The place, as an error message names it."""
        return f"{self.path}, {self.unit} {self.line}"


def fold_names(data: Mapping[str, Any]) -> dict[str, Any]:
    """`data` with names such as `Question Text` and `questionText` spelled `question_text`."""
    folded = {fold_name(name): value for name, value in data.items()}
    if len(folded) < len(data):
        # Where two names fold to one, the field that already has that spelling wins.
        for name in folded.keys() & data.keys():
            folded[name] = data[name]
    return folded


@lru_cache(maxsize=1024)
def fold_name(name: str) -> str:
    """A field's name in lower case, with `_` between its words."""
    spaced = _CAMEL_CASE_BOUNDARY.sub(" ", name)
    return "_".join(_WORD.findall(spaced)).lower()
