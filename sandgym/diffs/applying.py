"""Applies a patch to a workspace that the host cannot see."""

import shlex

from sandgym.diffs.lines import with_line_end


def apply_command(patch: str, *, reverse: bool = False) -> str:
    """A shell command that applies `patch` in the current folder, whoever owns the repository there."""
    options = "--whitespace=nowarn"
    if reverse:
        options += " -R"
    return f"printf %s {shlex.quote(with_line_end(patch))} | GIT_DIR=/nonexistent git apply {options} -"
