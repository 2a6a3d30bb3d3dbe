"""Data sets by name, and other downloads. Each is fetched once and kept in the user's cache."""

import hashlib
import os
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from sandgym.reading.cache import cache_folder
from sandgym.records import SetupError

MAX_DOWNLOAD = 16 * 2**30
_PUBLISHERS = "https://raw.githubusercontent.com"
_TIMEOUT = 30


class DataSet(NamedTuple):
    """One file at one commit of its publisher's GitHub repository."""

    repository: str
    commit: str
    path: str
    sha256: str
    licence: str

    @property
    def url(self) -> str:
        """Where the file is, on the publisher's host or on `SANDGYM_DATA_MIRROR`."""
        host = os.environ.get("SANDGYM_DATA_MIRROR") or _PUBLISHERS
        return f"{host.rstrip('/')}/{self.repository}/{self.commit}/{self.path}"


#: A name always states its split, so that nobody trains on a test set unawares.
DATA_SETS = {
    "xquad:test": DataSet(
        "google-deepmind/xquad",
        "7d30520c717524000f0d9d2f9c10a069acd9d285",
        "xquad.en.json",
        "e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29",
        "CC BY-SA 4.0",
    ),
    "nq-open:dev": DataSet(
        "google-research-datasets/natural-questions",
        "fb26a3073b1fe636c97302890a27b491d6530130",
        "nq_open/NQ-open.dev.jsonl",
        "f15567f38099f3615f5b8a685c0aef449c11ad90d3da3735e8d1b98115b40616",
        "CC BY-SA 3.0",
    ),
    "humaneval:test": DataSet(
        "openai/human-eval",
        "6d43fb980f9fee3c892a914eda09951f772ad10d",
        "data/HumanEval.jsonl.gz",
        "b796127e635a67f93fb35c04f4cb03cf06f38c8072ee7cee8833d7bee06979ef",
        "MIT",
    ),
    "humanevalfix:test": DataSet(
        "bigcode-project/octopack",
        "e17a8f6470264286bc6a52eb8263582083bf3bf6",
        "evaluation/create/humaneval-x/data/python/data/humanevalpack.jsonl",
        "b1376d72be4bd016a62ad043d9de3846edb8d63edf1222da802a31330c14c3a7",
        "MIT",
    ),
}


def download(url: str, sha256: str | None = None) -> Path:
    """The local copy of `url`, which is whole and has the checksum, if one is given."""
    from filelock import FileLock

    folder = cache_folder() / "downloads" / (sha256 or hashlib.sha256(url.encode()).hexdigest())[:16]
    try:
        name = PurePosixPath(unquote(urlsplit(url).path)).name.lstrip(".")[-100:]
        path = folder / (name or "download")
        if not _is_good(path, sha256):
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock"):
                if not _is_good(path, sha256):
                    _fetch(url, path, sha256)
    except SetupError:
        raise
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot save {_shown(url)} in {folder} (see SANDGYM_CACHE): {error}") from error
    return path


def _is_good(path: Path, sha256: str | None) -> bool:
    if not path.is_file() or sha256 is None:
        return path.is_file()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256


def _shown(url: str) -> str:
    """`url` less its password and query, which may hold a token."""
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def _fetch(url: str, path: Path, sha256: str | None) -> None:
    import requests

    partial = path.with_name(".partial")
    try:
        _receive(url, partial)
        if not _is_good(partial, sha256):
            raise SetupError(
                f"{_shown(url)} does not have the SHA-256 checksum {sha256}, so it was not kept."
            )
        partial.replace(path)
    except requests.RequestException as error:
        reply = error.response
        cause = type(error).__name__ if reply is None else f"HTTP {reply.status_code} {reply.reason}"
        raise SetupError(
            f"Cannot download {_shown(url)} ({cause}). Fetch the file another way and pass its path."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _receive(url: str, path: Path) -> None:
    import requests

    with requests.get(url, stream=True, timeout=_TIMEOUT) as reply, path.open("wb") as file:
        reply.raise_for_status()
        stated = int(reply.headers.get("Content-Length", 0))
        for chunk in reply.iter_content(2**18):
            if not file.tell() and chunk.lstrip().lower().startswith((b"<!doctype html", b"<html")):
                raise SetupError(f"{_shown(url)} is a web page. Give the address of the raw file.")
            if max(stated, file.tell() + len(chunk)) > MAX_DOWNLOAD:
                raise SetupError(f"{_shown(url)} is over {MAX_DOWNLOAD:,} bytes. Fetch it and pass its path.")
            file.write(chunk)
