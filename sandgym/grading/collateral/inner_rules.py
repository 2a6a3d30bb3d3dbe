"""Findings inside the code that had to change: renamings, reworded errors and old code that is kept."""

import itertools
from collections.abc import Iterator, Sequence

from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.costs import and_more, found
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.statements import relaid_lines, statements
from sandgym.languages.code import Code, Role, Token
from sandgym.records import Finding

#: A formatter may touch a line or two of the function that is fixed.
_FREE_RELAID_LINES = 3
#: A value of fewer words, such as `None`, may well serve the old code and the new.
_MIN_VALUE = 3
_RAISING = {"raise", "throw", "panic", "Errorf", "Err", "bail"}


def inner_findings(case: Case, fix: Sequence[Part]) -> Iterator[Finding]:
    """`fix` holds the parts that are not charged as a whole."""
    if case.reference is None:
        return
    for part in fix:
        if part.before and part.after and part.kind == "function":
            model, kept = case.counterpart(part), case.expected_code(part)
            yield from _renamed_variables(case, part, kept)
            yield from _reworded_errors(case, part, kept)
            yield from _old_path(part, kept)
            if model:
                yield from _relaid(part, model)


def _relaid(part: Part, model: Part) -> Iterator[Finding]:
    size = relaid_lines(part) - relaid_lines(model)
    if size > _FREE_RELAID_LINES:
        reason = f"changes only the layout of {size:,} lines in {part.title}, which the fix does not need"
        yield found("reformatting", part.diff.path, size, reason, part.line)


def _old_path(part: Part, kept: Code) -> Iterator[Finding]:
    """The whole of the reference's fix, beside a statement that it replaces."""
    old, right = _results(part.old), _results(kept)
    fresh = right - old
    written, modelled = _joined(part.new.text), _joined(kept.text)
    if not all(value in written for _, value in fresh):
        return
    targets = {target for target, _ in fresh}
    for target, value in sorted(old - right):
        if target in targets and value in written and value not in modelled:
            reason = f"keeps the old code of {part.title} beside the code that replaces it"
            yield found("unasked_feature", part.diff.path, 1, reason, part.line)
            return


def _results(code: Code) -> set[tuple[str, str]]:
    """Each value that is returned or assigned, with what it is given to."""
    results = set()
    for words, _, _ in statements(code):
        start = 1
        if "=" in words and words[0] not in ("return", "if", "for", "while", "with", "def"):
            start = words.index("=") + 1
        elif words[0] != "return":
            continue
        if len(words) - start >= _MIN_VALUE:
            results.add((_joined(words[:start]), _joined(words[start:])))
    return results


def _joined(words: Sequence[str]) -> str:
    """Words as one string, in which a search matches only whole words."""
    return "".join(f"\0{word}\0" for word in words if word.strip() and word != ";")


def _renamed_variables(case: Case, part: Part, kept: Code) -> Iterator[Finding]:
    """Variables that only changed their name, which the reference keeps. One local may rightly change."""
    assert part.before is not None
    gone = (part.old.variables - part.new.variables - set(part.new.names)) & kept.variables
    fresh = part.new.variables - part.old.variables
    if not (gone and fresh):
        return
    fresh_lines = {_masked(line, part.new): line for line in _lines(part.new)}
    renames: dict[str, str] = {}
    for line in _lines(part.old):
        for old, new in zip(line, fresh_lines.get(_masked(line, part.old), ()), strict=False):
            if (
                old.role is Role.BOUND
                and old.text in gone
                and new.text in fresh
                and not case.prompt.quotes(new.text)
            ):
                renames.setdefault(old.text, new.text)
    if len(renames) > 1 or not renames.keys().isdisjoint(part.before.parameters):
        old_name, new_name = next(iter(renames.items()))
        others = and_more(len(renames))
        reason = f"renames `{old_name}` to `{new_name}`{others} in {part.title}, which the fix does not need"
        yield found("reformatting", part.diff.path, len(renames), reason, part.line)


def _lines(code: Code) -> list[list[Token]]:
    tokens = [token for token in code.tokens if token.text.strip() and token.within != "hint"]
    return [list(line) for _, line in itertools.groupby(tokens, key=lambda token: token.line)]


def _masked(line: Sequence[Token], code: Code) -> tuple[str, ...]:
    return tuple("$" if code.is_variable(token) else token.text for token in line)


def _reworded_errors(case: Case, part: Part, kept: Code) -> Iterator[Finding]:
    """An error that the reference leaves as it is, and that now says something else for the same cause."""
    new_errors = _errors(part.new)
    kept_errors = _errors(kept)
    for cause, (words, _) in _errors(part.old).items():
        if cause in new_errors and kept_errors.get(cause, ((), 0))[0] == words:
            now, line = new_errors[cause]
            is_elsewhere = any(words == other for other, _ in new_errors.values())
            if not is_elsewhere and not all(case.prompt.describes(word) for word in set(now) - set(words)):
                reason = (
                    f"changes an error of {part.title} that callers may rely on, which the fix does not need"
                )
                yield found("unneeded_edit", part.diff.path, 1, reason, part.line_of(line))


def _errors(code: Code) -> dict[tuple[str, ...], tuple[tuple[str, ...], int]]:
    """Each error's type and message, and its line, by the code that leads up to it."""
    tokens = [token for token in code.tokens if token.text.strip()]
    errors = {}
    for at, token in enumerate(tokens):
        if token.text in _RAISING or (token.text == "New" and tokens[at - 2].text == "errors"):
            words = _type_and_message(tokens[at + 1 : at + 7])
            if words and tokens[at + 1].line == token.line:
                errors[_masked(tokens[max(0, at - 10) : at], code)] = (words, token.line)
    return errors


def _type_and_message(tokens: Sequence[Token]) -> tuple[str, ...]:
    """The names up to the first string, and that string. Nothing if there is no string."""
    words = []
    for token in tokens:
        if token.role is not Role.OTHER:
            words.append(token.text)
        if token.role is Role.STRING:
            return tuple(words)
    return ()
