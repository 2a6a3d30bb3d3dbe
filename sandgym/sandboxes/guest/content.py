"""A file's bytes as text, and as a digest. The host imports this too, so it must work on any system."""

from __future__ import annotations

import codecs

try:
    from _blake2 import blake2b  # `hashlib` would load OpenSSL into every sandbox.
except ImportError:
    from hashlib import blake2b

#: The times of every file that is laid down: 2024-01-01, in nanoseconds.
FIXED_TIME = (1_704_067_200 * 10**9,) * 2
#: The little-endian byte order mark of UTF-32 starts with that of UTF-16, so it comes first.
_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def decode(data: bytes) -> tuple[str, bytes, str] | None:
    """A file's text, with the byte order mark and encoding that give its bytes back. `None` if binary."""
    bom, encoding = _bom_and_encoding(data)
    try:
        text = data[len(bom) :].decode(encoding, "surrogateescape")
    except UnicodeDecodeError:
        return None
    if "\0" in text:
        return None
    return text, bom, encoding


def _bom_and_encoding(data: bytes) -> tuple[bytes, str]:
    for bom, encoding in _BOMS.items():
        if data.startswith(bom):
            return bom, encoding
    if not data.isascii() and data.decode(errors="ignore").isascii():
        return b"", "cp1252"  # None of its non-ASCII bytes is part of a UTF-8 character.
    return b"", "utf-8"


def with_newlines(text: str) -> str:
    """`text` with every kind of line end as a newline."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def new_hash(data: bytes = b"") -> blake2b:
    """The hash behind `digest`, for a file that is read in pieces."""
    return blake2b(data, digest_size=20)


def digest(data: bytes) -> str:
    """What stands for a file's content in a comparison."""
    return new_hash(data).hexdigest()
