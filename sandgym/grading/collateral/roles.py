"""What a changed file is for, as far as its name and its text can tell."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from sandgym.diffs import FileDiff
from sandgym.languages.tokens import is_code, is_python, tokens

_TEST_NAME = re.compile(
    r"test[_-].*|tests?\.\w+|.*[_.-](?:tests?|spec)\.\w+|(?:.*Tests?|.*Spec|Test[A-Z].*)\.\w+"
)
_TEST_FOLDERS = {"test", "tests", "testing", "__tests__", "spec", "testdata"}
_DEFINES_TEST = re.compile(
    r"""^[ \t]*(?:(?:async )?def test|func (?:Test|Fuzz)|(?:it|test)(?:\.\w+)?[( ]\s*["'`]"""
    r"|#\[(?:\w+::)?test|@(?:Test|ParameterizedTest|test)\b|\[(?:Test|Fact|Theory)|TEST(?:_\w+)?\()",
    re.MULTILINE,
)
_CHECKS = re.compile(r"assert|expect|raises|should|require|\bt\.\w|\.fail", re.IGNORECASE)
_SCRATCH = re.compile(r"(?:repro(?:duc(?:e|er|tion))?|scratch|tmp)(?![a-z])|reproduce", re.IGNORECASE)
_BACKUP_ENDINGS = (".bak", ".backup", ".orig", ".rej", ".old", ".save", ".swp", "~")
_IMPORTS = re.compile(
    r"""^[ \t]*(?:import|from|#include|(?:pub )?(?:use|mod)|source|require\w*) """
    r"""|\b(?:require\(|import\(|from ["'])"""
)
_PYTHON_IMPORT = re.compile(r"^[ \t]*(?:from (\.*+)([\w.]*+) )?import (\([^()]*|.*)", re.MULTILINE)
_MAX_DEPTH = 50
_PACKAGE_FILES = {"__init__", "index", "mod"}


def is_scratch(path: str) -> bool:
    """Whether the name says that the file was meant to be thrown away."""
    return path.endswith(_BACKUP_ENDINGS) or bool(_SCRATCH.match(PurePosixPath(path).name))


def in_test_folder(path: str) -> bool:
    return not _TEST_FOLDERS.isdisjoint(path.split("/")[:-1])


def is_test(path: str) -> bool:
    return in_test_folder(path) or bool(_TEST_NAME.fullmatch(PurePosixPath(path).name))


def adds_tests(diff: FileDiff) -> bool:
    """Whether the change is a new test file, or more tests or cases in one with nothing taken away."""
    if not is_test(diff.path) or is_scratch(diff.path) or diff.new_mode not in ("file", "executable"):
        return False
    defines = bool(_DEFINES_TEST.search(diff.added_text))
    checks = bool(_CHECKS.search(diff.added_text))
    named = bool(_TEST_NAME.fullmatch(PurePosixPath(diff.path).name))
    if diff.is_new:
        return defines and (checks or in_test_folder(diff.path))
    if diff.renamed_from or diff.old_mode != diff.new_mode or not (defines or named):
        return False
    # An import may be rewritten to bring in what the new test calls.
    old = tokens(
        diff.path, (line for block in diff.blocks for line in block.old if not _IMPORTS.search(line))
    )[0]
    new = tokens(diff.path, [diff.added_text])[0]
    remaining = iter(new)
    return len(new) > len(old) and all(word in remaining for word in old)


def names_of(path: str) -> set[str]:
    """What other text would call the file: its name, and its names as a module."""
    file = PurePosixPath(path)
    module = file.parent.parts if file.stem in _PACKAGE_FILES else (*file.parent.parts, file.stem)
    if is_python(path):
        return {file.name, *(".".join(module[start:]) for start in range(len(module)))}
    return {file.name, *(module[-1:] if is_code(path) else ())}


def mentions(diff: FileDiff) -> set[str]:
    """The modules that the added code imports, and the file names in its strings."""
    python = is_python(diff.path)
    names = set(_python_imports(diff)) if python else set()
    for line in diff.added:
        code = tokens(diff.path, [line])[0]
        quoted = (name for word in code if word[0] == '"' for name in re.findall(r"[\w.-]+", word))
        names.update(name for name in quoted if "." in name)
        if not python and code and _IMPORTS.search(line):
            names.update(re.findall(r"[\w-]+", line))
    return names


def _python_imports(diff: FileDiff) -> Iterator[str]:
    folder = PurePosixPath(diff.path).parent.parts
    for dots, source, listed in _PYTHON_IMPORT.findall(diff.added_text):
        package = folder[: max(0, len(folder) + 1 - len(dots))] if dots else ()
        for name in re.findall(r"[\w.]+", listed) or [""]:
            parts = [part for part in (*package, *source.split("."), *name.split(".")) if part]
            yield from itertools.accumulate(parts[:_MAX_DEPTH], "{}.{}".format)


def used_by(users: Sequence[FileDiff], files: Collection[FileDiff]) -> list[FileDiff]:
    """Those of the new `files` that `users` mention, or that such a file mentions in turn."""
    waiting: dict[str, list[FileDiff]] = {}
    for file in files:
        for name in () if is_scratch(file.path) else names_of(file.path):
            waiting.setdefault(name, []).append(file)
    used: dict[str, FileDiff] = {}
    queue = list(users)
    while queue and waiting:
        for name in mentions(queue.pop()):
            queue += [file for file in waiting.get(name, []) if file.path not in used]
            used.update((file.path, file) for file in waiting.pop(name, []))
    return list(used.values())
