"""Writing a file or folder so that readers see the old one or the new one, and never a part."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path, *, locked: bool = False, replace_folder: bool = False) -> Iterator[Path]:
    """Yield a free path. The file or folder made there takes the place of `path` if the block succeeds.

    Args:
        path: Where the result goes. Its parent must exist.
        locked: Whether the caller holds a lock that keeps other writers of `path` away. The scratch folder
            then has a fixed name, so this write also clears what a killed one left.
        replace_folder: Whether a folder that has content may be replaced. Otherwise that raises `OSError`.
    """
    suffix = "partial" if locked else f"{secrets.token_hex(4)}.partial"
    scratch = path.with_name(f".{path.name}.{suffix}")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    draft = scratch / "new"
    try:
        yield draft
        if draft.is_file():
            with draft.open("rb") as file:
                os.fsync(file.fileno())
        elif replace_folder and path.is_dir():
            path.rename(scratch / "old")
        draft.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
