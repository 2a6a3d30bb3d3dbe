"""Lays the bytecode of one task's baseline in its sandboxes."""

import contextlib
import functools
import marshal

from sandgym.records import File
from sandgym.sandboxes.baseline import Baseline
from sandgym.sandboxes.box import Box
from sandgym.sandboxes.bytecode.store import Compiled, Source, own_store
from sandgym.sandboxes.config import SandboxConfig
from sandgym.sandboxes.layout import Layout

#: With less source than this, compiling takes a small part of a test run.
LEAST_SOURCE = 32 << 10
#: About how many times larger than its source a project's bytecode is, rewritten tests included.
_GROWTH = 4
#: The version of marshal's format that every Python 3 reads.
_PORTABLE = 2


class Supply:
    """What it lays depends on the baseline alone: not on the fix, the hidden tests or any other episode."""

    def __init__(self, config: SandboxConfig, baseline: Baseline) -> None:
        self._layout, self._baseline = Layout(config), baseline
        self._compiled: list[Compiled] | None = None

    def prepare(self, box: Box) -> bool:
        """Have the files compiled, and lay them in `box`. False if it is too early, and worth another try."""
        if not self._sources:
            return True
        if self._compiled is None:
            self._compiled = own_store().get(self._layout.config, self._sources)
        self.lay(box)
        return self._compiled is not None

    def lay(self, box: Box) -> None:
        """Lay the bytecode in `box`, if `prepare` has got it."""
        hooks = {compiled.hook for compiled in self._compiled or ()}
        if not self._compiled or None in hooks:
            return
        hook, pack = self._compiled[0].hook or b"", _pack(self._compiled, self._layout.bytecode_room)
        with contextlib.suppress(OSError):  # An agent of the guest's own user can fill the folder.
            box.ask("bytecode", hook + pack, split=len(hook))

    @functools.cached_property
    def _sources(self) -> list[Source]:
        """The files as set-up has left them. If there are too many, tests are the first to be left out."""
        paths = [path for path in self._baseline.paths() if path.endswith(".py")]
        originals = self._baseline.originals(sorted(paths, key=lambda path: ("test" in path, path)))
        sources, size = [], 0
        for path, file in originals.items():
            if not isinstance(file, File) or file.mode == "symlink":
                continue
            if size + len(file.data) <= self._layout.bytecode_room // _GROWTH:
                sources.append(Source(f"{self._layout.workdir}/{path}", file.data, "test" in path))
                size += len(file.data)
        return sources if size >= LEAST_SOURCE else []


def _pack(files: list[Compiled], room: int) -> bytes:
    """As many entries as fit in `room` bytes, in the form that `hook.Pack` reads."""
    index, codes, size = {}, [], 0
    for file in files:
        for key, code in file.entries.items():
            if size + len(code) <= room:
                index[key] = (size, len(code))
                codes.append(code)
                size += len(code)
    header = marshal.dumps(index, _PORTABLE)
    return b"".join([len(header).to_bytes(4, "big"), header, *codes])
