"""Files that follow a change of code: changelogs, documents, examples, stubs, exports and manifests."""

import sys
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from sandgym.diffs import FileDiff, Span, squeezed
from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.dependencies import following_imports, imports_of
from sandgym.grading.collateral.links import is_constructor
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.passages import Passage, passages
from sandgym.grading.collateral.roles import is_scratch, is_test, is_wiped, was_read
from sandgym.grading.collateral.wording import Wording, pieces, words_of
from sandgym.languages.code import Role
from sandgym.languages.plain import is_code

_PROSE = (".md", ".mdx", ".markdown", ".rst", ".txt", ".adoc", ".rdoc", ".pod", ".texi", ".1", ".apt")
_LOG_WORDS = {"changelog", "changelogs", "changes", "changeset", "changesets", "news", "newsfragments"}
_LOG_WORDS |= {"history", "whatsnew", "releasenotes", "releases", "relnotes", "unreleased"}
_LOG_PAIRS = ({"release", "notes"}, {"whats", "new"}, {"change", "log"}, {"upcoming", "changes"})
_DOC_FOLDERS = {"doc", "docs", "documentation", "man", "site", "xdoc"}
_EXAMPLE_FOLDERS = ("example", "examples")
_TOO_COMMON = {"", "__init__", "index", "main", "self"}
_STUBS = (".pyi", ".d.ts", ".d.mts", ".d.cts", ".test-d.ts", ".flow")
_TYPE_TEST_FOLDERS = {"test-d", "typing_tests", "type_tests", "typetests", "type-tests", "typesafety"}
#: Words this long say something of a subject, and a text that shares so many with the prompt is about it.
_LONG_WORD = 6
_SHARED_WORDS = 3
#: Shorter words stand in any text.
_TELLING_WORD = 4
#: An editor that saves a page may trim this many other lines, or its author sort them into place.
_TIDIED_LINES = 6


def is_companion_sort(path: str) -> bool:
    """Whether a file is of a sort that describes code, and holds none that runs."""
    return _is_changelog(path) or _is_document(path) or _is_stub(path)


def companions(case: Case, diffs: Sequence[FileDiff], fix: Collection[Part]) -> list[FileDiff]:
    """Those of `diffs` that speak of the parts in `fix`, as far as they are in proportion to it."""
    candidates = [diff for diff in diffs if _is_plain(diff) and case.in_scope(diff.path)]
    if not (fix and candidates):
        return []
    sources = list({part.diff.path: part.diff for part in fix}.values())
    subjects = _Subjects(case, fix, sources)
    speaking = [diff for diff in candidates if _speaks(case, diff, subjects)]
    # The reference sets the proportion where there is one, so that padding the fix buys no room.
    size = case.reference.size if case.reference else sum(part.size for part in fix)
    room = case.config.size_factor * size + case.config.size_slack
    kept = following_imports(case, candidates, sources)
    for diff in sorted(speaking, key=lambda diff: diff.size):
        room -= diff.size
        if room >= 0:
            kept.append(diff)
    return kept


def _is_plain(diff: FileDiff) -> bool:
    """Whether text is written to a file that is meant to stay."""
    if diff.renamed_from or diff.opaque or is_scratch(diff.path) or is_wiped(diff):
        return False
    return diff.old_mode in (None, diff.new_mode) and was_read(diff)


class _Subjects:
    """The names by which other text would speak of the changed code."""

    def __init__(self, case: Case, fix: Collection[Part], sources: Sequence[FileDiff]) -> None:
        self.features = {part.name for part in fix if part.is_added and part.after and part.after.is_public}
        self.definitions: set[str] = set()
        """The changed functions and classes."""
        self.dropped = _dropped(sources)
        """The packages that the code no longer imports."""
        self.names = set(self.dropped)
        """All of these, with their modules, parameters and new values."""
        self.vocabulary: set[str] = set()
        """The words that the reference writes, in its names, strings and comments."""
        for model in case.reference.diffs.values() if case.reference else ():
            if not is_test(model.path):
                self.vocabulary |= _telling_words(model.added_text)
        described = []
        for diff in sources:
            # Where the reference rewords a docstring, the manual may say the same.
            described += [part for part in case.reference_parts(diff.path) if part.same_code]
        for part in [*fix, *described]:
            if part.definition:
                self.definitions.update([part.name, *part.definition.scope])
            else:
                self.definitions.update(part.defined_names)
        for part in fix:
            self.names |= _details(part)
        self.definitions -= _TOO_COMMON
        self.names = (self.names - _TOO_COMMON) | self.definitions


