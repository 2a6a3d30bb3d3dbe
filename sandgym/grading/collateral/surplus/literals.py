"""Reads the literals of code, and tells where each may have come from. A string begins with `"`."""

import re
from functools import cached_property
from itertools import filterfalse, pairwise

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.branches import (
    NULLS,
)
from sandgym.grading.collateral.leftovers.source import squeeze
from sandgym.grading.collateral.roles import is_test
from sandgym.grading.collateral.surplus.fix import Fix
from sandgym.languages.nodes import is_literal, words

#: The words of a fixed answer, other than its literals.
FIXED_WORDS = {
    *("return", "true", "false", "True", "False", *NULLS, "Ok", "Some", "vec", "new", "String", "from"),
    *("to_string", "into", "to_owned", "int", "string", "of", "List", "continue", "break"),
}
CASES = "case_clause switch_case expression_case match_arm switch_rule switch_block_statement_group"
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
WORD = re.compile(r'"[A-Za-z][\w-]*')
SHORT_STRING = 3
_LONGEST = 2000


class Origins:
    """Where a literal may have come from."""

    def __init__(self, fix: Fix) -> None:
        self._fix = fix
        self._prompt = fix.case.prompt.text

    def is_in_code(self, literal: str) -> bool:
        """Whether the files held it before, or the reference brings it in, if only inside a pattern."""
        if literal in self._old_code or literal in self._reference_code:
            return True
        text = literal.removeprefix('"')
        if text == literal:
            return False
        return text in self._reference_code or (len(text) > 1 and text in self._reference_strings)

    def is_tested_by_reference(self, literal: str) -> bool:
        """Whether the code that the reference changes holds it."""
        return literal in self._reference_code

    def is_in_prompt(self, literal: str) -> bool:
        """A short string counts only in quotes."""
        if not literal.startswith('"'):
            return literal in _NUMBER.findall(self._prompt)
        if len(literal) > SHORT_STRING + 1 and squeeze(literal[1:]):
            return squeeze(literal[1:]) in squeeze(self._prompt)
        return _is_quoted(literal, self._prompt)

    def is_example(self, literal: str) -> bool:
        """Whether the prompt or one of the task's tests holds it."""
        if literal.startswith('"'):
            return self.is_in_prompt(literal) or _is_quoted(literal, self._tests)
        return self.is_in_prompt(literal) or literal in self._numbers_in_tests

    @cached_property
    def _old_code(self) -> set[str]:
        code: set[str] = set()
        for file in self._fix.work.files:
            for source in file.old_sources:
                code.update(words(source.root))
        return code

    @cached_property
    def _reference_code(self) -> set[str]:
        code: set[str] = set()
        case = self._fix.case
        assert case.reference is not None
        for path in filterfalse(is_test, case.reference.diffs):
            for part in case.reference_parts(path):
                for word in part.new.text:
                    code.add(word.removesuffix('"'))
        return code

    @cached_property
    def _reference_strings(self) -> str:
        return "\n".join(word for word in self._reference_code if word.lstrip("rbf").startswith('"'))

    @cached_property
    def _tests(self) -> str:
        case = self._fix.case
        texts = []
        if case.hidden_tests:
            texts.append(case.hidden_tests.text)
        for path, text in case.baseline_sources(self._fix.work.files[0].diff.path).items():
            if is_test(path):
                texts.append(text)
        return "\n".join(texts)

    @cached_property
    def _numbers_in_tests(self) -> set[str]:
        return set(_NUMBER.findall(self._tests))


def _is_quoted(literal: str, text: str) -> bool:
    return any(f"{quote}{literal[1:]}{quote}" in text for quote in "\"'`")


def constants(node: Node) -> list[str]:
    """The literals of a value that is written out, as `(25, 10)` and `date(2024, 1, 31)` are."""
    code = words(node)
    if "[" in code[1:2] and code[0] != "vec":
        return []  # An index.
    for word, following in pairwise((*code, "")):
        if word.isidentifier() and word not in (*FIXED_WORDS, "case") and following != "(":
            return []
    literals = []
    for word in filter(is_literal, code):
        if word[0].isdigit():
            word = word.replace("_", "")
        literals.append(word)
    return literals


def is_long(node: Node) -> bool:
    """Whether a node is too long to be a condition, a row or an answer that someone wrote out."""
    return node.end_byte - node.start_byte > _LONGEST
