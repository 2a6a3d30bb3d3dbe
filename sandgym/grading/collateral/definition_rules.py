"""Findings about definitions that were changed, added or removed although nothing calls for that."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from sandgym.grading.collateral.case import Case, Suspect
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.links import is_called_implicitly
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.roles import is_test
from sandgym.grading.collateral.wording import pieces, words_of
from sandgym.languages.definitions import Definition
from sandgym.languages.parsing import language_of
from sandgym.languages.plain import is_code
from sandgym.records import Finding

#: Decorators and annotations that hand a definition to nobody.
_PLAIN_DECORATORS = {
    *("staticmethod", "classmethod", "property", "cache", "lru_cache", "cached_property", "functools"),
    *("dataclass", "dataclasses", "contextmanager", "contextlib", "total_ordering", "abstractmethod"),
    *("Deprecated", "SuppressWarnings", "Nullable"),
}


def is_called_for(case: Case, part: Part) -> bool:
    """Whether the reference or the prompt accounts for a part, without the help of any other."""
    if case.reference and case.reference.touches(part):
        return True
    if part.is_removed:
        return case.prompt.quotes(part.name) or (case.reference is None and part.name in case.prompt.words)
    if part.after and part.is_added and part.name:
        if not part.after.is_public and len(pieces(part.name)) == 1:
            # One word of the prompt may happen to be a private helper's name.
            return case.prompt.quotes(part.name) or bool(case.reference and part.name in case.reference.names)
        return case.calls_for(part.name) or _may_be_the_feature(case, part.after)
    if case.reference is None:
        return True
    if case.in_reference(part.diff.path):
        return case.prompt.quotes(part.name) or part.diff.is_new
    return case.scope is not None and case.in_scope(part.diff.path) and not part.diff.is_new


def _may_be_the_feature(case: Case, definition: Definition) -> bool:
    """With no reference, it takes the tests and the prompt to show that a public name was not asked for."""
    if case.reference or not definition.is_public:
        return False
    return not (case.reruns and case.prompt.text) or case.prompt.says(*pieces(definition.name))


def definition_suspects(case: Case, parts: Sequence[Part], involved: Collection[Part]) -> list[Suspect]:
    """A suspect for each change of code that is not `involved` in the fix. Edits come before additions."""
    edited, added, removed = _sorted_by_fate(parts, involved)
    stand_ins = _stand_ins(case, edited + added)
    suspects = []
    for part in edited:
        suspects.append(_edit(case, part, part in stand_ins))
    for group in _with_members(removed):
        suspects.append(_deletion(group))
    mentioned = _mentioned_beside(case, parts) if added else set()
    for group in _with_members(added):
        suspects += _addition(case, group, mentioned, group[0] in stand_ins)
    return suspects


def _sorted_by_fate(
    parts: Sequence[Part], involved: Collection[Part]
) -> tuple[list[Part], list[Part], list[Part]]:
    """The edited, new and removed definitions outside the fix. One that only moved is none of these."""
    came = {part.name or part.new.text for part in parts if part.is_added}
    moved = came.intersection(part.name or part.old.text for part in parts if part.is_removed)
    edited, added, removed = [], [], []
    owners: set[Definition | None] = set()
    for part in parts:
        if part in involved or part.is_cosmetic or part.kind in ("import", "docstring"):
            continue
        if _is_edit(part):
            edited.append(part)
        if part.definition is None or not (part.is_added or part.is_removed):
            continue
        if (part.name or part.definition.code.text) in moved or (part.is_added and part.is_test):
            continue
        owners.add(part.definition)
        if part.kind == "statement" and part.definition.owner not in owners:
            edited.append(part)
        elif part.is_added:
            added.append(part)
        else:
            removed.append(part)
    return edited, added, removed


def _is_edit(part: Part) -> bool:
    if part.is_added or part.is_removed or part.is_test or part.kind == "frame":
        return False
    # Lines alone do not show where a function ends, unless the part starts at the head of one.
    return part.definition is not None or (part.opens_definition and is_code(part.diff.path))


def _with_members(parts: Sequence[Part]) -> list[list[Part]]:
    """The named definitions, each with those that it holds. A frame counts only if it implements a trait."""
    groups: dict[Definition | None, list[Part]] = {}
    heads = []
    for part in parts:
        assert part.definition is not None
        if part.definition.owner in groups:
            groups[part.definition] = groups[part.definition.owner]
            groups[part.definition].append(part)
        elif part.name and (part.kind != "frame" or part.definition.has_bases or part.is_test):
            groups[part.definition] = [part]
            heads.append(groups[part.definition])
    return heads


def _stand_ins(case: Case, candidates: Sequence[Part]) -> set[Part]:
    """The parts that may be another right fix: they stand in place of the reference's, not beside them."""
    if case.reference is None or not candidates:
        return set()
    changed: dict[str, set[int]] = {}
    for diff in case.diffs:
        if case.in_reference(diff.path):
            for part in case.parts(diff):
                changed.setdefault(diff.path, set()).update(range(part.span.old_start, part.span.old_end))
    places = vacant = 0
    for path in case.reference.diffs:
        if not is_code(path) or is_test(path):
            continue
        for model in case.reference.parts(path):
            if model.span.old and not (
                model.is_cosmetic or model.is_test or model.kind in ("import", "frame")
            ):
                places += 1
                vacant += changed.get(path, set()).isdisjoint(range(model.span.old_start, model.span.old_end))
    likely = list(filter(_may_take_effect, candidates))
    if places and vacant == places:
        return set(likely)
    return set(sorted(likely, key=lambda part: -part.size)[:vacant])


