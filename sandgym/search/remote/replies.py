"""A bound on what a remote corpus may send."""

from collections.abc import Iterable

from sandgym.records import HarnessError

MAX_REPLY = 32 * 2**20
CHUNK = 2**16


def bounded(chunks: Iterable[bytes], sender: str) -> bytes:
    """The body of a reply, from its chunks once decompressed. It stops reading at the limit."""
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > MAX_REPLY:
            raise HarnessError(f"{sender} sent a reply over the limit of {MAX_REPLY >> 20} MiB.")
    return bytes(body)
