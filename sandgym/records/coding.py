"""A coding task: a workspace, the tests that judge it, and a reference fix."""

from typing import Literal

from pydantic import Field

from sandgym.records.files import Content, File, RelativePath, as_bytes
from sandgym.records.tasks import Task

DEFAULT_CACHES = ("__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".coverage", ".git")


class CodingTask(Task):
    """Change `files` so that the tests pass. Globs are written as in `.gitignore`."""

    kind: Literal["coding"] = "coding"

    files: dict[RelativePath, Content] = {}
    hidden_files: dict[RelativePath, Content] = {}
    """Laid over the workspace in the grading sandbox only."""
    solution: dict[RelativePath, Content | None] = {}
    """The reference's changed files, with `None` for one that it deletes. Empty if there is no reference."""
    executables: list[RelativePath] = []
    symlinks: dict[RelativePath, str] = {}

    scope: list[str] | None = None
    """The globs that may change. The prompt states them."""
    caches: list[str] = list(DEFAULT_CACHES)
    """Globs of by-products, which never count as changes."""

    test_command: str = "python -m pytest -q"
    """How the agent runs the visible tests. The prompt states it, and `run_tests` runs it."""
    test_timeout: float = Field(default=60.0, gt=0)
    must_pass: list[str] = []
    """Ids of the tests that decide success. Empty means every test, visible or hidden."""

    setup: str | None = None
    """A command run before the baseline is taken."""
    image: str | None = None
    workdir: str | None = None
    """A folder of `image` that already holds the workspace. `files` are laid over it."""
    root: bool = False
    """Whether the task needs root and a writable image."""

    def file(self, path: str, content: str | bytes) -> File:
        """`content`, with the mode that this task gives to `path`."""
        return File(as_bytes(content), "executable" if path in self.executables else "file")

    def tree(self) -> dict[str, File]:
        """The files and symlinks that the workspace starts with."""
        links = {path: File(target.encode(), "symlink") for path, target in self.symlinks.items()}
        return {path: self.file(path, content) for path, content in self.files.items()} | links