def _details(part: Part) -> set[str]:
    module = PurePosixPath(part.diff.path).stem
    names = {module, module.removeprefix("_")} if module not in _TOO_COMMON else set()
    if part.after and part.before:
        names.update(set(part.after.parameters) ^ set(part.before.parameters))
    elif part.after and is_constructor(part.after):
        names.update(part.after.parameters)
    for string in part.new.having(Role.STRING) ^ part.old.having(Role.STRING):
        if string.strip('"').isidentifier() and len(string) > _LONG_WORD:
            names.add(string.strip('"'))  # A value of a setting, or an export.
    for name in part.gained | part.lost:
        if " " not in name and (len(pieces(name)) > 1 or name.startswith("--")):
            names.add(name)
    return names


def _dropped(sources: Sequence[FileDiff]) -> set[str]:
    dropped = set()
    for diff in sources:
        before, after = imports_of(diff)
        dropped |= before - after - sys.stdlib_module_names
    return dropped


def _speaks(case: Case, diff: FileDiff, subjects: _Subjects) -> bool:
    path = PurePosixPath(diff.path)
    if _is_changelog(diff.path):
        if diff.is_new:
            return _is_fragment(case, path)
        if squeezed(diff.removed.elements()).total() <= squeezed(diff.added.elements()).total():
            return bool(diff.size)  # An entry is written for users, and need name no code.
        return all(_holds_any(_text_of(block), subjects.names) for block in diff.blocks if _text_of(block))
    if _is_stub(diff.path):
        return _declares(case, diff, subjects.names)
    if _is_document(diff.path):
        return _describes(case, diff, subjects)
    if diff.is_new:
        return False
    fixed = case.reference.diffs if case.reference else {}
    if _is_among_examples(diff.path) and not any(map(_is_among_examples, fixed)):
        return _follows_in_example(diff, subjects)
    return _only_exports(case, diff, subjects.names)


def _describes(case: Case, page: FileDiff, subjects: _Subjects) -> bool:
    """Whether each passage names the changed code, or rewrites a part of that code's own section."""
    if page.is_new:
        is_in_manual = not _DOC_FOLDERS.isdisjoint(page.path.split("/"))
        return is_in_manual and not subjects.features.isdisjoint(words_of(page.added_text))
    tidied = speaking = 0
    for passage in passages(page):
        # The section counts by its old text, so that no addition can make another change free.
        section = Wording(passage.section)
        is_in_its_section = any(
            map(section.quotes, [*subjects.definitions, *map(str.lower, subjects.definitions)])
        )
        is_about_it = _is_about(passage.text, subjects.names, case.prompt)
        if is_in_its_section or is_about_it or _is_in_the_fixs_words(passage, subjects):
            speaking += 1
        elif passage.tidied_lines:
            tidied += passage.tidied_lines
        else:
            return False
    return speaking > 0 and tidied <= _TIDIED_LINES


def _is_in_the_fixs_words(passage: Passage, subjects: _Subjects) -> bool:
    """Whether most of the words that a passage gains are the reference's. A manual need name no code."""
    gained = _telling_words(passage.new) - _telling_words(passage.old)
    return len(gained & subjects.vocabulary) > len(gained) / 2


def _telling_words(text: str) -> set[str]:
    words: set[str] = set()
    for name in words_of(text):
        words.update(word for word in pieces(name) if len(word) >= _TELLING_WORD)
    return words


