"""The coding tools. Each stays inside the workspace, and changes only the bytes that it is asked to."""

import contextlib
import io
import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field

from sandgym.diffs import make_patch
from sandgym.records import Edits, ToolError
from sandgym.records.text import well_formed
from sandgym.sandboxes import Workspace
from sandgym.sandboxes.box import checked_path
from sandgym.sandboxes.guest.content import decode, with_newlines
from sandgym.tools.testrun import run_tests
from sandgym.tools.tool import tool

_PAGE_CHARACTERS = 16_000
_PAGE_PATHS = 300
_PAGE_MATCHES = 50
_SEARCH_SECONDS = 20.0
_LONGEST_PATTERN = 2000

_LINE_END = re.compile(r"\r\n|\r|\n")
_BINARY_CONTENT = re.compile(r"^GIT binary patch\n(?:literal \d+\n(?:.+\n)*\n)+", re.MULTILINE)

FromOne = Annotated[int, Field(ge=1, le=10**9)]


@tool(workspace=True, brief="")
def list_files(workspace: Workspace, path: str = ".", page: FromOne = 1) -> str:
    """List the files of the workspace, or of one folder, at every depth."""
    return _browse(workspace, path, None, page, _PAGE_PATHS) or "There are no files."


@tool(workspace=True, brief="")
def read_file(
    workspace: Workspace, path: str, start_line: FromOne = 1, end_line: FromOne | None = None
) -> str:
    """Read a text file, or a range of its lines."""
    text, _, _ = _read_text(workspace, path)
    lines = io.StringIO(with_newlines(text)).readlines()
    if start_line > max(len(lines), 1) or start_line > (end_line or start_line):
        raise ToolError(f"That range is empty: {path} has {len(lines)} lines.")
    wanted = "".join(lines[start_line - 1 : end_line])
    if len(wanted) <= _PAGE_CHARACTERS:
        return wanted
    page_end = wanted.rfind("\n", 0, _PAGE_CHARACTERS) + 1
    shown = wanted[:page_end] or lines[start_line - 1]  # A line longer than a page is shown whole.
    if shown == wanted:
        return shown
    last = start_line + shown.count("\n") - 1
    return f"{shown}[Lines {start_line} to {last} of {len(lines)}. Go on with start_line={last + 1}.]"


@tool(workspace=True, brief="a regex")
def search_files(workspace: Workspace, pattern: str, path: str = ".", page: FromOne = 1) -> str:
    """Find the lines that match a regular expression, as path:line:text."""
    if len(pattern) > _LONGEST_PATTERN:
        raise ToolError(f"A pattern may be {_LONGEST_PATTERN} characters long.")
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError):
        pattern = re.escape(pattern)  # `def add(` is surely meant as it stands.
    return _browse(workspace, path, pattern, page, _PAGE_MATCHES) or "No line matches."


@tool(workspace=True, brief="old must occur once")
def edit_file(workspace: Workspace, path: str, old: str, new: str) -> str:
    """Replace the one place where `old` stands in a file with `new`."""
    if not old:
        raise ToolError("`old` is empty. To write a whole file, use write_file.")
    text, bom, encoding = _read_text(workspace, path)
    start, end = _find_once(text, old, path)
    if "\r" not in old + new:
        new = new.replace("\n", _line_end_near(text, start))
    try:
        data = bom + (text[:start] + new + text[end:]).encode(encoding, "surrogateescape")
    except UnicodeEncodeError as error:
        raise ToolError(f"{path} is not UTF-8, and cannot hold {error.object[error.start]!r}.") from None
    with _as_tool_error(path):
        workspace.sandbox.write(path, data, confined=True)
    return f"Edited {path}."


@tool(workspace=True, brief="")
def write_file(workspace: Workspace, path: str, content: str) -> str:
    """Create a file, or replace all that it holds. Missing folders are made."""
    replaced = b""
    with contextlib.suppress(OSError):
        replaced = workspace.sandbox.read(path, confined=True)
    data = saved_like(replaced, content)
    with _as_tool_error(path):
        workspace.sandbox.write(path, data, confined=True)
    if data == content.encode():
        return f"Wrote {path}."
    return f"Wrote {path}, keeping its line ends and encoding. To change those, delete it first."


@tool(workspace=True, brief="")
def delete_file(workspace: Workspace, path: str) -> str:
    """Delete a file."""
    with _as_tool_error(path):
        workspace.sandbox.delete(path)
    return f"Deleted {path}."


