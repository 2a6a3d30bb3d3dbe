"""Task readers, the task generator and miner, and the starter tasks."""

import lazy_loader

from sandgym.tasks.loading import TaskSource, load_tasks

__all__ = ["TaskSource", "load_tasks"]

# The modules that the manual names are imported on first use.
__getattr__ = lazy_loader.attach(
    __name__, submodules=["encyclopedia", "folders", "formats", "generate", "mine", "scenarios"]
)[0]
