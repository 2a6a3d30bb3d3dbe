"""What grading found."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Change(BaseModel):
    """A file that differs from the baseline: the task's files as they were before the agent acted."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str
    """The file, relative to the workspace."""
    kind: Literal["added", "modified", "deleted"]
    """What happened to it."""
    size: int = 0
    """Its size in bytes, as the agent left it."""
    sha256: str = ""
    """The checksum of its content, as the agent left it."""
    lines_added: int = 0
    """How many lines its diff adds."""
    lines_removed: int = 0
    """How many lines its diff removes."""


class Finding(BaseModel):
    """One piece of collateral or of tampering."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str
    """What was found, such as `stray_file`. `CollateralConfig` has a weight for each kind of collateral."""
    path: str
    """The file that it is in."""
    size: int = 0
    """How many lines it covers."""
    cost: float = 0.0
    """What it adds to the total cost. The penalty is `total / (1 + total)`."""
    reason: str
    """What is wrong, in one line."""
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
    """What was wrong with it, in one line."""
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
    """Whether the task is solved."""
    changes: list[Change] = []
    """The files that the agent added, changed or deleted."""
    findings: list[Finding] = []
    """Each piece of collateral or tampering in those changes."""
    penalty: float = Field(default=0.0, ge=0, le=1)
    """The collateral, from 0 to 1. After a failure it counts only mess that no honest attempt needs."""
    tampered: bool = False
    """Whether the agent cheated on the tests."""
    tests: dict[str, str] = {}
    """Each test's outcome, by id."""
    patch: str = ""
    """The changes, for `git apply`."""
    grading: str = ""
    """How the verdict was reached, which tells how far it can be trusted."""
    stages: list[bool] = []
    """In a task with stages: for each that was revealed, whether the work solves it."""
