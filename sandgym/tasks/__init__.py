"""Task readers, the task generator and the starter tasks."""

from sandgym.tasks.loading import TaskSource, load_tasks

__all__ = ["TaskSource", "load_tasks"]
