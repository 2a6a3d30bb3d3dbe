"""What a workspace held before the agent came, kept on the host, and how it differs from that now."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from sandgym.records import Edit, Edits, File, HarnessError, SetupError, Tree
from sandgym.records.files import Mode
from sandgym.sandboxes.box import Box
from sandgym.sandboxes.config import SandboxConfig
from sandgym.sandboxes.guest.caches import Caches, Rules
from sandgym.sandboxes.guest.content import digest
from sandgym.sandboxes.guest.frames import MAX_BODY
from sandgym.sandboxes.pool import own_pool

#: New files past this many are counted but not listed. The shallowest are listed first.
MAX_NEW_FILES = 10_000
_MAX_FILES = 500_000


class Description(NamedTuple):
    """A file as the guest sees it. It takes a digest only where the content may be unchanged."""

    mode: str
    size: int
    digest: str | None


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
        self.rules = cache_rules(tuple(caches))
        #: What set-up changed. A file too large to hold is known by its description alone.
        self.set_up: dict[str, File | Description | None] = {}
        self._config = config
        self._from_image: dict[str, File | Description | None] = {}

    def absorb_setup(self, box: Box) -> None:
        """Take all that changed since the guest's last mark into the baseline."""
        found, unlisted = _suspects(box, (), _MAX_FILES)
        if unlisted:
            raise SetupError(f"Set-up made more than {_MAX_FILES} files. Name their folders in `caches`.")
        self.set_up = _hold(box, found, 4 * self._budget)

    def paths(self) -> list[str]:
        """Every baseline path, by-products left out."""
        names = {*self.laid, *self.set_up}
        if self._config.workdir:
            with self._image() as box:
                names.update(_valid(box, box.ask("paths", caches=self.rules)[0].get("paths")))
        caches = Caches(self.rules)
        return sorted(path for path in names if self.set_up.get(path, True) and not caches.match(path))

    def originals(self, paths: Sequence[str]) -> dict[str, File | Description]:
        """What those of `paths` that exist held at the baseline."""
        known = (self.set_up, self.laid, self._from_image)
        unknown = [path for path in paths if self._config.workdir and not any(path in held for held in known)]
        if unknown:
            with self._image() as box:
                found = _describe(box, [path for path in unknown if _is_plain(path)])
                self._from_image |= dict.fromkeys(unknown) | _hold(box, dict(found), 4 * self._budget)
        files = {path: next((held[path] for held in known if path in held), None) for path in paths}
        return {path: file for path, file in files.items() if file is not None}

    def changed_paths(self, box: Box, also: Sequence[str]) -> list[str]:
        """The paths that may differ, with no content fetched."""
        found, _ = _suspects(box, also, _MAX_FILES)
        before = self.originals(list(found))
        return [path for path, now in found.items() if not _same(before.get(path), now)]

    def edits(self, box: Box, also: Sequence[str]) -> Edits:
        """How the workspace differs. `also` names paths that may have differed before the guest's mark."""
        found, unlisted = _suspects(box, also, MAX_NEW_FILES)
        before = self.originals(list(found))
        differing = {path: now for path, now in found.items() if not _same(before.get(path), now)}
        new = sorted((path.count("/"), path) for path in differing if path not in before)
        for _, path in new[MAX_NEW_FILES:]:
            del differing[path]
            unlisted += 1
        # Changes to existing files come first, so that a heap of new ones cannot crowd the fix out.
        present = {path: now for path, now in differing.items() if now}
        order = sorted(present, key=lambda path: (path not in before, present[path].size))
        fetched = _fetch(box, {path: present[path] for path in order}, self._budget)
        listed = []
        for path, now in sorted(differing.items()):
            old, after = before.get(path), fetched.get(path)
            name = path.encode(errors="surrogateescape").decode(errors="backslashreplace")
            if now and not after:
                listed.append(Edit(name, _as_file(old), _as_file(now), omitted=now.size))
            elif old != after:
                listed.append(Edit(name, _as_file(old), after))
        return Edits(listed, unlisted)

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


def _as_file(held: File | Description | None) -> File | None:
    """An empty file stands for one whose content was not fetched."""
    if isinstance(held, Description):
        return File(b"", "executable" if held.mode == "executable" else "file")
    return held


def _suspects(box: Box, also: Sequence[str], most: int) -> tuple[dict[str, Description | None], int]:
    """The paths that may have changed since the guest's mark, and how many new ones were left out."""
    reply = box.ask("suspects", also=list(also), most=most)[0]
    return _descriptions(box, reply.get("files")), int(reply.get("unlisted", 0))


def _same(before: File | Description | None, now: Description | None) -> bool:
    if before is None or now is None:
        return before is now
    if isinstance(before, Description):
        return before == now and (now.digest is not None or now.mode == "other")
    return (before.mode, len(before.data)) == now[:2] and digest(before.data) == now.digest


def _hold(
    box: Box, found: dict[str, Description | None], budget: int
) -> dict[str, File | Description | None]:
    present = {path: file for path, file in found.items() if file}
    fetched = _fetch(box, dict(sorted(present.items(), key=lambda item: item[1].size)), budget)
    rest = [path for path in present if path not in fetched]
    return {**found, **(_describe(box, rest) if rest else {}), **fetched}


def _describe(box: Box, paths: list[str]) -> dict[str, Description | None]:
    return _descriptions(box, box.ask("describe", paths=paths)[0].get("files"))


def _fetch(box: Box, files: dict[str, Description], budget: int) -> dict[str, File]:
    wanted, left = [], budget
    for path, file in files.items():
        if file.mode != "other" and file.size <= min(left, MAX_BODY):
            wanted.append(path)
            left -= file.size
    fetched, done = {}, 0
    while done < len(wanted) and budget >= 0:
        asked = wanted[done : done + 2000]
        header, body = box.ask("fetch", paths=asked)
        if not header.get("files"):
            box.channel.fail("The sandbox sent none of the files that were asked for.")
        start = 0
        for path, entry in zip(asked, header["files"], strict=False):
            if entry and entry[0] in ("file", "executable", "symlink"):
                fetched[path] = File(body[start : start + entry[1]], cast(Mode, entry[0]))
                start += entry[1]
        done += len(header["files"])
        budget -= len(body)
    return fetched


def _descriptions(box: Box, files: object) -> dict[str, Description | None]:
    described = cast(dict[str, tuple[str, int, str | None] | None], files)
    try:
        return {
            path: Description(*entry) if (entry := described[path]) else None for path in _valid(box, files)
        }
    except TypeError:
        box.channel.fail("The sandbox sent a malformed list of files.")


def _valid(box: Box, paths: object) -> list[str]:
    if not isinstance(paths, list | dict) or not all(map(_is_plain, paths)):
        box.channel.fail("The sandbox named a path outside its workspace.")
    return list(paths)


def _is_plain(path: object) -> bool:
    return isinstance(path, str) and "\0" not in path and not {"", ".", ".."}.intersection(path.split("/"))
