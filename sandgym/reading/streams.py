"""A file's bytes, with compression and single-file archives taken off."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from sandgym.records import SetupError

PathLike = str | os.PathLike[str]
Progress = Callable[[int], object]

HEAD = 2**20
_CHUNK = 2**18
_MAX_LAYERS = 4
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
#: A text could begin with "BZh", so the mark of the first block, or of an empty file's end, must follow.
_BZIP2_BLOCK_MARKS = (b"1AY&SY", b"\x17rE8P\x90")
_TAR_MARKS = (b"ustar\x0000", b"ustar  \x00")
_UNSUPPORTED = {
    b"\x28\xb5\x2f\xfd": "is compressed with Zstandard: unpack it with `zstd -d`",
    b"7z\xbc\xaf\x27\x1c": "is a 7-Zip archive: unpack it first",
    b"\xd0\xcf\x11\xe0": "is an Office document: save it as CSV",
    b"version https://git-lfs": "is a Git LFS pointer, not the data: fetch it with `git lfs pull`",
}


class _ChunkStream(io.RawIOBase):
    """A stream over chunks, so that looking at a file's head needs no seek and works on a pipe."""

    def __init__(self, head: bytes, rest: Iterator[bytes]) -> None:
        self._pending, self._rest = memoryview(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._pending:
            self._pending = memoryview(next(self._rest, b""))
        size = min(len(buffer), len(self._pending))
        buffer[:size] = self._pending[:size]
        self._pending = self._pending[size:]
        return size


@contextmanager
def open_binary(path: PathLike, progress: Progress | None = None) -> Iterator[io.BufferedReader]:
    """The bytes in `path`, out of any gzip, bzip2, xz, or tar or zip that holds one file.

    The stream cannot seek, but `peek()` shows the first MiB before anything is read. `progress` is
    called with the size of each piece read from disk, so the calls add up to the file's size.
    """
    path = Path(path)
    with ExitStack() as stack:
        with _as_setup_error(path):
            file = stack.enter_context(path.open("rb"))
            stream = _buffered(_chunks(file, progress), path)
            if stream.peek().startswith(b"PK\x03\x04"):
                start = file.tell()
                member = _zip_member(stack.enter_context(zipfile.ZipFile(file)), path)
                stream = _buffered(_with_zip_progress(member, file, start, progress), path)
            for _ in range(_MAX_LAYERS):
                inner = _unpack_layer(stream, stream.peek(), path)
                if inner is None:
                    break
                stream = _buffered(inner, path)
        yield stream


@contextmanager
def _as_setup_error(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise SetupError(f"Cannot read {path}: {cause}.") from error


def _buffered(chunks: Iterator[bytes], path: Path) -> io.BufferedReader:
    """A stream over `chunks` whose first `peek()` shows `HEAD` bytes, however small the chunks are."""

    def checked_chunks() -> Iterator[bytes]:
        with _as_setup_error(path):
            yield from chunks

    rest = checked_chunks()
    head = b""
    for chunk in rest:
        head += chunk
        if len(head) >= HEAD:
            break
    return io.BufferedReader(_ChunkStream(head, rest), HEAD)


def _chunks(file: IO[bytes] | io.BufferedIOBase, progress: Progress | None = None) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK):
        if progress:
            progress(len(chunk))
        yield chunk


def _with_zip_progress(
    chunks: Iterator[bytes], file: IO[bytes], done: int, progress: Progress | None
) -> Iterator[bytes]:
    """`zipfile` reads the file by itself, so progress is told from the file's position."""
    for chunk in chunks:
        if progress and file.tell() > done:
            progress(file.tell() - done)
            done = file.tell()
        yield chunk


def _unpack_layer(stream: IO[bytes], head: bytes, path: Path) -> Iterator[bytes] | None:
    """The content of a compressed stream or tar archive that starts with `head`. `None` for any other."""
    for magic, problem in _UNSUPPORTED.items():
        if head.startswith(magic):
            raise SetupError(f"{path} {problem}.")
    if head.startswith(b"\x1f\x8b"):
        return _chunks(gzip.open(stream))
    if head.startswith(b"BZh") and head[4:10] in _BZIP2_BLOCK_MARKS:
        return _chunks(bz2.open(stream))
    if head.startswith(b"\xfd7zXZ\x00"):
        return _chunks(lzma.open(stream))
    if head[257:265] in _TAR_MARKS:
        return _tar_member(stream, path)
    return None


def _is_content(name: str) -> bool:
    """macOS adds hidden files to every archive that it makes."""
    return not PurePosixPath(name).name.startswith(".")


def _tar_member(stream: IO[bytes], path: Path) -> Iterator[bytes]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        members = (member for member in archive if member.isfile() and _is_content(member.name))
        first = next(members, None)
        file = archive.extractfile(first) if first else None
        if file:
            yield from _chunks(file)
        if next(members, None):
            raise SetupError(f"{path} is an archive of several files: unpack it first.")


def _zip_member(archive: zipfile.ZipFile, path: Path) -> Iterator[bytes]:
    names = [name for name in archive.namelist() if not name.endswith("/") and _is_content(name)]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise SetupError(f"{path} is a spreadsheet or other office document: save it as CSV.")
    if len(names) != 1:
        raise SetupError(f"{path} is an archive of {len(names)} files: unpack it first.")
    try:
        file = archive.open(names[0])
    except RuntimeError as error:
        raise SetupError(f"{path} is encrypted, or packed in an unusual way: unpack it first.") from error
    with file:
        yield from _chunks(file)
