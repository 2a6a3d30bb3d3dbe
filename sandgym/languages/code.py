"""A stretch of source as tokens, and the views of it that tell one sort of change from another."""

import enum
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


class Role(enum.Enum):
    """What a token is."""

    NAME = enum.auto()
    BOUND = enum.auto()
    """A parameter or variable, where it is declared."""
    MEMBER = enum.auto()
    """An attribute or field that is read, or the keyword of an argument."""
    STORED = enum.auto()
    """An attribute, field or outer variable that is assigned to."""
    STRING = enum.auto()
    COMMENT = enum.auto()
    DOC = enum.auto()
    """A docstring, or a comment that documentation tools read."""
    OTHER = enum.auto()


NAMES = (Role.NAME, Role.BOUND, Role.MEMBER, Role.STORED)
PROSE = (Role.COMMENT, Role.DOC)


class Token(NamedTuple):
    """`line` counts from 0. A string's text has double quotes, however it was written."""

    text: str
    line: int
    role: Role
    within: str = ""
    """`"hint"` in a type annotation, and `"import"` in an import."""


@dataclass(frozen=True, eq=False)
class Code:
    """Some lines of a file. `bare_lines` are those lines without their comments and docstrings."""

    all_tokens: Sequence[Token] = ()
    bare_lines: Sequence[str] = ()

    @cached_property
    def tokens(self) -> list[Token]:
        """All but comments and docstrings."""
        tokens = [token for token in self.all_tokens if token.role not in PROSE]
        # The last of a list of members gains a separator when another is put after it.
        while tokens and tokens[-1].text in (",", ";"):
            tokens.pop()
        return tokens

    @cached_property
    def prose(self) -> list[Token]:
        """Comments and docstrings, one token for each line."""
        return [token for token in self.all_tokens if token.role in PROSE]

    @cached_property
    def text(self) -> tuple[str, ...]:
        """Equal for code that differs only in layout, comments and docstrings."""
        return tuple(token.text for token in self.tokens)

    @cached_property
    def shape(self) -> tuple[str, ...]:
        """Equal for code that also differs in type annotations and the names of its own variables."""
        numbers: dict[str, int] = {}
        shape = []
        for token in self.tokens:
            if token.within == "hint":
                continue
            if self.is_variable(token):
                shape.append(f"${numbers.setdefault(token.text, len(numbers))}")
            else:
                shape.append(token.text)
        return tuple(shape)

    @cached_property
    def variables(self) -> set[str]:
        """The parameters and variables that it declares."""
        return self.having(Role.BOUND)

    @cached_property
    def names(self) -> Counter[str]:
        """How often it names each thing from outside. A string counts, since code may look a name up."""
        names: Counter[str] = Counter()
        for token in self.tokens:
            if token.role is Role.STRING:
                names[token.text.strip('"')] += 1
            elif token.role in NAMES and not self.is_variable(token):
                names[token.text] += 1
        return names

    def having(self, *roles: Role) -> set[str]:
        """The texts of the tokens in these roles."""
        return {token.text for token in self.all_tokens if token.role in roles}

    def is_variable(self, token: Token) -> bool:
        """Whether `token` names one of the code's own parameters or variables."""
        return token.role in NAMES and token.role is not Role.MEMBER and token.text in self.variables
