"""The task formats that `load_tasks` reads, one a file."""

from sandgym.tasks.formats.rows import to_row

__all__ = ["to_row"]
