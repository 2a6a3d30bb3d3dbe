"""Tells which paths a task calls caches. The host imports this too, so it must work on any system."""

from __future__ import annotations

import re

#: A task's globs, each as (regular expression, whether it ignores what it matches).
Rules = list[tuple[str, bool]]


class Caches:
    """Matches paths as `.gitignore` does: the last rule that matches decides."""

    def __init__(self, rules: Rules) -> None:
        self._rules = [(re.compile(pattern).search, ignores) for pattern, ignores in reversed(rules)]

    def match(self, path: str) -> bool:
        """Whether a file, or a folder written with a final slash, is a cache."""
        for search, ignores in self._rules:
            if search(path):
                return ignores
        return False
