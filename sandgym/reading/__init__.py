"""The one reader of users' files. It streams, goes by content, and reports every fault as a `SetupError`."""

from sandgym.reading.row import Row, fold_names
from sandgym.reading.rows import read_rows
from sandgym.reading.streams import open_binary
from sandgym.reading.text import open_text
from sandgym.reading.whole import read_text, read_toml

__all__ = ["Row", "fold_names", "open_binary", "open_text", "read_rows", "read_text", "read_toml"]
