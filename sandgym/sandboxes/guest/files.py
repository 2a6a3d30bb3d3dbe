"""Reads and writes single files, and lays down many."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import time

from .content import FIXED_TIME
from .frames import MAX_BODY
from .processes import Agent
from .removal import remove


class Files:
    """Relative paths start at the workspace, which is also the guest's own folder."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def resolve(self, path: str, confined: bool) -> str:
        """The absolute path. A confined one must lie in the workspace once every symlink is followed."""
        absolute = os.path.join(self._agent.workdir, path)
        if not confined:
            return absolute
        try:
            real, root = os.path.realpath(absolute), os.path.realpath(self._agent.workdir)
        except RecursionError:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP)) from None
        if real != root and not real.startswith(root + "/"):
            raise OSError(errno.EACCES, "Outside the workspace")
        if path.endswith("/"):
            return real + "/"
        return real

    def read(self, path: str, confined: bool) -> bytes:
        """A file's content, read as the agent."""
        with self._agent:
            return read_regular(self.resolve(path, confined))

    def write(self, path: str, data: bytes, confined: bool) -> None:
        """Write a file as the agent. If there is no room, it keeps its old content."""
        with self._agent:
            path = self.resolve(path, confined)
            if path.endswith("/"):
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
            _make_folders(os.path.dirname(path))
            existed = os.path.exists(path)
            descriptor = _open_regular(path, os.O_WRONLY | os.O_CREAT)
            try:
                _overwrite(descriptor, data)
            except OSError:
                if not existed:
                    os.unlink(path)
                raise
            finally:
                os.close(descriptor)
            drop_bytecode(path)

    def delete(self, path: str) -> None:
        """Delete a file, a symlink or an empty folder of the workspace, as the agent."""
        with self._agent:
            folder, name = os.path.split(path.rstrip("/"))
            if name in ("", ".", ".."):
                self.resolve(path, True)
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
            path = os.path.join(self.resolve(folder, True), name)
            if stat.S_ISDIR(os.lstat(path).st_mode):
                os.rmdir(path)
            else:
                os.unlink(path)

    def apply(self, entries: list[tuple[str, str | None, int]], body: bytes, fresh: bool) -> None:
        """Lay down or delete files, given as (path, mode, size), whatever is in the way."""
        # Not the kernel's own stamp: its clock is coarse, and `make` takes a tie for up to date.
        times = (time.time_ns(),) * 2 if fresh else FIXED_TIME
        folders: dict[str, bool] = {}  # Those known to be real folders, and whether we made them.
        content, start = memoryview(body), 0
        for path, mode, size in entries:
            try:
                if mode is None:
                    self._discard(path)
                    folders.clear()
                else:
                    self._lay(path, mode, content[start : start + size], folders, times)
            except OSError as error:
                raise OSError(error.errno, error.strerror, path) from None
            start += size
        for folder in folders:
            with contextlib.suppress(OSError):
                os.utime(folder, ns=FIXED_TIME)

    def rewrite(self, paths: list[str]) -> None:
        """Replace each file by a copy with the fixed time, in the order of their names."""
        folders = {""}
        for path in sorted(paths):
            with contextlib.suppress(OSError):  # Such as a file that is mounted read-only.
                _replace_by_copy(os.path.join(self._agent.workdir, path))
            while path:
                path = os.path.dirname(path)
                folders.add(path)
        for folder in sorted(folders):
            absolute = os.path.join(self._agent.workdir, folder)
            with contextlib.suppress(OSError):
                os.utime(absolute, ns=FIXED_TIME)

    def _lay(
        self, path: str, mode: str, data: memoryview, folders: dict[str, bool], times: tuple[int, int]
    ) -> None:
        absolute, owner = os.path.join(self._agent.workdir, path), (self._agent.uid, self._agent.gid)
        in_new_folder = self._make_way(os.path.dirname(absolute), folders, owner)
        if not in_new_folder:
            if os.path.isdir(absolute):
                folders.clear()
            remove(absolute)
            drop_bytecode(absolute)
        if mode == "symlink":
            os.symlink(bytes(data), absolute)
            os.lchown(absolute, *owner)
            os.utime(absolute, ns=times, follow_symlinks=False)
            return
        permissions = 0o755 if mode == "executable" else 0o644
        descriptor = os.open(absolute, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions)
        try:
            write_all(descriptor, data)
            os.fchown(descriptor, *owner)
            os.utime(descriptor, ns=times)
        finally:
            os.close(descriptor)

    def _make_way(self, folder: str, folders: dict[str, bool], owner: tuple[int, int]) -> bool:
        """Make `folder` a real folder, and say whether it is new. Symlinks outside the workspace stand."""
        missing, above = [], folder
        while above not in folders:
            if not above.startswith(self._agent.workdir + "/") and os.path.isdir(above):
                folders[above] = False
                break
            missing.append(above)
            above = os.path.dirname(above)
        for step in reversed(missing):
            folders[step] = not _is_real_folder(step)
            if folders[step]:
                remove(step)
                os.mkdir(step)
                os.chown(step, *owner)
        return folders[folder]

    def _discard(self, path: str) -> None:
        root = self._agent.workdir
        absolute = os.path.join(root, path)
        folder = os.path.dirname(absolute)
        in_workspace = not path.startswith("/")
        if in_workspace and os.path.realpath(folder) != os.path.realpath(root) + folder[len(root) :]:
            return  # A symlink stands where its folder was, so the file is gone already.
        remove(absolute)
        drop_bytecode(absolute)
        with contextlib.suppress(OSError):
            while folder.startswith(root + "/"):  # An empty folder would still import, as a package.
                os.rmdir(folder)
                folder = os.path.dirname(folder)


