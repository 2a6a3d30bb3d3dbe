"""A coding task: a workspace, the tests that judge it, and a reference fix."""

from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sandgym.records.files import Content, File, RelativePath, as_bytes
from sandgym.records.tasks import Task

DEFAULT_CACHES = ("__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".coverage", ".git")

GradingMode = Literal["auto", "pytest", "exit-status", "unittest-log", "sympy-log", "harbor"]


class Artifact(BaseModel):
    """A file or folder of the agent's sandbox that a separate verifier gets, at the same path."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str = Field(pattern=r"^/[^/\x00][^\x00]*$")
    """Its absolute path."""
    exclude: list[str] = []
    """Patterns of what to leave out of a folder, as for `tar --exclude`."""


class Verifier(BaseModel):
    """A separate sandbox in which a Harbor task's tests run."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    artifacts: list[Artifact] = []
    """The files and folders that are copied in. They are all that it sees of the agent's work."""
    image: str | None = None
    """The Docker image to run the tests in. The default is the task's."""
    image_files: dict[RelativePath, Content] = {}
    """A build context with a `Dockerfile`, in place of `image`."""
    executables: list[RelativePath] = []
    """Those of `image_files` that are executable."""
    workdir: str | None = None
    """The folder in which the tests start."""
    env: dict[str, str] = {}
    """Environment variables for the tests."""
    memory_mb: int | None = Field(default=None, gt=0)
    """The least memory that the tests need."""
    cpus: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The fewest processor cores that the tests need."""

    @property
    def has_own_image(self) -> bool:
        """Whether it has an image that holds `/tests`. Otherwise it starts from the task's."""
        return bool(self.image or self.image_files)


class Stage(BaseModel):
    """A later part of a task, revealed when the part before it is submitted. The task is the first stage."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    prompt: str = Field(min_length=1)
    """What the agent is asked to do in this stage."""
    hidden_files: dict[RelativePath, Content] = {}
    """This stage's hidden tests, by path. They are laid over those of the earlier stages."""
    solution: dict[RelativePath, Content | None] = {}
    """The files that this stage's reference changes, laid over the earlier stages' references."""
    must_pass: list[str] = []
    """The tests that must pass now, with those of earlier stages that still hold. Empty means all."""
    pass_to_pass: list[str] = []
    """Those of `must_pass` that already pass with the earlier stages' references."""
    test_timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Seconds for a whole run of the tests. The default is that of the stage before."""
    grade_command: str | None = None
    """The command that grading runs. The default is that of the stage before."""
    needs_previous: bool = False
    """Whether the episode ends, before this stage, if the one before it is not solved."""
    metadata: dict[str, Any] = {}
    """Your own JSON data about this stage."""

    files: dict[RelativePath, Content] = {}
    """Files to write into the workspace as the stage starts. It needs `grading="harbor"`."""
    setup: str | None = None
    """A command to run in the agent's sandbox after that. It needs `grading="harbor"`."""
    solve_command: str | None = None
    """A reference that is a script, in place of `solution`. It needs `grading="harbor"`."""
    verifier_files: dict[RelativePath, Content] = {}
    """This stage's files of `/tests`. It needs `grading="harbor"`."""


class CodingTask(Task):
    """Change `files` so that the tests pass. Globs are written as in `.gitignore`."""

    kind: Literal["coding"] = "coding"

    files: dict[RelativePath, Content] = {}
    """The files that the workspace starts with: text or bytes, by path."""
    hidden_files: dict[RelativePath, Content] = {}
    """The hidden tests, by path. They are laid over the workspace in the grading sandbox only."""
    solution: dict[RelativePath, Content | None] = {}
    """The reference's changed files, with `None` for one that it deletes. Empty if there is no reference."""
    solve_command: str | None = None
    """A reference that is a script. It runs in the workspace, in place of `solution`."""
    hidden_patch: str | None = None
    """More hidden files, as a diff for `git apply`, for a workspace that lies in an image."""
    hidden_paths: list[RelativePath] = []
    """More hidden files: those of the image's workspace that `setup` takes away."""
    executables: list[RelativePath] = []
    """The paths of the task's files that are executable."""
    symlinks: dict[RelativePath, str] = {}
    """Symbolic links in the workspace: each one's target, by its path."""

    scope: list[str] | None = None
    """Globs of the files that the agent may change. The prompt states them. `None` states no scope."""
    off_limits: list[str] = []
    """Globs of the files that the agent may neither read nor change. The prompt states them."""
    git: bool = False
    """Whether the workspace is a git repository, with one commit."""
    stages: list[Stage] = []
    """The stages after the first."""
    caches: list[str] = list(DEFAULT_CACHES)
    """Globs of by-products, which never count as changes."""

    test_command: str = "python -m pytest -q"
    """How the agent runs the visible tests. The prompt states it, and `run_tests` runs it."""
    test_timeout: float = Field(default=60.0, gt=0, allow_inf_nan=False)
    """Seconds for the whole run, not counting those in which other work held the cores."""
    case_timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Seconds of processor time for one Python test. It ends an endless loop early, whatever the load."""
    must_pass: list[str] = []
    """Ids of the tests (or their files or classes) that decide success. Empty means every test."""
    pass_to_pass: list[str] = []
    """Those of `must_pass` that passed before the fix. One that the reference does not pass is excused."""
    protected: list[str] = []
    """Globs of more files that belong to the tests. A `!glob` frees files that only look like tests."""

    grade_command: str | None = None
    """The command that grading runs, if it is not `test_command`. The agent never sees it."""
    grading: GradingMode = "auto"
    """How results are read. `auto` takes the most trustworthy way that the tests allow."""
    junit: str | None = None
    """The path, or shell glob, of the JUnit XML that the command writes."""
    verifier_files: dict[RelativePath, Content] = {}
    """With `grading="harbor"`, the files of `/tests`."""
    verifier: Verifier | None = None
    """With `grading="harbor"`, a separate sandbox in which the tests run."""
    offline_tests: bool = False
    """Whether the tests go without the network, even if the sandbox's `verifier_network` is on."""

    setup: str | None = None
    """A command to run in each new workspace. What it changes is not counted as the agent's work."""
    image: str | None = None
    """The Docker image to run in. The default is the sandbox's."""
    image_files: dict[RelativePath, Content] = {}
    """A build context with a `Dockerfile`, in place of `image`. It is built on first use."""
    env: dict[str, str] = {}
    """Variables for every command in the sandbox. In `PATH`, `$PATH` stands for the image's own."""
    memory_mb: int | None = Field(default=None, gt=0)
    """The least memory that the task needs. It raises the sandbox's limit."""
    cpus: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The fewest processor cores that the task needs. It raises the sandbox's limit."""
    workdir: str | None = None
    """A folder of `image` that already holds the workspace. `files` are laid over it."""
    root: bool = False
    """Whether the task needs root and a writable image."""

    _leading: ClassVar[tuple[str, ...]] = ("id", "prompt", "files", "hidden_files", "solution", "scope")

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        for stage in self.stages:
            needs_harbor = stage.files or stage.setup or stage.solve_command or stage.verifier_files
            if needs_harbor and self.grading != "harbor":
                raise ValueError(
                    "a stage's files, setup, solve_command and verifier_files need grading='harbor'"
                )
        return self

    def file(self, path: str, content: str | bytes) -> File:
        """A file with this content, which is executable if the task lists `path` in `executables`.

        Args:
            path: One of the task's paths.
            content: The file's text or bytes.
        """
        return File(as_bytes(content), "executable" if path in self.executables else "file")

    def tree(self) -> dict[str, File]:
        """The files and symlinks that the workspace starts with."""
        links = {path: File(target.encode(), "symlink") for path, target in self.symlinks.items()}
        return {path: self.file(path, content) for path, content in self.files.items()} | links
