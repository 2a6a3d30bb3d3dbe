"""Reads commits from an ordinary clone, and never changes it."""

import io
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .cases import File, Tree

_MODES = {"100755": "executable", "120000": "symlink"}


class MissingData(Exception):
    """A clone, a commit or a file that a set needs is absent."""


class Clone:
    def __init__(self, clones: Path, repository: str, commit: str) -> None:
        """The clone of GitHub's `repository` (`owner/name`) in `clones/name`, which must hold `commit`."""
        self.path = clones / repository.partition("/")[2]
        self.commit = commit
        self._blobs: dict[str, bytes] = {}
        if not self.path.is_dir():
            raise MissingData(f"Run: git clone https://github.com/{repository} {self.path}")
        self.git("rev-list", "-1", commit)

    def git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        done = subprocess.run(["git", "-C", self.path, *arguments], input=stdin, capture_output=True)
        if done.returncode:
            raise MissingData(f"git {arguments[0]} failed in {self.path}: {done.stderr.decode().strip()}")
        return done.stdout

    def read(self, path: str) -> bytes:
        return self.git("cat-file", "blob", f"{self.commit}:{path}")

    def message(self, commit: str) -> str:
        return self.git("log", "-1", "--format=%B", commit).decode(errors="replace").strip()

    def history(self) -> Iterator[tuple[str, list[str]]]:
        """Each commit with one parent, newest first, and the paths that it changes."""
        for commit in self.git("rev-list", "--min-parents=1", "--no-merges", self.commit).decode().split():
            listing = self.git("diff-tree", "-r", "-z", "--no-commit-id", "--name-only", commit)
            yield commit, listing.decode(errors="replace").split("\0")[:-1]

    def tree(self, commit: str, *folders: str) -> Tree:
        """The files as committed. `git archive` would leave some out, and convert others."""
        entries = {}
        for line in self.git("ls-tree", "-rz", commit, *folders).decode(errors="replace").split("\0")[:-1]:
            details, _, path = line.partition("\t")
            mode, kind, blob = details.split()
            if kind == "blob":
                entries[path] = blob, _MODES.get(mode, "file")
        self._load({blob for blob, _ in entries.values()} - self._blobs.keys())
        return {path: File(self._blobs[blob], mode) for path, (blob, mode) in entries.items()}

    def _load(self, blobs: set[str]) -> None:
        stream = io.BytesIO(self.git("cat-file", "--batch", stdin="\n".join(blobs).encode()))
        for _ in blobs:
            blob, *_, size = stream.readline().decode().split()
            if size == "missing":  # A clone may have been made without its largest files.
                print(f"{self.path} lacks the file {blob}. Its hash stands in for it.", file=sys.stderr)
                self._blobs[blob] = blob.encode()
            else:
                self._blobs[blob] = stream.read(int(size))
                stream.readline()