def read_regular(path: str, flags: int = 0) -> bytes:
    """The content of a file that is no pipe or device, up to the limit of a frame."""
    descriptor = _open_regular(path, os.O_RDONLY | flags)
    with open(descriptor, "rb") as file:
        size = os.fstat(descriptor).st_size
        if size > MAX_BODY:
            raise OSError(errno.EFBIG, f"File is larger than {MAX_BODY >> 20} MB")
        return file.read(size or 1 << 20)  # The files of /proc claim to be empty.


def write_all(descriptor: int, data: memoryview) -> None:
    """Write until all is written, or the disk says why not."""
    while data:
        data = data[os.write(descriptor, data) :]


def _open_regular(path: str, flags: int) -> int:
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o644)
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode):
        return descriptor
    os.close(descriptor)
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    raise OSError(errno.EINVAL, "Not a regular file")


def _overwrite(descriptor: int, data: bytes) -> None:
    if data:
        size = os.fstat(descriptor).st_size
        try:
            os.posix_fallocate(descriptor, 0, len(data))
        except OSError as error:
            if error.errno == errno.ENOSPC:
                os.ftruncate(descriptor, size)
                raise
    write_all(descriptor, memoryview(data))
    os.ftruncate(descriptor, len(data))


def _replace_by_copy(path: str) -> None:
    info = os.lstat(path)
    draft = os.path.join(os.path.dirname(path), ".sandgym-copy")
    try:
        if stat.S_ISLNK(info.st_mode):
            os.symlink(os.readlink(path), draft)
        elif stat.S_ISREG(info.st_mode):
            with open(path, "rb") as source, open(draft, "xb") as copy:
                while os.sendfile(copy.fileno(), source.fileno(), None, MAX_BODY):
                    pass
        else:
            return
        os.lchown(draft, info.st_uid, info.st_gid)
        if stat.S_ISREG(info.st_mode):
            os.chmod(draft, stat.S_IMODE(info.st_mode))
        os.utime(draft, ns=FIXED_TIME, follow_symlinks=False)
        os.replace(draft, path)
    finally:
        remove(draft)
    drop_bytecode(path)  # It may have been compiled before the patch, and so hold the fix.


def _make_folders(folder: str) -> None:
    missing = []
    while not os.path.lexists(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    for step in reversed(missing):
        if not os.path.isdir(step):
            os.mkdir(step)


def _is_real_folder(path: str) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except FileNotFoundError:
        return False


def drop_bytecode(path: str) -> None:
    """Python trusts bytecode whose source has the same size and second, as ours with its fixed time has."""
    if not path.endswith(".py"):
        return
    folder, name = os.path.split(path)
    pycache, prefix = f"{folder}/__pycache__", name.removesuffix("py")
    with contextlib.suppress(OSError):
        if _is_real_folder(pycache):
            for cached in os.listdir(pycache):
                if cached.startswith(prefix):
                    os.unlink(f"{pycache}/{cached}")
