"""Reads a file that has no grammar, line by line. Its suffix says how a comment starts."""

import posixpath
import re
from collections.abc import Sequence

from sandgym.languages.code import Code, Role, Token
from sandgym.languages.parsing import language_of

_BRACED = "cs kt scala swift php dart zig css scss"
_SUFFIXES = {
    ("#",): "pyx sh bash zsh rb pl pm r jl ex exs toml yaml yml cfg ini tf cmake mk makefile dockerfile",
    ("//", "/*", "* ", "*/"): _BRACED,
    ("--",): "sql lua hs elm",
}
_WORD = re.compile(r"""(?P<string>"[^"]*"|'[^']*')|(?P<name>\w+)|\S""")


def is_code(path: str) -> bool:
    """Whether the file is in a programming or configuration language, and is not prose or data."""
    return bool(language_of(path) or _comment_marks(path))


def read_plain(path: str, lines: Sequence[str], first_line: int = 0) -> Code:
    """The words of `lines`. Indentation is one of them, unless the language is known to ignore it."""
    marks = _comment_marks(path)
    free_form = _suffix(path) in (*_BRACED.split(), "json", "sql", "rb", "lua")
    tokens = []
    bare_lines = []
    for number, line in enumerate(lines, first_line):
        bare, comment = _split_comment(line, marks)
        bare_lines.append(bare)
        if bare.strip() and not free_form:
            tokens.append(Token(indentation(bare), number, Role.OTHER))
        for word in _WORD.finditer(bare):
            if word["string"]:
                tokens.append(Token(f'"{word[0][1:-1]}"', number, Role.STRING))
            else:
                tokens.append(Token(word[0], number, Role.NAME if word["name"] else Role.OTHER))
        if comment:
            tokens.append(Token(comment, number, Role.COMMENT))
    return Code(tokens, bare_lines)


def indentation(line: str) -> str:
    """The white space that a line starts with."""
    return line[: len(line) - len(line.lstrip())]


def _split_comment(line: str, marks: tuple[str, ...]) -> tuple[str, str]:
    if not marks or line.startswith("#!"):
        return line, ""
    if line.lstrip().startswith(marks):
        return "\n", line.strip()
    code, mark, comment = line.partition(f" {marks[0]} ")
    if not mark or code.count('"') % 2 or code.count("'") % 2:
        return line, ""
    return code.rstrip() + "\n", (mark + comment).strip()


def _suffix(path: str) -> str:
    return posixpath.basename(path).lower().rpartition(".")[2]


def _comment_marks(path: str) -> tuple[str, ...]:
    for marks, suffixes in _SUFFIXES.items():
        if _suffix(path) in suffixes.split():
            return marks
    return ()
