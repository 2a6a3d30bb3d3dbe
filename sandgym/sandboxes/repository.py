"""Writes the `.git` folder of a workspace: one commit, made from the baseline's files alone.

The host writes it, since running git would read every file at each reset, and needs git in the image. Every
byte follows from the files' paths and content, so no time, inode or order sets the file with the bug apart.
"""

import hashlib
import struct
import threading
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import cachetools

from sandgym.records import File, Tree
from sandgym.sandboxes.guest.content import FIXED_TIME
from sandgym.sandboxes.guest.frames import MAX_BODY

_SECONDS = FIXED_TIME[1] // 10**9
_MODES = {"file": 0o100644, "executable": 0o100755, "symlink": 0o120000}
_FOLDER_MODE = 0o40000
_TYPE_CODES = {"commit": 1, "tree": 2, "blob": 3}
_PACK_BYTES = MAX_BODY // 2

# The index cannot know a file's inode or ctime. With `checkStat` it needs neither, in a fork too, and
# `git reset --hard` leaves unchanged files alone.
_CONFIG = """\
[core]
\trepositoryformatversion = 0
\tfilemode = true
\tbare = false
\tlogallrefupdates = true
\tautocrlf = false
\tcheckStat = minimal
\ttrustctime = false
[user]
\tname = agent
\temail = agent@sandbox.invalid
[gc]
\tauto = 0
"""
#: Overrides the project's `.gitattributes`, so that git puts back the very bytes that the agent was given.
_ATTRIBUTES = "* -text -ident !eol !filter !working-tree-encoding\n"


class _Object(NamedTuple):
    id: bytes
    packed: bytes


def repository_files(tree: Tree, caches: Sequence[str]) -> Tree:
    """The files of a repository whose one commit holds `tree`, and whose status leaves out `caches`."""
    blobs = {path: _blob(file.data) for path, file in tree.items()}
    trees = _trees(tree, blobs)
    signature = f"sandgym <sandgym@sandbox.invalid> {_SECONDS} +0000"
    text = f"tree {trees[-1].id.hex()}\nauthor {signature}\ncommitter {signature}\n\nInitial commit\n"
    commit = _object("commit", text.encode())
    files = {
        "HEAD": b"ref: refs/heads/main\n",
        "config": _CONFIG.encode(),
        "index": _index(tree, blobs),
        "info/attributes": _ATTRIBUTES.encode(),
        "info/exclude": "".join(f"{glob}\n" for glob in caches).encode(),
        "refs/heads/main": f"{commit.id.hex()}\n".encode(),
    }
    for objects in _in_packs([commit, *trees, *blobs.values()]):
        files |= _pack(objects)
    return {f".git/{path}": File(data) for path, data in files.items()}


def _object(kind: str, data: bytes) -> _Object:
    """An object's id, and its entry in a pack: its type and size, seven bits a byte, then its content."""
    header, rest = [_TYPE_CODES[kind] << 4 | len(data) & 15], len(data) >> 4
    while rest:
        header[-1] |= 128
        header.append(rest & 127)
        rest >>= 7
    name = _sha1(f"{kind} {len(data)}\0".encode() + data)
    return _Object(name, bytes(header) + zlib.compress(data, 1))


_blobs: cachetools.LRUCache[bytes, _Object] = cachetools.LRUCache(
    32 << 20, lambda blob: len(blob.packed) + 200
)


@cachetools.cached(_blobs, key=lambda data: _sha1(data), lock=threading.Lock())
def _blob(data: bytes) -> _Object:
    """A repository's tasks share nearly all their files, so each is compressed once."""
    return _object("blob", data)


def _trees(tree: Tree, blobs: dict[str, _Object]) -> list[_Object]:
    """An object for each folder, with the top one last."""
    entries: dict[str, list[tuple[bytes, int, bytes]]] = {"": []}
    for path, file in tree.items():
        folder, _, name = path.rpartition("/")
        entries.setdefault(folder, []).append((_encoded(name), _MODES[file.mode], blobs[path].id))
        while folder:
            folder = folder.rpartition("/")[0]
            entries.setdefault(folder, [])
    objects = []
    for folder in sorted(entries, reverse=True):  # A folder comes after all that it holds.
        lines = [b"%o %s\0%s" % (mode, name.rstrip(b"/"), id_) for name, mode, id_ in sorted(entries[folder])]
        objects.append(_object("tree", b"".join(lines)))
        parent, _, name = folder.rpartition("/")
        # git sorts a folder as if its name ended in a slash.
        entries[parent].append((_encoded(name) + b"/", _FOLDER_MODE, objects[-1].id))
    return objects


def _index(tree: Tree, blobs: dict[str, _Object]) -> bytes:
    """Version 2. An entry has ctime, mtime, device, inode, mode, owner, group, size, id and path."""
    parts = [struct.pack(">4sII", b"DIRC", 2, len(tree))]
    for path in sorted(tree, key=_encoded):
        name, file = _encoded(path), tree[path]
        status = (_SECONDS, 0, _SECONDS, 0, 0, 0, _MODES[file.mode], 0, 0, len(file.data))
        entry = struct.pack(">10I20sH", *status, blobs[path].id, min(len(name), 0xFFF)) + name
        parts.append(entry + bytes(8 - len(entry) % 8))
    return _with_checksum(b"".join(parts))


def _in_packs(objects: list[_Object]) -> list[list[_Object]]:
    """Each object once, in the order of their ids, in groups that are small enough to send."""
    packs: list[list[_Object]] = [[]]
    size = 0
    for each in sorted(set(objects)):
        if size and size + len(each.packed) > _PACK_BYTES:
            packs.append([])
            size = 0
        packs[-1].append(each)
        size += len(each.packed)
    return packs


def _pack(objects: list[_Object]) -> dict[str, bytes]:
    """A pack and its index, in version 2: counts of ids by first byte, the ids, checksums and offsets."""
    header = struct.pack(">4sII", b"PACK", 2, len(objects))
    pack = _with_checksum(b"".join([header, *(each.packed for each in objects)]))
    first_bytes = Counter(each.id[0] for each in objects)
    counts = accumulate(first_bytes[byte] for byte in range(256))
    offsets = accumulate((len(each.packed) for each in objects[:-1]), initial=len(header))
    checksums = [zlib.crc32(each.packed) for each in objects]
    parts = [struct.pack(">4s257I", b"\xfftOc", 2, *counts), *(each.id for each in objects)]
    parts.append(struct.pack(f">{2 * len(objects)}I", *checksums, *offsets))
    checksum = pack[-20:]
    name = f"objects/pack/pack-{checksum.hex()}"
    return {f"{name}.pack": pack, f"{name}.idx": _with_checksum(b"".join([*parts, checksum]))}


def _with_checksum(data: bytes) -> bytes:
    return data + _sha1(data)


def _sha1(data: bytes) -> bytes:
    return hashlib.sha1(data, usedforsecurity=False).digest()


def _encoded(path: str) -> bytes:
    return path.encode(errors="surrogateescape")
