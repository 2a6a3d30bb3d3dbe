"""Bug-fix tasks made by mutating a repository."""

from sandgym.tasks.generate.generator import generate_tasks

__all__ = ["generate_tasks"]
