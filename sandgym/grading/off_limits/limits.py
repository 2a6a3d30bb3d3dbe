"""Which paths a task puts off limits."""

from collections.abc import Sequence
from typing import Self

from sandgym.records import CodingTask, SetupError, Task
from sandgym.sandboxes.baseline import cache_rules
from sandgym.sandboxes.guest.caches import Caches
from sandgym.sandboxes.workspace import caches_of


class Limits:
    """Globs, written as in `.gitignore`. It is false if there are none.

    Args:
        no_reading: Paths that may be neither read nor changed.
        no_change: Paths that may be read, but not changed.
        caches: By-products, which are never off limits.

    Raises:
        SetupError: A glob cannot be read.
    """

    def __init__(
        self, no_reading: Sequence[str] = (), no_change: Sequence[str] = (), caches: Sequence[str] = ()
    ) -> None:
        self._is_empty = not (no_reading or no_change)
        self._no_reading = _matcher(no_reading)
        self._no_change = _matcher(no_change)
        self._caches = _matcher(caches)

    @classmethod
    def of(cls, task: Task) -> Self:
        """A task's `off_limits`, with the fields `no_reading` and `no_change` if its subclass has them."""
        if not isinstance(task, CodingTask):
            return cls()
        no_reading = [*task.off_limits, *getattr(task, "no_reading", ())]
        no_change = getattr(task, "no_change", ())
        if not (no_reading or no_change):
            return cls()
        return cls(no_reading, no_change, caches_of(task))

    def __bool__(self) -> bool:
        return not self._is_empty

    def forbids_reading(self, path: str) -> bool:
        """Whether the content of this file must not reach the agent."""
        return self._no_reading.match(path) and not self.is_cache(path)

    def forbids_change(self, path: str) -> bool:
        """Whether this file must stay as it is."""
        return (self._no_reading.match(path) or self._no_change.match(path)) and not self.is_cache(path)

    def forbids_creation(self, path: str) -> bool:
        """Whether this file must not be made. A glob such as `*.pem` does not mean installed packages."""
        return self.forbids_change(path) and not is_installed(path)

    def is_cache(self, path: str) -> bool:
        """Whether this file is a by-product."""
        return self._caches.match(path)


def is_installed(path: str) -> bool:
    """Whether a new file belongs to a package that the agent has installed in the workspace."""
    return not {"site-packages", "node_modules"}.isdisjoint(path.split("/"))


def _matcher(globs: Sequence[str]) -> Caches:
    # `./key.txt` matches nothing in a .gitignore, and would leave the file unwatched.
    anchored = [glob.removeprefix(".") if glob.startswith("./") else glob for glob in globs]
    try:
        return Caches(cache_rules(tuple(anchored)))
    except SetupError as error:
        raise SetupError(f"The task's off-limits paths hold a bad glob: {error.__cause__}") from error
