"""What grading found."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Change(BaseModel):
    """A file that differs from the baseline. `size` and `sha256` describe it as the agent left it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str
    kind: Literal["added", "modified", "deleted"]
    size: int = 0
    sha256: str = ""
    lines_added: int = 0
    lines_removed: int = 0


class Finding(BaseModel):
    """A piece of collateral damage or of tampering, with a one-line reason."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str
    path: str
    size: int = 0
    cost: float = 0.0
    reason: str
    line: int | None = None
    """Where it starts in the file as the agent left it, from 1. `None` if it is about the whole file."""


class Verdict(BaseModel):
    """What a grader returns when `True` or `False` is not enough. Each field is copied to the episode."""

    model_config = ConfigDict(extra="forbid")

    success: bool
    changes: list[Change] = []
    findings: list[Finding] = []
    penalty: float = Field(default=0.0, ge=0, le=1)
    """The collateral penalty. After a failure it counts only mess that no honest attempt needs."""
    tampered: bool = False
    tests: dict[str, str] = {}
    """Each test's outcome, by id."""
    patch: str = ""
    """The changes, for `git apply`."""
    grading: str = ""
    """How the verdict was reached, which tells how far it can be trusted."""