def _follows_in_example(example: FileDiff, subjects: _Subjects) -> bool:
    """Whether an example changes only where it already used the changed code."""
    blocks = list(filter(_text_of, example.blocks))
    used = subjects.definitions | subjects.dropped
    return bool(blocks) and all(_holds_any("".join(block.old), used) for block in blocks)


def _is_among_examples(path: str) -> bool:
    return path.partition("/")[0] in _EXAMPLE_FOLDERS


def _text_of(block: Span) -> str:
    return "".join([*block.old, *block.new]).strip()


def _declares(case: Case, stub: FileDiff, subjects: set[str]) -> bool:
    """Whether a new stub holds some of the changed code, or an old one changes only that and its types."""
    parts = [part for part in case.parts(stub) if not _only_blank_lines(part)]
    related = [part for part in parts if _names(part) & subjects]
    types: set[str] = set()
    for part in related:
        types.update(part.old.names, part.new.names)
    for part in parts:
        is_its_type = part.name in types and (part.is_added or part.is_removed)
        if not (stub.is_new or part in related or is_its_type or part.kind in ("import", "frame")):
            return False
    return bool(related)


def _only_blank_lines(part: Part) -> bool:
    return "".join(part.span.old).strip() == "".join(part.span.new).strip()


def _names(part: Part) -> set[str]:
    scope = part.definition.scope if part.definition else ()
    return {part.name, *scope, *part.old.names, *part.new.names}


def _only_exports(case: Case, diff: FileDiff, subjects: set[str]) -> bool:
    """Whether a source file only starts or stops handing on names of the changed code."""
    if PurePosixPath(diff.path).stem not in ("__init__", "index", "mod", "lib", "main", "api", "prelude"):
        return False
    names: set[str] = set()
    for part in case.parts(diff):
        is_import = all(token.within == "import" or token.role is Role.OTHER for token in part.new.tokens)
        if not (part.kind == "import" or is_import or part.same_code):
            return False
        names |= part.gained | part.lost
    return not names.isdisjoint(subjects - {PurePosixPath(diff.path).stem})


def _is_about(passage: str, subjects: set[str], prompt: Wording) -> bool:
    shared = {word.lower() for word in Wording(passage).words if len(word) >= _LONG_WORD} & prompt.stems
    return len(shared) >= _SHARED_WORDS or _holds_any(passage, subjects)


def _holds_any(text: str, names: set[str]) -> bool:
    return not set(map(str.lower, names)).isdisjoint(map(str.lower, Wording(text).words))


def _is_changelog(path: str) -> bool:
    file = PurePosixPath(path)
    if file.suffix not in (*_PROSE, "", ".xml", ".yaml", ".yml") and not _is_log_name(file.parent.name):
        return False
    if is_code(path) and file.suffix not in (".yaml", ".yml"):
        return False
    return _is_log_name(file.stem) or any(map(_is_log_name, file.parts[:-1]))


def _is_log_name(name: str) -> bool:
    words = {word for word in pieces(name) if not word.isdigit()} - {"d"}
    return (len(words) == 1 and words <= _LOG_WORDS) or words in _LOG_PAIRS


def _is_fragment(case: Case, path: PurePosixPath) -> bool:
    """Whether a new file joins a folder of news that the project already keeps."""
    for folder in path.parents:
        if _is_log_name(folder.name):
            return not case.paths or any(other.startswith(f"{folder}/") for other in case.paths)
    return False


def _is_document(path: str) -> bool:
    file = PurePosixPath(path)
    if file.suffix == ".txt" or file.suffix in (".html", ".xml"):
        return not _DOC_FOLDERS.isdisjoint(file.parts) or file.stem.upper() == "README"
    return file.suffix in _PROSE or file.name.upper() == "README"


def _is_stub(path: str) -> bool:
    folders = set(path.split("/")[:-1])
    is_type_test = bool(folders & _TYPE_TEST_FOLDERS) or ("typing" in folders and "tests" in folders)
    return path.endswith(_STUBS) or is_type_test
