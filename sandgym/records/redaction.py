"""Keeps keys and passwords out of messages and run folders, which people share."""

from collections.abc import Mapping
from urllib.parse import urlsplit

_SECRET_WORDS = ("key", "secret", "password", "authorization", "header", "credential")
#: A shorter key is a placeholder such as "none", and hiding it would garble ordinary words.
_SHORTEST_KEY = 8


def redact_url(place: str) -> str:
    """A web address without its user, password, query and fragment. Any other text as it is."""
    if not place.lower().startswith(("http://", "https://")):
        return place
    try:
        parts = urlsplit(place)
    except ValueError:
        return "[an invalid address]"
    host = parts.netloc.rpartition("@")[2]
    return f"{parts.scheme}://{host}{parts.path}"


def redact_key(text: str, key: str) -> str:
    """`text`, such as a server's error, without the API key that it may quote."""
    if len(key) < _SHORTEST_KEY:
        return text
    return text.replace(key, "[key]")


def is_secret(name: str, value: object) -> bool:
    """Whether the setting `name` may hold a secret, so that its value must not be stored."""
    if not isinstance(value, str | Mapping):
        return False
    name = name.lower()
    return name == "env" or name.endswith("token") or any(word in name for word in _SECRET_WORDS)
