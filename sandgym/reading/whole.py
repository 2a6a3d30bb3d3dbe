"""Files that are read whole, up to a limit."""

import tomllib
from pathlib import Path
from typing import Any

from sandgym.reading.text import open_text
from sandgym.records import SetupError


def read_text(path: Path, limit: int) -> str:
    """The text of a file that may hold `limit` characters."""
    with open_text(path) as stream:
        text = stream.read(limit + 1)
    if len(text) > limit:
        raise SetupError(f"{path} is over the limit of {limit:,} characters.")
    return text


def read_toml(path: Path, limit: int) -> dict[str, Any]:
    """The table in a TOML file that may hold `limit` characters."""
    try:
        return tomllib.loads(read_text(path, limit))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SetupError(f"{path} is not valid TOML: {error}") from None
