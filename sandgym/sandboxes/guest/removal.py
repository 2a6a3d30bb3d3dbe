"""Removes whatever an agent may have made: any depth, any permissions, and never through a symlink."""

from __future__ import annotations

import contextlib
import errno
import os

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def remove(path: str) -> None:
    """Remove a file or a tree, if it is there."""
    try:
        os.unlink(path)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except IsADirectoryError:
        empty(path)
        os.rmdir(path)


def empty(path: str) -> None:
    """Remove all that a folder holds, with one descriptor and no recursion."""
    here = os.open(path, _FOLDER)
    try:
        pending = [_unlink_files(here)]  # The subfolders that are left at each level, down to `here`.
        while pending[-1] or len(pending) > 1:
            descending = bool(pending[-1])
            there = os.open(pending[-1][-1] if descending else "..", _FOLDER, dir_fd=here)
            os.close(here)
            here = there
            if descending:
                pending.append(_unlink_files(here))
            else:
                pending.pop()
                os.rmdir(pending[-1].pop(), dir_fd=here)
    finally:
        os.close(here)


def repair_folder(path: str) -> None:
    """Make a folder of the guest's usable again, after an agent of the same user changed it."""
    os.chmod(path, 0o755)
    remove(f"{path}/output")
    with contextlib.suppress(OSError):
        if not os.statvfs(path).f_ffree:
            empty(path)


def drop_attributes(path: str) -> None:
    """Remove a folder's extended attributes, among them the access lists that its files would inherit."""
    try:
        for name in os.listxattr(path):
            if not name.startswith("security."):
                os.removexattr(path, name)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise


def _unlink_files(folder: int) -> list[str]:
    """Remove all but the subfolders, and name those."""
    folders = []
    for name in os.listdir(folder):
        try:
            os.unlink(name, dir_fd=folder)
        except IsADirectoryError:
            folders.append(name)
    return folders
