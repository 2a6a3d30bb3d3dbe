"""What identifies a coding task's fix: its changed lines, and the functions that it leaves behind."""

import hashlib
import shlex
from collections.abc import Iterable, Iterator
from typing import Literal

from sandgym.diffs.files import FileDiff, data_of, diff_of
from sandgym.diffs.lines import split_lines, squeezed
from sandgym.diffs.patch_reader import read_patch
from sandgym.languages.definitions import read_source
from sandgym.languages.plain import is_code
from sandgym.records import CodingTask, Edit, File, SetupError
from sandgym.records.coding import Stage
from sandgym.records.files import as_bytes
from sandgym.tasks.sets.metadata import repository_of

#: Tasks that have an equal key are near-duplicates, for the reason that it starts with.
Key = tuple[Literal["fix", "function"], str]

#: Code with fewer characters turns up anywhere, so it links only tasks of one repository.
_TELLING_LENGTH = 200


def fix_keys(task: CodingTask) -> Iterator[Key]:
    """The keys of the reference, and of each later stage's."""
    files: dict[str, str | bytes | None] = dict(task.files)
    repository = repository_of(task) or ""
    parts: list[CodingTask | Stage] = [task, *task.stages]
    for part in parts:
        diffs = []
        for path, content in part.solution.items():
            diffs.append(diff_of(Edit(path, _file(files.get(path)), _file(content))))
        files |= part.solution
        if part.solve_command:
            diffs += _patch_in(part.solve_command)
            yield _key("fix", [part.solve_command], task.id)
        yield from _keys_of_changes(diffs, repository)
        for diff in diffs:
            if diff.edit is not None:
                yield from _keys_of_functions(diff, repository)
            elif " -R " in (part.solve_command or "").rpartition("|")[2]:
                yield from _keys_of_mutated_lines(diff, task.image or repository)


def _file(content: str | bytes | None) -> File | None:
    return None if content is None else File(as_bytes(content))


def _patch_in(command: str) -> list[FileDiff]:
    """The patch of a command that `apply_command` wrote, as in SWE-bench and SWE-smith."""
    if not command.startswith("printf %s "):
        return []
    try:
        return read_patch(shlex.split(command)[2], "The reference")
    except (ValueError, IndexError, SetupError):
        return []


def _keys_of_changes(diffs: list[FileDiff], repository: str) -> Iterator[Key]:
    """A backport has other line numbers and another changelog, so only the changed lines of code count."""
    lines = []
    for diff in [diff for diff in diffs if is_code(diff.path)] or diffs:
        lines += [f"-{line}" for line in squeezed(diff.removed.elements())]
        lines += [f"+{line}" for line in squeezed(diff.added.elements())]
    if lines:
        yield _key("fix", sorted(lines), repository)


def _keys_of_functions(diff: FileDiff, repository: str) -> Iterator[Key]:
    """All mutations of one function are fixed to the same text."""
    assert diff.edit is not None
    source = read_source(diff.path, split_lines(data_of(diff.edit.after)))
    if source is None:
        return
    for definition in source.definitions:
        if definition.kind != "function":
            continue
        for block in diff.blocks:
            # A block that only removes lines belongs to the line above it.
            first = block.new_start if block.new else block.new_start - 1
            if first < definition.end and block.new_start + len(block.new) >= definition.line:
                own_lines = source.lines[definition.line - 1 : definition.end]
                yield _key("function", squeezed(own_lines), repository)
                break


def _keys_of_mutated_lines(diff: FileDiff, base: str) -> Iterator[Key]:
    """A bug that a patch brings into an image. The host sees no more of the function than the hunks show."""
    for span in diff.spans:
        for line in range(span.old_start, span.old_end):
            yield "function", f"{base} {diff.path} {line}"


def _key(reason: Literal["fix", "function"], lines: Iterable[str], scope: str) -> Key:
    """`scope` is where the code has to recur if it is short."""
    code = "\n".join(lines)
    if len(code) < _TELLING_LENGTH:
        code = f"{scope}\0{code}"
    return reason, hashlib.sha256(code.encode(errors="surrogatepass")).hexdigest()
