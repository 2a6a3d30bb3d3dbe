"""Applies a patch to a workspace that the host cannot see."""

import shlex

from sandgym.diffs.blank_context import with_blank_context


def apply_command(patch: str, *, reverse: bool = False) -> str:
    """A shell command that applies `patch` in the current folder, whoever owns the repository there."""
    options = "--whitespace=nowarn"
    if reverse:
        options += " -R"
    return f"printf %s {shlex.quote(with_blank_context(patch))} | GIT_DIR=/nonexistent git apply {options} -"
