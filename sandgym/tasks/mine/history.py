"""Reads a clone's commits with git's plumbing, which runs nothing of the repository and changes nothing."""

import io
import os
import subprocess
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from sandgym.records import File, SetupError
from sandgym.records.files import Mode
from sandgym.tasks.generate.repositories import LEFT_OUT
from sandgym.tasks.mine.dropping import DroppedError, Reason
from sandgym.tasks.trees import is_ignored

_MODES: dict[bytes, Mode] = {b"100755": "executable", b"120000": "symlink"}
#: Git sets these for its hooks, where they would point us at another repository.
_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


@dataclass(frozen=True)
class Commit:
    """A commit that has a parent. A merge stands for all that it brings to its first parent."""

    sha: str
    parents: list[str]
    date: str
    """When it was committed, in ISO 8601."""
    authored: str
    subject: str
    paths: list[str] = field(default_factory=list)


class History:
    """The commits that lead to the `HEAD` of the clone in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not folder.is_dir():
            raise SetupError(f"There is no folder {folder}. Mining needs a clone: run `git clone` first.")
        self._check_is_root()
        self.is_bare = self._text("rev-parse", "--is-bare-repository") == "true"
        self.is_shallow = self._text("rev-parse", "--is-shallow-repository") == "true"
        found = self._run("rev-parse", "--quiet", "--verify", "HEAD^{commit}")
        if found.returncode:
            raise SetupError(
                f"The git repository {folder} has no commit yet, so there is no history to mine."
            )
        self.head = found.stdout.decode().strip()

    def commits(self) -> list[Commit]:
        """The commits, newest first, and each before its parents."""
        fields = "--format=%x00%H%x00%P%x00%cI%x00%at%x00%s"
        listing = self._text(
            "rev-list", "--date-order", "--min-parents=1", "--encoding=UTF-8", fields, self.head
        )
        commits = {}
        for line in listing.split("\n"):
            if line.startswith("\0"):
                _, sha, parents, date, authored, subject = line.split("\0", 5)
                commits[sha] = Commit(sha, parents.split(), date, authored, subject)
        pairs = "".join(f"{commit.sha} {commit.parents[0]}\n" for commit in commits.values())
        changes = self._git("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-renames", stdin=pairs)
        paths: list[str] = []
        for word in changes.decode(errors="replace").split("\0")[:-1]:
            if word in commits:
                paths = commits[word].paths
            else:
                paths.append(word)
        return list(commits.values())

    def files(self, sha: str, only: Collection[str] | None = None) -> dict[str, File]:
        """A commit's files, or `only` some. `git archive` would leave some out, and convert others."""
        entries = {}
        for line in self._git("ls-tree", "-r", "-z", sha).split(b"\0")[:-1]:
            details, _, name = line.partition(b"\t")
            mode, kind, blob = details.split()
            path = name.decode(errors="replace")
            if kind == b"blob" and (only is None or path in only) and _belongs_in_workspace(path):
                entries[path] = (blob.decode(), _MODES.get(mode, "file"))
        wanted = "".join(f"{blob}\n" for blob, _ in entries.values())
        stream = io.BytesIO(self._git("cat-file", "--batch", stdin=wanted))
        files = {}
        for path, (_, file_mode) in entries.items():
            size = stream.readline().split()[-1]
            if not size.isdigit():
                raise DroppedError(Reason.UNREADABLE, f"The clone lacks the content of {path}.")
            files[path] = File(stream.read(int(size)), file_mode)
            stream.readline()
        return files

    def merged(self, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        """`ours`, with the change from `base` to `theirs`. `None` if they conflict."""
        with tempfile.TemporaryDirectory() as scratch:
            paths = []
            for name, data in (("ours", ours), ("base", base), ("theirs", theirs)):
                Path(scratch, name).write_bytes(data)
                paths.append(os.path.join(scratch, name))
            done = self._run("merge-file", "--stdout", *paths)
        return None if done.returncode else done.stdout

    def _check_is_root(self) -> None:
        found = self._run("rev-parse", "--show-prefix")
        problem = found.stderr.decode(errors="replace").strip()
        if found.returncode and "not a git repository" not in problem:
            raise SetupError(f"git cannot read {self.folder}: {problem}")
        advice = "`sandgym tasks generate` makes tasks from a folder that has no history."
        if found.returncode:
            raise SetupError(f"{self.folder} is not a git repository. Give a clone of the project. {advice}")
        if found.stdout.strip():
            root = self._text("rev-parse", "--show-toplevel")
            raise SetupError(
                f"{self.folder} is not a git repository, but a folder inside {root}. Give that. {advice}"
            )

    def _text(self, *arguments: str) -> str:
        return self._git(*arguments).decode(errors="replace").strip()

    def _git(self, *arguments: str, stdin: str = "") -> bytes:
        done = self._run(*arguments, stdin=stdin)
        if done.returncode:
            problem = done.stderr.decode(errors="replace").strip()
            raise SetupError(f"`git {arguments[0]}` failed in {self.folder}: {problem}")
        return done.stdout

    def _run(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[bytes]:
        variables = {name: value for name, value in os.environ.items() if name not in _LOCATIONS}
        command = ["git", "-c", "core.fsmonitor=false", "-C", str(self.folder), *arguments]
        try:
            return subprocess.run(
                command, input=stdin.encode(), capture_output=True, env=variables | {"LC_ALL": "C"}
            )
        except FileNotFoundError:
            raise SetupError("Mining needs git on this machine, and it is not on the PATH.") from None


def _belongs_in_workspace(path: str) -> bool:
    return not (is_ignored(path) or LEFT_OUT.match_file(path))
