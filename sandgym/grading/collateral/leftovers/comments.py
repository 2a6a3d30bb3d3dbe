"""Comments that are leftovers: code that was commented out, and notes of unfinished work."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sandgym.grading.collateral.leftovers.source import COMMENTS, Leftover, Source, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.languages.parsing import syntax_tree

KIND = "dead_code"

_MAX_LINE = 300
_DOCUMENTATION = ("/**", "///", "//!", "/*!", "#:", "#!")
NOTE = re.compile(
    r"\b(?:TODO|FIXME|HACK)\b|^XXX\b|^(?i:todo|fixme|hack|temp|wip) ?(?:[:(-]|$)"
    r"|(?i:\b(?:temporary|quick) (?:hack|fix)\b|\bremove (?:this |me )?(?:later|before (?:merg|commit)))"
)
_TRACKED_NOTE = re.compile(r"(?:TODO|FIXME) ?\(")
_LABEL = re.compile(
    r"^(?:old|was|before|previous|previously|original|originally)\b[\w ]{0,20}: *", re.IGNORECASE
)
_WORD = re.compile(r"[A-Za-z_]\w*")
#: The shapes of a statement with no semicolon. The parser has the last word.
_BARE_STATEMENTS = (
    "*[a-zA-Z0-9_](*) *[a-z]( *?=?* return*[[(+*/%-]* import?* from*import* "
    "if*: elif*: for*: while*: def*: with*:"
)
#: The trees of lines that parse and are prose all the same: a label, an annotation or a bare expression.
_PROSE = re.compile(
    r"labeled_statement|\(assignment left: \(identifier\) type:|\(expression_statement \("
    r"(?:binary|boolean|comparison|identifier|not|sequence|conditional|parenthesized|string)"
)
#: Words that parse as code, as "if size is zero:" and "page(s)" do.
_SENTENCE = re.compile(r"^(?:if|while) [\w.]+ is (?:not )?[a-z]+:$|^\w+\(s\)$")
_PLAINLY_CODE = (
    "print",
    "console",
    "fmt",
    "println",
    "printf",
    "System",
    "import",
    "breakpoint",
    "raise",
    "throw",
)
_INTRODUCTIONS = "*e.g* *example* *like* *such?as* *usage* *i.e* *equivalent* *form[:.]* *case*: *follow*:"


class _Line(NamedTuple):
    number: int
    text: str
    """Without the comment's marker, but with its indentation."""
    is_documentation: bool
    is_trailing: bool


def comment_leftovers(source: Source) -> Iterator[Leftover]:
    """Each line of commented-out code, and each note."""
    for block in _blocks(source):
        is_example = False
        for line in block:
            text = line.text.strip()
            lines = range(line.number, line.number + 1)
            if NOTE.search(text):
                habit = "notes with an owner" if _TRACKED_NOTE.search(text) else None
                yield Leftover(KIND, "a note of unfinished work is left in", lines, squeeze(text), habit)
            if line.is_documentation or len(text) > _MAX_LINE:
                continue
            code = _LABEL.sub("", text)
            was_code = (
                squeeze(code) in source.removed and len(_WORD.findall(code)) > 1 and _parses(source, code)
            )
            is_example = is_example or text.startswith(("e.g.", "i.e."))
            may_be_code = code != text or not (is_example or line.is_trailing)
            if was_code or (may_be_code and _is_statement(source, code)):
                yield Leftover(KIND, "commented-out code", lines, squeeze(code))
            elif matches(text.lower(), _INTRODUCTIONS):
                is_example = True


def _blocks(source: Source) -> list[list[_Line]]:
    """The lines of comments, in runs that follow each other."""
    blocks: list[list[_Line]] = []
    for node in sorted(source.nodes(COMMENTS), key=lambda node: node.start_byte):
        text = source.full_text(node)
        before = source.data[max(0, node.start_byte - _MAX_LINE) : node.start_byte]
        is_trailing = bool(before.rpartition(b"\n")[2].strip())
        # Go indents the examples in its documentation with a tab.
        is_go_example = text.startswith("//\t") and before[-1:] in (b"", b"\n")
        is_documentation = is_go_example or text.startswith(_DOCUMENTATION)
        for number, line in zip(source.lines(node), text.split("\n"), strict=False):
            if not blocks or blocks[-1][-1].number < number - 1:
                blocks.append([])
            body = line.strip().removesuffix("*/").lstrip("#/*!")
            blocks[-1].append(_Line(number, body, is_documentation, is_trailing))
    return blocks


def _is_statement(source: Source, code: str) -> bool:
    """Whether a comment's line is a statement about this file's own names."""
    if source.language in ("python", "go", "javascript", "typescript", "tsx"):
        has_shape = matches(code, _BARE_STATEMENTS) or code.endswith((";", "{"))
    else:
        has_shape = code.endswith((";", "{"))
    if not has_shape or not _parses(source, code, as_statement=True):
        return False
    if _SENTENCE.search(code):
        return False
    words = _WORD.findall(code)
    if words and words[0] in _PLAINLY_CODE:
        return True
    if words and code.startswith(words[0] + "(") and not code.endswith(";"):
        words = words[:1]  # A formula such as O(n) calls nothing that the file knows.
    return any(len(word) > 1 and any(source.mentions(word)) for word in words)


def _parses(source: Source, code: str, as_statement: bool = False) -> bool:
    """Whether the line is valid code, once a block or a call that it opens is closed."""
    if code.endswith("("):
        code += ");"
    elif source.language == "python":
        code = code.removeprefix("el") if code.startswith("elif") else code
        code += " pass" if code.endswith(":") else ""
    elif code.endswith("{"):
        code = code.removeprefix("} else ") + "}"
    frame = source.syntax.statement_frame
    root = syntax_tree(source.path, (frame % code).encode())
    if root is None or root.has_error:
        return False
    return not (as_statement and _PROSE.search(str(root)))
