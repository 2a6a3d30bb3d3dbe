"""The compiled files that this process knows. To the host they are bytes, which it never loads."""

import base64
import concurrent.futures
import functools
import json
import logging
import os
import threading
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import cachetools

from sandgym.background import in_thread
from sandgym.records import HarnessError, SandgymError, SetupError
from sandgym.sandboxes.config import SandboxConfig
from sandgym.sandboxes.layout import BYTECODE_LOADER, BYTECODE_PACK
from sandgym.sandboxes.pool import empty_sandbox

_MOST_BYTES = 256 << 20
_COMPILE_SECONDS = 120.0
#: If no more than this share of a task's source is new, compiling it costs less than one test run saves.
_SHARE_WORTH_WAITING_FOR = 0.25
_LONGEST_WAIT = 2.0
_RESULT = "/tmp/compiled.json"
_log = logging.getLogger("sandgym")


class Source(NamedTuple):
    """A Python file of a workspace."""

    path: str
    """Absolute, since code holds the path of its file."""
    data: bytes
    is_test: bool


class Compiled(NamedTuple):
    """What came of one source."""

    entries: dict[bytes, bytes]
    """Marshalled code, by the hook's key."""
    hook: bytes | None
    """The `.pth` line with which Python reads the entries. `None` if the compiler itself failed."""
    size: int


class Store:
    """Compiles each source once for each kind of sandbox. The least recently used are dropped."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: cachetools.LRUCache[tuple[SandboxConfig, Source], Compiled] = cachetools.LRUCache(
            _MOST_BYTES, getsizeof=lambda compiled: compiled.size
        )
        self._under_way: set[tuple[SandboxConfig, Source]] = set()

    def get(self, config: SandboxConfig, sources: Sequence[Source]) -> list[Compiled] | None:
        """All of `sources`, or `None` while some are still being compiled.

        Never a part of them: the file that earlier tasks of a repository lacked is the one with the bug.
        """
        with self._lock:
            missing = [source for source in sources if self._known.get((config, source)) is None]
            unclaimed = [source for source in missing if (config, source) not in self._under_way]
            self._under_way.update((config, source) for source in unclaimed)
        if unclaimed:
            job = in_thread(self._add, config, unclaimed)
            if _size(missing) <= _SHARE_WORTH_WAITING_FOR * _size(sources):
                concurrent.futures.wait([job], _LONGEST_WAIT)
        with self._lock:
            try:
                return [self._known[config, source] for source in sources]
            except KeyError:
                return None

    def _add(self, config: SandboxConfig, sources: list[Source]) -> None:
        results: dict[Source, Compiled] = {}
        try:
            results = dict(zip(sources, _compile(config, sources), strict=True))
        except HarnessError as error:
            _log.debug("The compiling sandbox was lost. The next episode will try again. %s", error)
        except (SandgymError, OSError, ValueError, LookupError) as error:
            _log.debug("Tasks with these files will run without cached bytecode. %s", error)
            results = {source: Compiled({}, None, len(source.data)) for source in sources}
        finally:
            with self._lock:
                self._known.update({(config, source): compiled for source, compiled in results.items()})
                self._under_way.difference_update((config, source) for source in sources)


def own_store() -> Store:
    """This process's store. A forked child starts with an empty one."""
    return _store_of(os.getpid())


@functools.cache
def _store_of(pid: int) -> Store:
    return Store()


def _size(sources: Sequence[Source]) -> int:
    return sum(len(source.data) for source in sources)


def _script(name: str) -> str:
    return files(__package__).joinpath(f"{name}.py").read_text(encoding="utf-8")


def _compile(config: SandboxConfig, sources: list[Source]) -> list[Compiled]:
    request = {
        "files": [(path, base64.b64encode(data).decode(), is_test) for path, data, is_test in sources],
        "hook": _script("hook"),
        "loader": BYTECODE_LOADER,
        "pack": BYTECODE_PACK,
        "result": _RESULT,
    }
    with empty_sandbox(config, "grades") as box:
        stdin = json.dumps(request).encode()
        ran = box.run_python(_script("compiler"), _COMPILE_SECONDS, stdin=stdin, preload=["pytest"])
        if ran.exit_code:
            raise SetupError(ran.output)
        result = json.loads(box.read(_RESULT))
    hook, compiled = result["line"].encode(), []
    for source, encoded in zip(sources, result["files"], strict=True):
        entries = {bytes.fromhex(key): base64.b64decode(code) for key, code in encoded.items()}
        compiled.append(Compiled(entries, hook, len(source.data) + sum(map(len, entries.values()))))
    return compiled
