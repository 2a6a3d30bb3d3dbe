"""What a changed file is for, as far as its name and its text can tell."""

import fnmatch
import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.parts import sources_of
from sandgym.grading.collateral.wording import Wording, pieces
from sandgym.languages.code import NAMES, Code, Role, Token
from sandgym.languages.parsing import language_of
from sandgym.languages.plain import is_code
from sandgym.languages.syntax import read_code

_TEST_NAMES = (
    *("test[_-]*", "test.*", "tests.*", "*[_.-]test.*", "*[_.-]tests.*", "*[_.-]spec.*"),
    *("*Test.*", "*Tests.*", "*Spec.*", "Test[A-Z]*.*"),
)
_TEST_FOLDERS = {"test", "tests", "testing", "__tests__", "spec", "testdata"}
_SCRATCH_WORDS = ("repro", "reproduce", "reproducer", "reproduction", "scratch", "tmp")
_BACKUP_ENDINGS = (".bak", ".backup", ".orig", ".rej", ".old", ".save", ".swp", "~")
_PACKAGE_FILES = {"__init__", "index", "mod"}
#: Languages in which a file sees the definitions of its neighbours, or of all that are linked with it.
_NEED_NO_IMPORT = ("go", "java", "c", "cpp")


def is_scratch(path: str) -> bool:
    """Whether the name says that the file was meant to be thrown away."""
    name = PurePosixPath(path).name
    first = pieces(name)[:1]
    is_named_so = bool(first) and first[0] in _SCRATCH_WORDS and name.lower().startswith(first[0])
    return is_named_so or name.lower().startswith("reproduce") or path.endswith(_BACKUP_ENDINGS)


def in_test_folder(path: str) -> bool:
    return not _TEST_FOLDERS.isdisjoint(path.split("/")[:-1])


def has_test_name(path: str) -> bool:
    name = path.rpartition("/")[2]
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in _TEST_NAMES)


def is_test(path: str) -> bool:
    return in_test_folder(path) or has_test_name(path)


def was_read(diff: FileDiff) -> bool:
    """Whether the change leaves an ordinary file, whose content is known."""
    return diff.new_mode in ("file", "executable") and (diff.edit is None or diff.edit.omitted is None)


def is_wiped(diff: FileDiff) -> bool:
    """Emptying a file loses as much as deleting it."""
    edit = diff.edit
    if edit and edit.before and edit.after and edit.omitted is None:
        return bool(edit.before.data.strip()) and not edit.after.data.strip()
    return diff.new_mode is None


def without(diffs: Sequence[FileDiff], others: Sequence[FileDiff]) -> list[FileDiff]:
    """Those of `diffs` that are not among `others`."""
    paths = {diff.path for diff in others}
    return [diff for diff in diffs if diff.path not in paths]


def added_code(diff: FileDiff) -> Code:
    """The tokens of the lines that a change wrote."""
    return read_code(diff.path, diff.added_text.splitlines(keepends=True))


def names_of(diff: FileDiff) -> set[str]:
    """What other code would call a new file: its name, its name as a module, or one of its definitions."""
    file = PurePosixPath(diff.path)
    module = file.parent if file.stem in _PACKAGE_FILES else file.with_name(file.stem)
    names = {file.name}
    if is_code(diff.path):
        names |= {module.name, f"{module.parent.name}.{module.name}"}
    sources = sources_of(diff) if language_of(diff.path) in _NEED_NO_IMPORT else None
    if sources:
        names.update(each.name for each in sources[1].definitions if each.owner is None)
    return names - {"", "main", "init"}


def mentions(diff: FileDiff) -> set[str]:
    """The modules that the added code imports, and the file names in its strings."""
    language = language_of(diff.path)
    code = added_code(diff)
    names: set[str] = set()
    for string in code.having(Role.STRING):
        names.update(word for word in Wording(string).words if "." in word)
    if language == "python":
        return names.union(_python_imports(code.tokens))
    if language in _NEED_NO_IMPORT:
        names.update(code.names)
    for _, line in itertools.groupby(code.tokens, key=lambda token: token.line):
        tokens = list(line)
        texts = [token.text for token in tokens]
        if tokens[0].within == "import" or {"require", "require_relative", "import", "mod", "source"} & {
            *texts
        }:
            names |= Wording(" ".join(texts)).words
    return names


def _python_imports(tokens: Sequence[Token]) -> Iterator[str]:
    """Each imported name, after that of its package where the statement gives one."""
    source = package = previous = ""
    for token in tokens:
        if token.within != "import":
            continue
        if token.text == "from":
            source = package = ""
        elif token.text == "import":
            source = package = package if previous == "from" else ""
        elif token.text == ",":
            package = source
        elif token.role in NAMES:
            yield f"{package}.{token.text}" if package else token.text
            package = token.text
        if token.text in ("from", "import"):
            previous = token.text


def used_by(users: Sequence[FileDiff], files: Collection[FileDiff]) -> list[FileDiff]:
    """Those of the new `files` that `users` mention, or that such a file mentions in turn."""
    waiting: dict[str, list[FileDiff]] = {}
    for file in files:
        if users and not is_scratch(file.path):
            for name in names_of(file):
                waiting.setdefault(name, []).append(file)
    used: dict[str, FileDiff] = {}
    queue = list(users)
    while queue and waiting:
        for name in sorted(mentions(queue.pop())):
            for file in waiting.pop(name, []):
                if file.path not in used:
                    used[file.path] = file
                    queue.append(file)
    return list(used.values())


def package_files(files: Sequence[FileDiff], members: Sequence[FileDiff], *names: str) -> list[FileDiff]:
    """Those of `files` that have one of these names, and lie in a folder above one of `members`."""
    folders: set[PurePosixPath] = set()
    for member in members:
        folders.update(PurePosixPath(member.path).parents[:-1])
    paths = {str(folder / name) for folder, name in itertools.product(folders, names)}
    return [diff for diff in files if diff.path in paths]
