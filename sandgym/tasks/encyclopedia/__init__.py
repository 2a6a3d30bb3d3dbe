"""The starter questions, and the invented encyclopedia that they ask about."""

from sandgym.tasks.encyclopedia.questions import starter_search_tasks

__all__ = ["starter_search_tasks"]
