"""Tasks made from the commits of a repository."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from sandgym.tasks.mine.miner import mine_tasks

__all__ = ["mine_tasks"]

# The miner imports the generator, which cuts its tests down with this package's modules.
__getattr__ = lazy_loader.attach(__name__, submod_attrs={"miner": ["mine_tasks"]})[0]
