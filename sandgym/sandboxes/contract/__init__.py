"""The contract that every sandbox back end keeps, as checks that a back end of your own can run."""

import functools
from collections.abc import Callable, Collection
from contextlib import closing

from sandgym.background import map_in_threads
from sandgym.sandboxes.contract import methods, terminal
from sandgym.sandboxes.protocol import Sandbox

#: The checks that push against a limit, and would push against the host where that is not enforced.
_LIMITS = {"limit-memory": "memory_mb", "limit-pids": "pids", "limit-disk": "disk", "limit-inodes": "inodes"}


def checks(unenforced: Collection[str] = ()) -> dict[str, Callable[[Sandbox], None]]:
    """Each check by name. Give one a new sandbox of 512 MB and up to 256 processes; it raises to fail."""
    cases = {case["id"]: functools.partial(terminal.play, case) for case in terminal.cases()}
    left_out = tuple(prefix for prefix, limit in _LIMITS.items() if limit in unenforced)
    return {name: check for name, check in (cases | methods.CHECKS).items() if not name.startswith(left_out)}


def check_sandbox(open_one: Callable[[], Sandbox], unenforced: Collection[str] = (), at_once: int = 6) -> int:
    """Run every check of the contract, each in a sandbox of its own.

    Args:
        open_one: Opens a new sandbox of 512 MB and up to 256 processes.
        unenforced: The limits that the back end lacks, of memory_mb, pids, disk and inodes. Their checks
            are left out, since they would push against the host.
        at_once: How many checks run at the same time. Those that push against a limit run alone.

    Returns:
        How many checks ran.

    Raises:
        AssertionError: Some checks failed. The message lists them all.
    """
    wanted = checks(unenforced)

    def failure_of(name: str) -> str:
        try:
            with closing(open_one()) as sandbox:
                wanted[name](sandbox)
        except Exception as error:
            return f"{name}: {type(error).__name__}: {error}\n"
        return ""

    heavy = [name for name in wanted if name.startswith("limit-")]
    light = [name for name in wanted if name not in heavy]
    failures = "".join(map_in_threads(failure_of, light, max(at_once, 1)))
    failures += "".join(map(failure_of, heavy))
    if failures:
        raise AssertionError(f"The sandbox breaks the contract:\n{failures}")
    return len(wanted)