@tool(workspace=True, brief="")
def show_changes(workspace: Workspace, path: str = ".", page: FromOne = 1) -> str:
    """Show what you have changed so far, in all files or under one path, as a diff."""
    inside = PurePosixPath(posixpath.normpath(posixpath.join(workspace.sandbox.workdir, path)))
    if not inside.is_relative_to(workspace.sandbox.workdir):
        raise ToolError(f"{path[:200]}: Outside the workspace")
    edits = workspace.edits()
    wanted = inside.relative_to(workspace.sandbox.workdir)
    if wanted.parts:
        edits = Edits([edit for edit in edits.listed if PurePosixPath(edit.path).is_relative_to(wanted)], 0)
    diff = well_formed(_BINARY_CONTENT.sub("Binary files differ\n", make_patch(edits)))
    pages = _pages(diff) or ["Nothing has changed."]
    return _numbered("".join(pages[page - 1 : page]), page, len(pages))


FILE_TOOLS = (list_files, read_file, search_files, edit_file, write_file, delete_file, run_tests)


def saved_like(replaced: bytes, content: str) -> bytes:
    """`content` with the line ends and encoding of the file that it replaces.

    `read_file` hides both, so an agent that writes back what it read would be charged for reformatting.
    """
    text, bom, encoding = decode(replaced) or ("", b"", "utf-8")
    if content.startswith("\ufeff"):
        return content.encode()
    if "\r" in text and "\r" not in content:
        commonest, _ = Counter(_LINE_END.findall(text)).most_common(1)[0]
        content = content.replace("\n", commonest)
    try:
        return bom + content.encode(encoding)
    except UnicodeEncodeError:
        return content.encode()


@contextlib.contextmanager
def _as_tool_error(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{path[:200]}: {error.strerror}") from None


def _read_text(workspace: Workspace, path: str) -> tuple[str, bytes, str]:
    """A file's text, and the byte order mark and encoding that give its very bytes back."""
    with _as_tool_error(path):
        data = workspace.sandbox.read(path, confined=True)
    decoded = decode(data)
    if decoded is None:
        raise ToolError(f"{path} is a binary file of {len(data)} bytes.")
    return decoded


def _find_once(text: str, old: str, path: str) -> tuple[int, int]:
    """Where `old` stands. `read_file` shows every line end as a newline, so any matches any."""
    plain, old = with_newlines(text), with_newlines(old)
    start = plain.find(old)
    if start < 0:
        raise ToolError(f"`old` does not stand in {path}. Copy it exactly, white space included.")
    if plain.find(old, start + 1) >= 0:
        count = max(2, plain.count(old))
        raise ToolError(f"`old` stands {count} times in {path}. Add lines around it, so that it stands once.")
    return _original_offset(text, start), _original_offset(text, start + len(old))


def _original_offset(text: str, offset: int) -> int:
    """Where an offset into `with_newlines(text)` lies in `text`, whose CRLFs are a character longer."""
    crlf = text.find("\r\n")
    while 0 <= crlf < offset:
        offset += 1
        crlf = text.find("\r\n", crlf + 2)
    return offset


def _line_end_near(text: str, offset: int) -> str:
    """The next line end from `offset` on, or else the file's first."""
    found = _LINE_END.search(text, offset) or _LINE_END.search(text)
    return found.group() if found else "\n"


def _browse(workspace: Workspace, path: str, pattern: str | None, page: int, size: int) -> str:
    """One page of the paths under `path`, or with a `pattern`, of the lines that match it."""
    query = {"pattern": pattern, "skip": (page - 1) * size, "count": size, "caches": workspace.baseline.rules}
    with _as_tool_error(path):
        result = workspace.sandbox.job(
            "browse", b"", _SEARCH_SECONDS, 2 << 20, path=checked_path(path), **query
        )
    lines, _, count = result.output.rpartition("\n")
    if result.exit_code or not count.isdigit():
        raise ToolError("That took too long or too much memory. Try a simpler pattern, or a smaller folder.")
    return _numbered(lines, page, max(math.ceil(int(count) / size), 1))


def _pages(text: str) -> list[str]:
    """`text` in pieces of a page at most, which end where a line does if they can."""
    pages, start = [], 0
    while start < len(text):
        end = text.rfind("\n", start, start + _PAGE_CHARACTERS) + 1 or start + _PAGE_CHARACTERS
        pages.append(text[start:end].removesuffix("\n"))
        start = end
    return pages


def _numbered(lines: str, page: int, pages: int) -> str:
    """One page's lines, and how to get the next."""
    if page > pages:
        raise ToolError(f"There is no page {page}: the last is {pages}.")
    if page == pages:
        return lines
    return f"{lines}\n[Page {page} of {pages}. Go on with page={page + 1}.]"
