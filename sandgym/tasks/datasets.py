"""Data sets by name, and other downloads. Each is fetched once and kept in the user's cache."""

import hashlib
import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from sandgym.atomic import replacing
from sandgym.reading.cache import cache_folder
from sandgym.records import SetupError
from sandgym.records.redaction import redact_url

MAX_DOWNLOAD = 16 * 2**30
_PUBLISHERS = "https://raw.githubusercontent.com"
_TIMEOUT = 30
_CHUNK_BYTES = 2**18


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

    key = sha256 or hashlib.sha256(url.encode()).hexdigest()
    folder = cache_folder() / "downloads" / key[:16]
    try:
        path = folder / _file_name(url)
        if _is_intact(path, sha256):
            return path
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if not _is_intact(path, sha256):  # Another process may have fetched it while this one waited.
                _fetch(url, path, sha256)
    except SetupError:
        raise
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot save {redact_url(url)} in {folder} (see SANDGYM_CACHE): {error}") from error
    return path


def _file_name(url: str) -> str:
    """The last part of the address. It is kept because rows with no id are named after their file."""
    name = PurePosixPath(unquote(urlsplit(url).path)).name
    return name.lstrip(".")[-100:] or "download"


def _is_intact(path: Path, sha256: str | None) -> bool:
    if not path.is_file():
        return False
    if sha256 is None:
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256


def _fetch(url: str, path: Path, sha256: str | None) -> None:
    shown = redact_url(url)
    with replacing(path, locked=True) as draft:
        with draft.open("wb") as file, closing(_chunks(url)) as chunks:
            for chunk in chunks:
                if file.tell() == 0 and chunk.lstrip().lower().startswith((b"<!doctype html", b"<html")):
                    raise SetupError(f"{shown} is a web page. Give the address of the raw file.")
                _check_size(url, file.tell() + len(chunk))
                file.write(chunk)
        if not _is_intact(draft, sha256):
            raise SetupError(f"{shown} does not have the SHA-256 checksum {sha256}, so it was not kept.")


def _chunks(url: str) -> Generator[bytes, None, None]:
    import httpx2

    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=_TIMEOUT) as response:
            if not response.is_success:
                raise _cannot_download(url, f"HTTP {response.status_code} {response.reason_phrase}")
            _check_size(url, int(response.headers.get("Content-Length", 0)))
            yield from response.iter_bytes(_CHUNK_BYTES)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        # Only the error's type is shown: its message may quote a token in the address.
        raise _cannot_download(url, type(error).__name__) from error
    except ImportError as error:  # A SOCKS proxy needs another package, which the message names.
        raise _cannot_download(url, str(error)) from error


def _check_size(url: str, size: int) -> None:
    if size > MAX_DOWNLOAD:
        raise SetupError(f"{redact_url(url)} is over {MAX_DOWNLOAD:,} bytes. Fetch it and pass its path.")


def _cannot_download(url: str, cause: str) -> SetupError:
    return SetupError(
        f"Cannot download {redact_url(url)} ({cause}). Fetch the file another way and pass its path."
    )
