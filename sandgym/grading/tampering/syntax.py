"""Compares stretches of code, each given as its words."""

import itertools
from collections.abc import Iterable
from typing import AnyStr

from sandgym.languages.nodes import Words, is_literal


def without(code: Iterable[str], *unwanted: str) -> Words:
    """The code, less these words."""
    return tuple(word for word in code if word not in unwanted)


def shape(code: Iterable[str]) -> Words:
    """The code, less its values."""
    return without(itertools.filterfalse(is_literal, code), "-")


def holds_any(whole: AnyStr, pieces: Iterable[AnyStr]) -> bool:
    """Whether one of `pieces` occurs in the text."""
    return any(piece in whole for piece in pieces)


def is_constant(code: Iterable[str]) -> bool:
    """Whether the words name nothing whose value could vary."""
    fixed = ("true", "false", "none", "null", "nil", "undefined", "not", "is", "and", "or", "vec")
    return all(word.lower() in fixed for word in filter(str.isidentifier, code))


def is_subsequence(short: Iterable[str], long: Iterable[str]) -> bool:
    """Whether `long` is `short` with words put in."""
    remaining = iter(long)
    return all(word in remaining for word in short)
