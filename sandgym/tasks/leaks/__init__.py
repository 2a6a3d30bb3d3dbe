"""Searches a task's sandbox for its fix and its hidden tests."""

from sandgym.tasks.leaks.search import Leak, find_copies, find_leaks

__all__ = ["Leak", "find_copies", "find_leaks"]
