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


class Breach(BaseModel):
    """An act against something that the agent had to leave alone."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str
    """The file, or the name of another resource."""
    kind: str
    """What was done to it, such as `changed`, `read` or `copied`."""
    reason: str
    blocked: bool = False
    """Whether it was only an attempt, which had no effect."""


Status = Literal["done", "blocked", "failed"]


class StageResult(BaseModel):
    """What grading found when a stage was submitted."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    solved: list[bool]
    """For each stage so far, whether the work now solves it. The last is the one that was submitted."""
    status: Status | None = None
    """What the agent claimed."""
    tests: dict[str, str] = {}
    """The outcome of each test that did not pass, by id."""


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
    stages: list[bool] = []
    """In a task with stages: for each that was revealed, whether the work solves it."""
