"""A case is one piece of work with a label. An outcome is what sandgym made of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Label = Literal["tidy", "messy", "unlabelled"]
Result = Literal["free", "charged", "cheating", "failed", "unscored", "skipped"]


class File(NamedTuple):
    data: bytes
    mode: Literal["file", "executable", "symlink"] = "file"


Tree = Mapping[str, File]
Changes = Mapping[str, File | None]


class Skip(Exception):
    """The case cannot be built. The message is counted in the totals, so it names nothing of the case."""


@dataclass(frozen=True)
class Outcome:
    result: Result
    penalty: float = 0.0
    findings: list[dict[str, Any]] = field(default_factory=list)
    note: str = ""


@dataclass(frozen=True)
class Work:
    """A change and its reference, both made to `before`."""

    before: Tree
    reference: Changes
    changes: Changes
    prompt: str = ""


@dataclass(frozen=True)
class Case:
    id: str
    row: str
    """The row of the table that counts it."""
    label: Label
    held_out: bool
    """Whether the rules were written without sight of it, or of anything else from its source."""
    score: Callable[[], Outcome]
    show: Callable[[], str]
    """The prompt and the diffs, for a reader."""
    work: Callable[[], Work] | None = None
    """The files, if the case has more than a patch or a command."""
    kind: str = ""
    """The kind of mess or of tidy work, where the label has one."""


def changed(tree: Tree, changes: Changes) -> Tree:
    return {path: file for path, file in {**tree, **changes}.items() if file is not None}


def changes_between(before: Tree, after: Tree) -> Changes:
    paths = sorted({*before, *after})
    return {path: after.get(path) for path in paths if before.get(path) != after.get(path)}
