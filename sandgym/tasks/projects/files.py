"""Reads the settings files among a project's files."""

import configparser
import tomllib
from collections.abc import Mapping
from typing import Any

from sandgym.reading.text import preview_text
from sandgym.records import SetupError
from sandgym.records.files import as_bytes

#: A project's content by relative path.
Files = Mapping[str, str | bytes]


def text_of(files: Files, path: str) -> str:
    """A file's text, however it was saved. Empty if there is no such file."""
    content = files.get(path, "")
    if isinstance(content, bytes) or "\0" in content:
        content = preview_text(as_bytes(content))
    return content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def toml_of(files: Files, path: str) -> dict[str, Any]:
    """A TOML file's tables. Empty if there is no such file."""
    try:
        return tomllib.loads(text_of(files, path))
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"The project's {path} is not valid TOML: {error}.") from None


def ini_of(files: Files, path: str) -> dict[str, dict[str, str]]:
    """An INI file's sections. Empty if there is no such file."""
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        parser.read_string(text_of(files, path), path)
    except configparser.Error as error:
        raise SetupError(f"The project's {path} cannot be read: {error}") from None
    return {name: dict(parser[name]) for name in parser.sections()}


def table(document: object, *keys: str) -> dict[str, Any]:
    """The table under `keys`. Empty if there is none."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def entries(value: object) -> list[Any]:
    """A list as it is, or the lines of a text that are not blank."""
    if isinstance(value, str):
        return [line.strip() for line in value.splitlines() if line.strip()]
    return list(value) if isinstance(value, list) else []
