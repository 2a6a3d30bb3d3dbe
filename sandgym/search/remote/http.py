"""What the clients of remote corpora share: TLS settings, a limit on replies, and an error to retry."""

import functools
from typing import TYPE_CHECKING

from sandgym.records import HarnessError

if TYPE_CHECKING:
    import ssl

    import httpx2

MAX_REPLY = 32 * 2**20
_CHUNK = 2**16


class RetryableError(HarnessError):
    """A request failed in a way that another try may not."""


@functools.cache
def tls_context() -> "ssl.SSLContext":
    """Made once, since httpx2 would otherwise load every certificate for each request, even over HTTP."""
    import httpx2

    return httpx2.create_ssl_context()


def read_body(response: "httpx2.Response", sender: str) -> bytes:
    """The body of a streamed reply, decompressed. It stops reading at the limit."""
    body = bytearray()
    for chunk in response.iter_bytes(_CHUNK):
        body += chunk
        if len(body) > MAX_REPLY:
            raise HarnessError(f"{sender} sent a reply over the limit of {MAX_REPLY >> 20} MiB.")
    return bytes(body)
