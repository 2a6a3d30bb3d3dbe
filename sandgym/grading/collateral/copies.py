"""Findings about code that repeats one of the project's functions, and about renamed functions."""

import functools
from collections.abc import Iterator, Sequence

from sandgym.grading.collateral.case import MAX_LOOKUPS, Case
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.links import is_called_implicitly
from sandgym.grading.collateral.paragraphs import whole_definitions
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.roles import is_test
from sandgym.languages.definitions import Definition
from sandgym.records import Finding

#: Getters and one-operator bodies are alike by chance.
_MIN_TOKENS = 20
_MIN_NAMESAKE_SIMILARITY = 0.75
#: The most files that are parsed for one name.
_MAX_PARSED = 20


def copy_findings(case: Case, parts: Sequence[Part]) -> tuple[list[Finding], list[Part]]:
    """Findings about new functions that repeat or rename another, and the functions that do neither."""
    functions = []
    gone = []
    for part in parts:
        if part.kind != "function" or part.is_test or _is_same_as_reference(case, part):
            continue
        if part.after:
            functions.append(part)
        elif part.before:
            gone.append(part.before)
    earlier: list[Definition] = []
    findings, original = [], []
    for part in functions[:MAX_LOOKUPS]:
        finding = None
        if part.after and part.is_added and not (case.reference and case.reference.touches(part)):
            finding = _renamed(case, part, gone) or _duplicate(case, part, earlier, gone)
            earlier.append(part.after)
        if finding:
            findings.append(finding)
        else:
            original.append(part)
    return findings, original


def _is_same_as_reference(case: Case, part: Part) -> bool:
    model = case.counterpart(part)
    return model is not None and part.after is not None and model.new.text == part.new.text


@functools.lru_cache(maxsize=512)
def _shape(function: Definition) -> tuple[str, ...]:
    """Equal for functions that differ only in their own names, modifiers, comments and type hints."""
    shape = function.code.shape
    start = shape.index(function.name) if function.name in shape else 0
    return tuple("$" if word == function.name else word for word in shape[start:] if word.strip())


def _renamed(case: Case, part: Part, gone: Sequence[Definition]) -> Finding | None:
    new = part.after
    if new is None or case.reference is None or case.calls_for(new.name):
        return None
    for old in gone[:MAX_LOOKUPS]:
        if old.name == new.name or old.scope != new.scope or _is_removed_by_reference(case, old):
            continue
        if len(_shape(new)) >= _MIN_TOKENS // 2 and _similarity(old, new) >= _MIN_NAMESAKE_SIMILARITY:
            reason = f"renames {old.title} to {new.title}, which the fix does not need"
            return found("unneeded_edit", part.diff.path, 1, reason, part.line_of(new.line - 1))
    return None


def _is_removed_by_reference(case: Case, old: Definition) -> bool:
    return any(model.is_removed and model.name == old.name for model in case.reference_parts(old.source.path))


def _duplicate(
    case: Case, part: Part, earlier: Sequence[Definition], gone: Sequence[Definition]
) -> Finding | None:
    copy = part.after
    if copy is None or len(_shape(copy)) < _MIN_TOKENS or is_called_implicitly(copy):
        return None
    if any(old.name == copy.name or _shape(old) == _shape(copy) for old in gone):
        return None  # It moved.
    borrowed = [name for name in copy.code.names if name != copy.name and name in copy.code.shape]
    existing = [*_functions_near(case, part, borrowed), *_functions_near(case, part, [copy.name.strip("_")])]
    for original in [*earlier, *existing]:
        # The prompt may ask for a new function, but not for a second one of the same name.
        is_asked_for = case.calls_for(copy.name) and not (case.reference and original.name == copy.name)
        if not is_asked_for and _repeats(copy, original) and _is_unchanged(case, original):
            reason = f"{copy.title} repeats {original.title} in {original.source.path}"
            return found("duplicate_function", part.diff.path, part.size, reason, part.line_of(copy.line - 1))
    return None


def _is_unchanged(case: Case, original: Definition) -> bool:
    """A function that was rewritten may have handed its old body to a helper."""
    for part in case.parts(*[diff for diff in case.diffs if diff.path == original.source.path]):
        if part.before and part.before.lines == original.lines and not part.is_cosmetic:
            return False
    return True


def _functions_near(case: Case, part: Part, words: Sequence[str]) -> list[Definition]:
    return [each for each in definitions_near(case, part, words) if each.kind == "function"]


def definitions_near(case: Case, part: Part, words: Sequence[str]) -> Iterator[Definition]:
    """The baseline's definitions in the files that hold all of `words`, or with no baseline those in view."""
    definitions: list[Definition] = []
    if not case.paths:
        for span in part.diff.spans:
            definitions += whole_definitions(part.diff.path, span.old)
    holding = []
    for path, text in case.baseline_sources(part.diff.path).items():
        if all(word in text for word in words) and not is_test(path):
            holding.append(path)
    for path in holding[:_MAX_PARSED]:
        definitions += case.baseline_definitions(path)
    for each in definitions:
        if not each.is_test:
            text = "".join(each.lines)
            if all(word in text for word in words):
                yield each


def _repeats(copy: Definition, other: Definition) -> bool:
    """The same code under other names, or nearly the same code under the same name."""
    if other.scope and copy.scope != other.scope and "static" not in other.code.text[:4]:
        return False  # Another class's method cannot simply be called.
    if _shape(copy) == _shape(other):
        return True
    if copy.scope or copy.name.strip("_") != other.name.strip("_") or copy.name in ("main", "init"):
        return False
    if copy.code.text[0] == "@" or copy.code.names[other.name] > (copy.name == other.name):
        return False  # An overload, or a wrapper.
    return _similarity(copy, other) >= _MIN_NAMESAKE_SIMILARITY


def _similarity(one: Definition, other: Definition) -> float:
    from rapidfuzz.distance import Indel

    return Indel.normalized_similarity(_shape(one)[:2000], _shape(other)[:2000])
