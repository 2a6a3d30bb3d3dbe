"""What a workspace held before the agent came, kept on the host, and how it differs from that now."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sandgym.records import Edit, Edits, File, HarnessError, SetupError, Tree
from sandgym.sandboxes.box import Box
from sandgym.sandboxes.config import SandboxConfig
from sandgym.sandboxes.guest.caches import Caches, Rules
from sandgym.sandboxes.guest.content import digest
from sandgym.sandboxes.guest.frames import MAX_BODY
from sandgym.sandboxes.pool import own_pool
from sandgym.sandboxes.repository import repository_files

#: New files past this many are counted but not listed. The shallowest are listed first.
MAX_NEW_FILES = 10_000
_MOST_FILES = 500_000
_PATHS_PER_FETCH = 2000


class FileInfo(NamedTuple):
    """A file as the guest sees it. It takes a digest only where the content may be unchanged."""

    mode: str
    size: int
    digest: str | None


#: What the guest found at each path. `None` stands for no file.
Listing = dict[str, FileInfo | None]
#: The same with the content, where that could be fetched.
Snapshot = dict[str, File | FileInfo | None]


@functools.lru_cache(maxsize=64)
def cache_rules(globs: tuple[str, ...]) -> Rules:
    """Globs as regular expressions, which the guest can match without a library."""
    import pathspec

    try:
        patterns = pathspec.GitIgnoreSpec.from_lines(globs).patterns
    except ValueError as error:
        raise SetupError(f"The task's caches hold a bad glob: {error}") from error
    return [(f"(?s){rule.regex.pattern}", bool(rule.include)) for rule in patterns if rule.regex]


class Baseline:
    """The task's files and what its set-up changed, over whatever the image holds."""

    def __init__(self, config: SandboxConfig, laid: Tree, caches: Sequence[str]) -> None:
        self.laid = laid
        self._caches = caches
        self.rules = cache_rules(tuple(caches))
        #: What set-up changed. A file too large to hold is known by its `FileInfo` alone.
        self.set_up: Snapshot = {}
        self._config = config
        self._from_image: Snapshot = {}

    def absorb_setup(self, box: Box) -> None:
        """Take all that changed since the guest's last stamps into the baseline."""
        found, unlisted = _candidates(box, (), _MOST_FILES)
        if unlisted:
            raise SetupError(f"Set-up made more than {_MOST_FILES} files. Name their folders in `caches`.")
        self.set_up = _snapshot(box, found, 4 * self._budget)

    def is_patched(self) -> bool:
        """Whether the task's files lie over an image's, or set-up changed or deleted an existing file."""
        if self._config.workdir:
            if self.laid:
                return True
            self._look_up_in_image(list(self.set_up))
        for path, now in self.set_up.items():
            before = self.laid.get(path) or self._from_image.get(path)
            if before is not None and before != now:
                return True
        return False

    def paths(self) -> list[str]:
        """Every baseline path, with the task's caches left out."""
        names = {*self.laid, *self.set_up}
        if self._config.workdir:
            with self._image() as box:
                reply, _ = box.ask("paths", caches=self.rules)
                names.update(_checked_paths(box, reply.get("paths")))
        caches = Caches(self.rules)
        return sorted(path for path in names if not self._deleted_by_setup(path) and not caches.match(path))

    def originals(self, paths: Sequence[str]) -> dict[str, File | FileInfo]:
        """What those of `paths` that exist held at the baseline."""
        if self._config.workdir:
            self._read_from_image(paths)
        files = {}
        for path in paths:
            file = self._original(path)
            if file is not None:
                files[path] = file
        return files

    @functools.cached_property
    def repository(self) -> Tree:
        """A `.git` folder whose one commit holds the baseline. It ignores a file too large to hold."""
        tracked, ignored = {}, list(self._caches)
        for path, file in self.originals(self.paths()).items():
            if isinstance(file, File):
                tracked[path] = file
            else:
                ignored.append("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path))
        return repository_files(tracked, ignored)

    def changed_paths(self, box: Box, also: Sequence[str]) -> list[str]:
        """The paths that may differ, with no content fetched."""
        found, _ = _candidates(box, also, _MOST_FILES)
        before = self.originals(list(found))
        return [path for path, now in found.items() if not _same(before.get(path), now)]

    def edits(self, box: Box, also: Sequence[str]) -> Edits:
        """How the workspace differs. `also` names paths that may have differed before the guest's stamps."""
        found, unlisted = _candidates(box, also, MAX_NEW_FILES)
        before = self.originals(list(found))
        changed = {path: now for path, now in found.items() if not _same(before.get(path), now)}
        new_paths = sorted(changed.keys() - before.keys(), key=lambda path: (path.count("/"), path))
        for path in new_paths[MAX_NEW_FILES:]:
            del changed[path]
            unlisted += 1
        # Changes to existing files come first, so that a heap of new ones cannot crowd the fix out.
        by_priority = sorted(_existing(changed), key=lambda item: (item[0] not in before, item[1].size))
        fetched = _fetch(box, by_priority, self._budget)
        listed = []
        for path, now in sorted(changed.items()):
            old, new = before.get(path), fetched.get(path)
            name = path.encode(errors="surrogateescape").decode(errors="backslashreplace")
            if now and not new:
                listed.append(Edit(name, _as_file(old), _as_file(now), omitted=now.size))
            elif old != new:
                listed.append(Edit(name, _as_file(old), new))
        return Edits(listed, unlisted)

    def _deleted_by_setup(self, path: str) -> bool:
        return path in self.set_up and self.set_up[path] is None

    def _is_known(self, path: str) -> bool:
        return path in self.set_up or path in self.laid or path in self._from_image

    def _original(self, path: str) -> File | FileInfo | None:
        if path in self.set_up:
            return self.set_up[path]
        if path in self.laid:
            return self.laid[path]
        return self._from_image.get(path)

    def _read_from_image(self, paths: Sequence[str]) -> None:
        """Look up in the image those of `paths` that are not known yet."""
        self._look_up_in_image([path for path in paths if not self._is_known(path)])

    def _look_up_in_image(self, unknown: list[str]) -> None:
        if not unknown:
            return
        with self._image() as box:
            found = _describe(box, list(filter(_is_plain, unknown)))
            self._from_image |= dict.fromkeys(unknown) | _snapshot(box, found, 4 * self._budget)

    @property
    def _budget(self) -> int:
        """The bytes of changes that are fetched: a quarter of what the workspace can hold."""
        return (self._config.memory_mb << 20) // 16

    @contextlib.contextmanager
    def _image(self) -> Iterator[Box]:
        try:
            box = own_pool().lease(self._config, "reads")
        except SetupError as error:
            raise HarnessError(f"The image's own files could not be read. {error}") from error
        with box:
            yield box


def _as_file(held: File | FileInfo | None) -> File | None:
    """An empty file stands for one whose content was not fetched."""
    if isinstance(held, FileInfo):
        return File(b"", "executable" if held.mode == "executable" else "file")
    return held


def _candidates(box: Box, also: Sequence[str], most: int) -> tuple[Listing, int]:
    """The paths that may have changed since the guest's stamps, and how many new ones were left out."""
    reply, _ = box.ask("candidates", also=list(also), most=most)
    return _read_listing(box, reply.get("files")), int(reply.get("unlisted", 0))


def _same(before: File | FileInfo | None, now: FileInfo | None) -> bool:
    if before is None or now is None:
        return before is now
    if isinstance(before, FileInfo):
        return before == now and (now.digest is not None or now.mode == "other")
    return before.mode == now.mode and len(before.data) == now.size and digest(before.data) == now.digest


def _existing(listing: Listing) -> list[tuple[str, FileInfo]]:
    return [(path, info) for path, info in listing.items() if info]


def _snapshot(box: Box, found: Listing, budget: int) -> Snapshot:
    """The content of the smallest files, up to `budget` bytes, and the digests of the rest."""
    existing = _existing(found)
    fetched = _fetch(box, sorted(existing, key=lambda item: item[1].size), budget)
    snapshot: Snapshot = {**found, **fetched}
    too_large = [path for path, _ in existing if path not in fetched]
    if too_large:
        snapshot.update(_describe(box, too_large))
    return snapshot


def _describe(box: Box, paths: list[str]) -> Listing:
    reply, _ = box.ask("describe", paths=paths)
    return _read_listing(box, reply.get("files"))


def _fetch(box: Box, files: list[tuple[str, FileInfo]], budget: int) -> dict[str, File]:
    """The content of as many of `files` as fit in `budget` bytes, the earlier ones first."""
    wanted = _within_budget(files, budget)
    fetched, done = {}, 0
    while done < len(wanted) and budget >= 0:  # A file may have grown since it was listed.
        asked = wanted[done : done + _PATHS_PER_FETCH]
        header, body = box.ask("fetch", paths=asked)
        if not header.get("files"):
            box.channel.fail("The sandbox sent none of the files that were asked for.")
        start = 0
        for path, entry in zip(asked, header["files"], strict=False):
            if entry and entry[0] in ("file", "executable", "symlink"):
                mode, size = entry
                fetched[path] = File(body[start : start + size], mode)
                start += size
        done += len(header["files"])
        budget -= len(body)
    return fetched


def _within_budget(files: list[tuple[str, FileInfo]], budget: int) -> list[str]:
    paths = []
    for path, info in files:
        if info.mode != "other" and info.size <= min(budget, MAX_BODY):
            paths.append(path)
            budget -= info.size
    return paths


def _read_listing(box: Box, files: Any) -> Listing:
    """A listing that the guest sent, of which nothing is taken on trust."""
    listing: Listing = {}
    try:
        for path in _checked_paths(box, files):
            listing[path] = FileInfo(*files[path]) if files[path] else None
    except TypeError:
        box.channel.fail("The sandbox sent a malformed list of files.")
    return listing


def _checked_paths(box: Box, paths: object) -> list[str]:
    if not isinstance(paths, list | dict) or not all(map(_is_plain, paths)):
        box.channel.fail("The sandbox named a path outside its workspace.")
    return list(paths)


def _is_plain(path: object) -> bool:
    return isinstance(path, str) and "\0" not in path and not {"", ".", ".."}.intersection(path.split("/"))
