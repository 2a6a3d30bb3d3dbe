"""Tasks made from the commits of a repository."""

from sandgym.tasks.mine.miner import mine_tasks

__all__ = ["mine_tasks"]
