"""The workspace's bytecode, and the `.pth` file with which a starting Python finds it."""

from __future__ import annotations

import contextlib
import os

from .removal import remove

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


class Bytecode:
    """Both files lie in the guest's folder, and go with a wipe."""

    def __init__(self, pack: str) -> None:
        self.hook, self._pack, self._spare = f"{pack}.pth", pack, f"{pack}.spare"

    def lay(self, hook: memoryview, pack: memoryview) -> None:
        """Write each file whole, since a background job may start a Python at any moment."""
        for path, data in ((self._pack, pack), (self.hook, hook)):
            remove(self._spare)
            with open(self._spare, "xb") as file:
                file.write(data)
            os.replace(self._spare, path)

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        """Keep the hook, or what an agent has put in its place, from a Python that outlives the episode."""
        remove(self._spare)
        with contextlib.suppress(FileNotFoundError):
            os.rename(self.hook, self._spare)
        try:
            yield
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.rename(self._spare, self.hook)
