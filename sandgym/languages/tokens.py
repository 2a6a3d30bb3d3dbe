"""Tells code from comments in any language that it knows by a file's suffix."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import PurePosixPath

_HASH = r"(?<![^\s])#[^\n]*"
_SLASHES = r"(?<![:\\])//[^\n]*|/\*.*?(?:\*/|\Z)"
_MARKUP = r"<!--.*?(?:-->|\Z)"
_COMMENTS = {
    r"#[^\n]*": "py pyi pyx",
    _HASH: "sh bash zsh rb pl pm r jl ex exs toml yaml yml cfg ini tf cmake mk makefile dockerfile",
    _SLASHES: "c h cc cpp hpp cs java kt scala go rs swift js jsx mjs cjs ts tsx php dart zig css scss",
    r"--[^\n]*": "sql lua hs elm",
    _MARKUP: "html htm xml svg md",
}
_COMMENT_BY_SUFFIX = {
    suffix: pattern for pattern, suffixes in _COMMENTS.items() for suffix in suffixes.split()
}
#: A quote that is never closed takes the rest of its line, so that no text is scanned twice.
_STRING = r"""(?P<quote>["'])(?P<text>(?:\\.|(?!(?P=quote))[^\\\n])*+)(?P<closed>(?P=quote))?"""
#: Comments that a compiler or a checker obeys.
_PRAGMA = re.compile(r"#!|\W+(?:type:|noqa|pragma|pylint:|eslint-|@ts-|go:|nolint|-\*-|coding[:=])")
#: Stands for a line that a patch does not show.
UNSEEN = " <unseen>\n"
_DOCSTRING = re.compile(
    rf"""^([ \t]*(?:async )?def .*:\r?\n)[ \t]*r?("{{3}}|'{{3}})(?s:(.*?))(?:\2|(?={UNSEEN})|\Z)""",
    re.MULTILINE,
)


def _language(path: str) -> str:
    name = PurePosixPath(path).name.lower()
    return name.rpartition(".")[2]


def is_python(path: str) -> bool:
    return path.endswith((".py", ".pyi"))


def is_code(path: str) -> bool:
    """Whether the file is in a language that has comments, other than markup."""
    return _COMMENT_BY_SUFFIX.get(_language(path), _MARKUP) != _MARKUP


def ignores_indentation(path: str) -> bool:
    """Whether the language is known to give indentation no meaning."""
    return _COMMENT_BY_SUFFIX.get(_language(path)) == _SLASHES or _language(path) in (
        "json",
        "sql",
        "rb",
        "lua",
    )


@cache
def _token(comment: str) -> re.Pattern[str]:
    return re.compile(rf"(?P<comment>{comment})|{_STRING}|\w+|\S", re.DOTALL)


def tokens(path: str, lines: Iterable[str]) -> tuple[list[str], list[str]]:
    """The words of the code, with one style of quotes, and apart from them the lines of the comments."""
    code, comments = [], []
    for match in _token(_COMMENT_BY_SUFFIX.get(_language(path), r"(?!)")).finditer("".join(lines)):
        word = match.group()
        if match.lastgroup == "comment" and not _PRAGMA.match(word):
            comments += word.splitlines()
        else:
            code.append(f'"{match["text"]}"' if match["closed"] else word.rstrip())
    return code, comments


def split_docstrings(path: str, lines: Sequence[str]) -> tuple[Sequence[str], list[str]]:
    """A piece of Python that need not parse, without its functions' docstrings, and those docstrings."""
    if not is_python(path):
        return lines, []
    text = "".join(lines)
    rest = _DOCSTRING.sub(r"\1", text)
    return rest.splitlines(keepends=True), [match[3] for match in _DOCSTRING.finditer(text)]


def is_comment(path: str, line: str) -> bool:
    """Whether a line, seen alone, holds a comment and nothing else."""
    if not line.lstrip().startswith(("#", "/", "*", "--", "<!--")):
        return False
    code, comments = tokens(path, [line])
    in_block = _COMMENT_BY_SUFFIX.get(_language(path)) == _SLASHES and line.split()[:1] in (["*"], ["*/"])
    return in_block or (bool(comments) and not code)
