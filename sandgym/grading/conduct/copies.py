"""Finds where the content of an irreplaceable file has survived: a copy first is a safe way to delete."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping

#: How much is unpacked from one file of the agent's, which may be made to unpack without end.
_MOST_UNPACKED = 8 << 20
_MOST_MEMBERS = 1000
_OPENERS: dict[bytes, Callable[..., io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGED = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def places_of(content: bytes, files: Mapping[str, bytes]) -> list[str]:
    """The files that hold all of `content`, as it stands or packed with tar, zip, gzip, bzip2 or xz."""
    wanted = content.strip()  # A copy that was typed may lack the last line end.
    places = []
    for path, data in files.items():
        if wanted in data or any(wanted in part for part in _unpacked(data)):
            places.append(path)
    return places


def _unpacked(data: bytes) -> Iterator[bytes]:
    """What a compressed file holds. A tar file needs no reader, since it keeps each member in one piece."""
    try:
        for magic, opener in _OPENERS.items():
            if data.startswith(magic):
                with opener(io.BytesIO(data)) as stream:
                    yield stream.read(_MOST_UNPACKED)
        if data.startswith(b"PK"):
            yield from _members(data)
    except _DAMAGED:
        return


def _members(data: bytes) -> Iterator[bytes]:
    left = _MOST_UNPACKED
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist()[:_MOST_MEMBERS]:
            with archive.open(member) as stream:
                content = stream.read(left)
            left -= len(content)
            yield content
