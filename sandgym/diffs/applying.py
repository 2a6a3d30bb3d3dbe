"""Applies a patch to a workspace that the host cannot see."""

import shlex


def apply_command(patch: str, *, reverse: bool = False) -> str:
    """A shell command that applies `patch` in the current folder, whoever owns the repository there."""
    text = shlex.quote(patch if patch.endswith("\n") else patch + "\n")
    return f"printf %s {text} | GIT_DIR=/nonexistent git apply --whitespace=nowarn{' -R' * reverse} -"
