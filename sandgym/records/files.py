"""Files as grading sees them: content and git's three modes, by path within the workspace."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, PlainSerializer

Mode = Literal["file", "executable", "symlink"]


class File(NamedTuple):
    """A file's bytes and mode. A symlink's bytes are its target."""

    data: bytes
    mode: Mode = "file"


Tree = Mapping[str, File]


@dataclass(frozen=True)
class Edit:
    """One path that differs from the baseline. `None` stands for "no such file".

    `omitted` is the real size of a new file that was too large, or too odd (a pipe, a socket), to
    fetch. `after.data` is then empty.
    """

    path: str
    before: File | None
    after: File | None
    omitted: int | None = None


@dataclass(frozen=True)
class Edits:
    """All that differs from the baseline, by path. `unlisted` counts new files past the listing limit."""

    listed: list[Edit] = field(default_factory=list)
    unlisted: int = 0


def _check_path(path: str) -> str:
    if "\0" in path or any(part in ("", ".", "..") for part in path.split("/")):
        raise ValueError(f"{path!r} is not a plain relative path such as 'src/app.py'")
    return path


def _decode(content: object) -> object:
    if isinstance(content, dict) and set(content) == {"base64"}:
        return base64.b64decode(content["base64"], validate=True)
    return content


def _encode(content: str | bytes) -> object:
    return content if isinstance(content, str) else {"base64": base64.b64encode(content).decode()}


RelativePath = Annotated[str, AfterValidator(_check_path)]

#: Text or bytes. In JSON, bytes are written `{"base64": "..."}`.
Content = Annotated[str | bytes, BeforeValidator(_decode), PlainSerializer(_encode, when_used="json")]


def as_bytes(content: str | bytes) -> bytes:
    """Text as UTF-8, and bytes as they are."""
    return content.encode() if isinstance(content, str) else content
