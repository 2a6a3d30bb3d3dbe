"""A folder in which many tasks share their files. Each version of a file lies there once, gzipped.

An object is named by the SHA-256 of its content. A folder of the workspace is an object too: JSON that gives
the digest of each name in it, where a subfolder's name ends in a slash.
"""

import gzip
import hashlib
import json
import re
import threading
import zlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from cachetools import LRUCache, cached

from sandgym.atomic import replacing
from sandgym.records import SetupError
from sandgym.records.files import as_bytes
from sandgym.tasks.trees import MAX_BYTES, MAX_FILES, text_if_possible

#: The file that marks a folder as a store.
STORE_MARK = "store.toml"
_DIGEST = re.compile(r"[0-9a-f]{64}")


class Store:
    """The store in `folder`, which the first write makes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, content: str | bytes) -> str:
        """Keep `content`, and give its digest."""
        data = as_bytes(content)
        digest = hashlib.sha256(data).hexdigest()
        _write_once(self.folder / STORE_MARK, b"format = 2\n")
        file = self._file(digest)
        if not file.is_file():
            _write_once(file, gzip.compress(data, compresslevel=6, mtime=0))
        return digest

    def put_tree(self, files: Mapping[str, str | bytes]) -> str:
        """Keep `files`, and give the digest of their top folder."""
        listing = {}
        subfolders: dict[str, dict[str, str | bytes]] = defaultdict(dict)
        for path, content in files.items():
            name, slash, rest = path.partition("/")
            if slash:
                subfolders[f"{name}/"][rest] = content
            else:
                listing[name] = self.put(content)
        for name, inside in subfolders.items():
            listing[name] = self.put_tree(inside)
        return self.put(json.dumps(listing, sort_keys=True))

    def get(self, digest: object) -> str | bytes:
        """The content with this digest: text if it is UTF-8. Tasks share one copy of it in memory."""
        if not isinstance(digest, str) or not _DIGEST.fullmatch(digest):
            raise SetupError(f"{digest!r:.80} is not the SHA-256 of a file in {self.folder}.")
        return _read_object(self._file(digest), digest)

    def get_tree(self, digest: str) -> dict[str, str | bytes]:
        """The files that `put_tree` kept."""
        files = {}
        entries = size = 0
        pending = [("", digest)]
        while pending:
            prefix, folder = pending.pop()
            for name, child in self._listing(folder).items():
                entries += 1
                if name.endswith("/"):
                    pending.append((prefix + name, child))
                else:
                    files[prefix + name] = self.get(child)
                    size += len(files[prefix + name])
                if entries > 2 * MAX_FILES or len(files) > MAX_FILES or size > MAX_BYTES:
                    raise SetupError(
                        f"A workspace in {self.folder} is over {MAX_FILES:,} files or {MAX_BYTES:,} bytes."
                    )
        return dict(sorted(files.items()))

    def _listing(self, digest: str) -> dict[str, str]:
        try:
            listing = json.loads(self.get(digest))
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
            listing = None
        if not isinstance(listing, dict):
            raise SetupError(f"{self._file(digest)} is a file, where a task needs a folder's listing.")
        return listing

    def _file(self, digest: str) -> Path:
        return self.folder / digest[:2] / f"{digest[2:]}.gz"


def _write_once(file: Path, data: bytes) -> None:
    if file.is_file():
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft:
        draft.write_bytes(data)


@cached(LRUCache(256_000_000, getsizeof=len), lock=threading.Lock())
def _read_object(file: Path, digest: str) -> str | bytes:
    """The digest is checked, so a store can bring in neither a damaged file nor one of the user's own."""
    try:
        with gzip.open(file) as stream:
            data = stream.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise SetupError(f"{file} is missing. Copy the whole store along with its tasks.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SetupError(f"{file} is damaged: {error}. Copy it again.") from None
    if hashlib.sha256(data).hexdigest() != digest:
        raise SetupError(f"{file} is damaged: its content does not match its name. Copy it again.")
    return text_if_possible(data)
