"""How git writes modes and paths in a patch."""

import codecs
from collections.abc import Mapping

from sandgym.records.files import Mode

#: The name of the side on which a file does not exist.
NO_FILE = "/dev/null"
GIT_MODES: Mapping[Mode, str] = {"file": "100644", "executable": "100755", "symlink": "120000"}


def read_mode(digits: str | None) -> Mode:
    """The mode that git's number stands for. Any other, or none, is a plain file's."""
    for mode, known in GIT_MODES.items():
        if digits == known:
            return mode
    return "file"


def quote_path(path: str) -> str:
    """`path` as git writes it: in quotes and with octal escapes, unless it is plain ASCII."""
    escaped = "".join(map(_escape, path.encode(errors="surrogateescape")))
    if escaped == path:
        return path
    return f'"{escaped}"'


def _escape(byte: int) -> str:
    if 32 <= byte < 127 and byte not in b'"\\':
        return chr(byte)
    return f"\\{byte:03o}"


def unquote_path(name: str) -> str:
    """The path that git wrote as `name`."""
    if len(name) < 2 or not (name.startswith('"') and name.endswith('"')):
        return name
    escaped = name[1:-1].encode(errors="surrogateescape")
    # `unicode_escape` gives one character for each byte, and Latin-1 turns them back into bytes.
    data = codecs.decode(escaped, "unicode_escape", "replace").encode("latin-1", "replace")
    return data.decode(errors="surrogateescape")
