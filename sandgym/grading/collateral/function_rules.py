"""Findings about Python functions that are copies, are never used, or are gone."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.case import Case, Splice, Suspect
from sandgym.grading.collateral.copies import Copies, Definition, whole_functions
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.roles import is_test
from sandgym.languages.outline import Function, words
from sandgym.languages.tokens import is_python, tokens

#: The most baseline files that are searched, nearest first, and the most new functions looked up in them.
MAX_SOURCES = 3000
MAX_FUNCTIONS = 200
_PLAIN_DECORATORS = {"staticmethod", "classmethod", "property", "cache", "lru_cache", "cached_property"}


def function_suspects(
    case: Case, fix: Sequence[FileDiff], parts: Mapping[str, Sequence[Part]]
) -> Iterator[Suspect]:
    """New functions that neither the prompt nor the reference calls for."""
    moved = [line for diff in case.diffs for line in diff.removed]
    written = [model.added_text for model in (case.reference or {}).values()]
    expected = set(re.findall(r"\bdef (\w+)", "\n".join(moved + written)))
    new = [
        definition
        for diff in fix
        if is_python(diff.path) and not is_test(diff.path)
        for definition in _new_functions(diff, parts[diff.path])
        if not definition.node.name.endswith("__") and definition.node.name not in expected
    ][:MAX_FUNCTIONS]
    if not new:
        return
    sources = _sources(case, new[0].path)
    uses = Counter(name for path, text in sources.items() for name in _uses(path, text, new))
    copies = Copies(case, sources)
    for definition in new:
        name = definition.statement.name
        # The prompt may ask for a new function, but not for a second one of the same name.
        asked = definition.node.name in case.prompt_words
        original = copies.original_of(definition)
        if original and (not asked or (original.node.name == name and case.reference is not None)):
            reason = f"{name}() repeats {original.statement.name}() in {original.path}"
            yield Suspect(found("duplicate_function", definition.path, definition.size, reason))
        elif not asked and _is_unused(case, definition, uses):
            finding = found(
                "unused_helper", definition.path, definition.size, f"nothing uses the new {name}()"
            )
            yield Suspect(finding, splices=[definition.splice] if definition.splice else [])


def deleted_functions(
    case: Case, fix: Sequence[FileDiff], parts: Mapping[str, Sequence[Part]]
) -> Iterator[Suspect]:
    """Functions that are gone, although they did not move and the fix took away no call to them."""
    gone = [each for diff in fix if is_python(diff.path) for each in _old_functions(diff, parts[diff.path])]
    if not gone:
        return
    spoken_of = [diff.added_text for diff in case.diffs]
    spoken_of += [line for model in (case.reference or {}).values() for line in model.removed]
    expected = case.prompt_words.union(re.findall(r"\w+", "\n".join(spoken_of)))
    lost = [line for diff in case.diffs for block in diff.blocks for line in block.old]
    mentions = Counter(re.findall(r"\w+", "\n".join(lost)))
    for each in gone:
        if each.node.name not in expected and mentions[each.node.name] <= _own_mentions(each.node):
            finding = found("deletion", each.path, each.size, f"deleted {each.statement.name}()")
            # Dropping an override is a common fix.
            yield Suspect(
                finding, splices=[each.splice] if each.splice else [], excused=bool(each.statement.classes)
            )


def _old_functions(diff: FileDiff, parts: Sequence[Part]) -> Iterator[Definition]:
    for part in parts:
        if part.before and not part.after and isinstance(part.before.node, Function):
            yield Definition(diff.path, part.before.node, part.before, Splice(diff, part.span))
    if diff.edit is None and diff.new_mode:
        for block in diff.blocks:
            yield from whole_functions(diff.path, block.old)


def _own_mentions(node: Function) -> int:
    return sum(word == node.name for word in words(node))


def _new_functions(diff: FileDiff, parts: Sequence[Part]) -> Iterator[Definition]:
    for part in parts:
        if part.after and not part.before and isinstance(part.after.node, Function):
            yield Definition(diff.path, part.after.node, part.after, Splice(diff, part.span))
    if diff.edit is None:
        for block in diff.blocks:
            yield from whole_functions(diff.path, block.new)


def _sources(case: Case, near: str) -> dict[str, str]:
    """The text of the workspace as the change leaves it, as far as that is known."""
    changed = {path for diff in case.diffs for path in (diff.path, diff.renamed_from)}
    paths = [path for path in case.paths if is_python(path) and path not in changed]
    folders = set(PurePosixPath(near).parents)
    paths.sort(key=lambda path: (-len(folders.intersection(PurePosixPath(path).parents)), path))
    files = case.originals(paths[:MAX_SOURCES]) if case.originals and paths else {}
    sources = {path: file.data.decode(errors="surrogateescape") for path, file in files.items()}
    return sources | {
        diff.path: "".join(line for span in diff.spans for line in span.new) for diff in case.diffs
    }


def _uses(path: str, text: str, definitions: Sequence[Definition]) -> Iterator[str]:
    """Each time that code or a string, but not a comment, holds one of the functions' names."""
    names = {definition.node.name for definition in definitions if definition.node.name in text}
    for word in tokens(path, [text])[0] if names else ():
        yield from (name for name in re.findall(r"\w+", word) if name in names)


def _is_unused(case: Case, definition: Definition, uses: Counter[str]) -> bool:
    node = definition.node
    decorators = {
        getattr(part, "id", None) or getattr(part, "attr", None)
        for d in node.decorator_list
        for part in ast.walk(d)
    }
    if node.decorator_list and decorators.isdisjoint(_PLAIN_DECORATORS):
        return False
    # A base class may call a method by a name that it builds.
    if any(owner.bases for owner in definition.statement.classes):
        return False
    if case.reference is None and not node.name.startswith("_"):
        return False  # It may be the feature itself.
    return uses[node.name] <= _own_mentions(node)
