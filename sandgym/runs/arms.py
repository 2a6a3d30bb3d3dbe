"""A folder that `compare` wrote: a run folder for each arm, and `arms.json`, which gives their order."""

import string
from collections.abc import Iterable
from pathlib import Path

from sandgym.atomic import replacing
from sandgym.records import SetupError
from sandgym.runs.format import FORMAT, MANIFEST, DamagedLineError, decode, encode

ARMS = "arms.json"
COMPARISON = "comparison.json"
MAX_ARMS = 32
ACTION_SPACES = ("mcp", "terminal")
"""The default arms. A folder that holds them needs no `arms.json`, since the first release wrote none."""

INTERLEAVED = "interleaved"
"""In `episode.details`: a token that is shared by the episodes which one command interleaved."""

_MAX_NAME = 64
_NAME_SIGNS = frozenset(string.ascii_letters + string.digits + "_.+-")


def check_arm_names(names: Iterable[object]) -> None:
    """Raise a `SetupError` unless the names can be those of folders, on any file system."""
    seen = {ARMS, COMPARISON}
    for name in names:
        is_plain = isinstance(name, str) and _NAME_SIGNS.issuperset(name) and name[:1].isalnum()
        if not is_plain or len(str(name)) > _MAX_NAME:
            raise SetupError(
                f"{name!r:.80} cannot name an arm's folder: use up to {_MAX_NAME} letters, digits and "
                "_ . + -, and start with a letter or a digit."
            )
        if str(name).lower() in seen:
            raise SetupError(f"The arm's name {name!r} is taken: choose another.")
        seen.add(str(name).lower())


def write_arm_names(folder: Path, names: list[str]) -> None:
    """Say which of the folder's runs are compared, and in what order."""
    with replacing(folder / ARMS) as draft:
        draft.write_bytes(encode({"format": FORMAT, "arms": names}))


def arm_folders(folder: Path) -> dict[str, Path]:
    """The run folder of each arm, in order. Empty if `compare` did not write `folder`."""
    if (folder / MANIFEST).is_file():
        return {}
    if not (folder / ARMS).is_file():
        return {name: folder / name for name in ACTION_SPACES if (folder / name / MANIFEST).is_file()}
    try:
        names = decode((folder / ARMS).read_bytes(), folder / ARMS).get("arms")
    except DamagedLineError:
        names = None
    if not isinstance(names, list):
        raise SetupError(f"{folder / ARMS} is damaged. Repeat the command that wrote the folder.")
    check_arm_names(names)
    return {name: folder / name for name in names}