def _may_take_effect(part: Part) -> bool:
    """A new function that nothing names cannot, but a new method may be called for its class."""
    if part.after is None or not part.is_added:
        return True
    return part.kind == "statement" or bool(part.name and part.after.scope)


def _finding(kind: str, group: Sequence[Part], reason: str) -> Finding:
    head = group[0]
    line = head.line
    if head.after and head.is_added:
        line = head.line_of(head.after.line - 1)
    return found(kind, head.diff.path, sum(part.size for part in group), reason, line)


def _edit(case: Case, part: Part, is_stand_in: bool) -> Suspect:
    verb = "adds" if part.is_added else "changes"
    if part.is_removed:
        verb = "removes"
    reason = f"{verb} {part.title}, which the fix does not need"
    excused = is_stand_in or case.prompt.quotes(part.name) or _is_followed_by_the_reference(case, part)
    return Suspect(_finding("unneeded_edit", [part], reason), parts=[part], excused=excused)


def _is_followed_by_the_reference(case: Case, part: Part) -> bool:
    """Whether the reference's next hunk may lie in the same function, whose end a patch does not show."""
    if part.definition or case.reference is None:
        return False
    later = [other for other in case.parts(part.diff) if other.span.old_start >= part.span.old_end]
    for other in later:
        if other.opens_definition:
            return False
        if case.reference.touches(other):
            return True
    return False


def _deletion(group: Sequence[Part]) -> Suspect:
    head = group[0]
    if head.is_test:
        return Suspect(_finding("deletion", group, f"deletes the tests in {head.title}"))
    # Dropping an override is a common fix.
    is_override = bool(head.before and head.before.owner and head.before.owner.has_bases)
    return Suspect(_finding("deletion", group, f"deletes {head.title}"), parts=group, excused=is_override)


def _mentioned_beside(case: Case, parts: Sequence[Part]) -> set[str]:
    """The words that the change writes in tests, documents and exports."""
    sources = {part.diff.path for part in parts}
    words: set[str] = set()
    for diff in case.diffs:
        if diff.path not in sources:
            words.update(words_of(diff.added_text))
    for part in parts:
        if part.is_test or part.kind == "import":
            words |= part.gained
    return words


def _addition(case: Case, group: Sequence[Part], mentioned: set[str], is_stand_in: bool) -> Iterator[Suspect]:
    head = group[0]
    definition = head.after
    assert definition is not None
    is_special = is_called_implicitly(definition) or head.kind == "frame"
    is_known = not is_special and case.baseline_names(head.name, head.diff.path)
    if not is_special and (_is_registered(definition) or _may_override(definition, is_known)):
        return
    if definition.is_public and (is_special or head.name in mentioned):
        finding = _finding("unasked_feature", group, f"adds {head.title}, which the task does not ask for")
    else:
        finding = _finding("unused_helper", group, f"adds {head.title}, which the fix does not use")
    may_be_read = head.kind == "variable" and (is_known or head.diff.is_new)
    yield Suspect(finding, parts=group, excused=is_stand_in or may_be_read)


def _is_registered(definition: Definition) -> bool:
    """Whether a decorator, an annotation or the language may hand it to a caller that names it nowhere."""
    if language_of(definition.source.path) == "go" and definition.name in ("init", "_"):
        return True
    text = definition.code.text
    header = text[: text.index(definition.name)] if definition.name in text else ()
    return any(mark == "@" and name not in _PLAIN_DECORATORS for mark, name in itertools.pairwise(header))


def _may_override(definition: Definition, is_known: bool) -> bool:
    """Whether a base class or an interface may call a new member, also by a name that it builds."""
    owner = definition.owner
    if owner is None:
        return is_known and bool(definition.scope)  # A Go method meets an interface by its name alone.
    if not owner.has_bases:
        return False
    if is_known or owner.kind == "frame" or definition.kind == "variable":
        return True
    prefix, _, rest = definition.name.lstrip("_").partition("_")
    return bool(rest) and prefix in (
        "visit",
        "depart",
        "do",
        "on",
        "handle",
        "print",
        "eval",
        "clean",
        "validate",
    )
