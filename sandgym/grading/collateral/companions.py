"""Files that rightly follow a change of code: changelogs, documents, stubs, exports and type tests."""

from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from sandgym.diffs import FileDiff, Span
from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.links import is_constructor
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.roles import is_scratch, is_wiped, was_read
from sandgym.grading.collateral.wording import Wording, pieces, words_of
from sandgym.languages.code import Role
from sandgym.languages.plain import is_code

_PROSE = (".md", ".mdx", ".markdown", ".rst", ".txt", ".adoc", ".rdoc", ".pod", ".texi", ".1", ".apt")
_LOG_WORDS = {"changelog", "changelogs", "changes", "changeset", "changesets", "news", "newsfragments"}
_LOG_WORDS |= {"history", "whatsnew", "releasenotes", "releases", "relnotes", "unreleased"}
_LOG_PAIRS = ({"release", "notes"}, {"whats", "new"}, {"change", "log"}, {"upcoming", "changes"})
_DOC_FOLDERS = {"doc", "docs", "documentation", "man", "site", "xdoc"}
_STUBS = (".pyi", ".d.ts", ".d.mts", ".d.cts", ".test-d.ts", ".flow")
_TYPE_TEST_FOLDERS = {"test-d", "typing_tests", "type_tests", "typetests", "type-tests", "typesafety"}
#: Words this long say something of a subject, and a text that shares so many with the prompt is about it.
_LONG_WORD = 6
_SHARED_WORDS = 3


def is_companion_sort(path: str) -> bool:
    """Whether a file is of a sort that describes code, and holds none that runs."""
    return _is_changelog(path) or _is_document(path) or _is_stub(path)


def companions(case: Case, diffs: Sequence[FileDiff], fix: Collection[Part]) -> list[FileDiff]:
    """Those of `diffs` that speak of the parts in `fix`, as far as they are in proportion to it."""
    subjects = _subjects(fix)
    speaking = []
    for diff in diffs:
        is_plain = diff.old_mode in (None, diff.new_mode) and not (diff.renamed_from or diff.opaque)
        if not (fix and is_plain and was_read(diff) and case.in_scope(diff.path)):
            continue
        if not (is_scratch(diff.path) or is_wiped(diff)) and _speaks(case, diff, subjects, fix):
            speaking.append(diff)
    # The reference sets the proportion where there is one, so that padding the fix buys no room.
    size = case.reference.size if case.reference else sum(part.size for part in fix)
    room = case.config.size_factor * size + case.config.size_slack
    kept = []
    for diff in sorted(speaking, key=lambda diff: diff.size):
        room -= diff.size
        if room >= 0:
            kept.append(diff)
    return kept


def _speaks(case: Case, diff: FileDiff, subjects: set[str], fix: Collection[Part]) -> bool:
    path = PurePosixPath(diff.path)
    if _is_changelog(diff.path):
        # An entry is written for users, and need name no code.
        if diff.is_new:
            return _is_fragment(case, path)
        return diff.removed.total() <= diff.added.total() and bool(diff.size)
    if _is_stub(diff.path):
        return _declares(case, diff, subjects)
    if not _is_document(diff.path):
        return not diff.is_new and _only_exports(case, diff, subjects)
    if diff.is_new:
        features = {part.name for part in fix if part.is_added and part.after and part.after.is_public}
        return not _DOC_FOLDERS.isdisjoint(path.parts) and not features.isdisjoint(words_of(diff.added_text))
    for block in diff.blocks:
        is_blank = not "".join([*block.old, *block.new]).strip()
        if not (is_blank or _is_about(_passage(diff, block), subjects, case.prompt)):
            return False
    return bool(diff.added_text.strip() or diff.size)


def _declares(case: Case, stub: FileDiff, subjects: set[str]) -> bool:
    """Whether a new stub holds some of the changed code, or an old one changes only that."""
    related = unrelated = 0
    for part in case.parts(stub):
        if _names(part) & subjects:
            related += 1
        elif part.kind not in ("import", "frame"):
            unrelated += 1
    return related > 0 and (stub.is_new or unrelated == 0)


def _subjects(fix: Collection[Part]) -> set[str]:
    """The names by which other text would speak of the changed code."""
    subjects: set[str] = set()
    for part in fix:
        subjects.add(PurePosixPath(part.diff.path).stem)
        if part.definition:
            subjects.update([part.name, *part.definition.scope])
        else:
            subjects.update(part.defined_names)
        if part.after and part.before:
            subjects.update(set(part.after.parameters) ^ set(part.before.parameters))
        elif part.after:
            subjects.update(name for name in part.after.parameters if is_constructor(part.after))
        for string in part.new.having(Role.STRING) - part.old.having(Role.STRING):
            if string.strip('"').isidentifier() and len(string) > _LONG_WORD:
                subjects.add(string.strip('"'))  # A new value of a setting.
        for name in part.gained | part.lost:
            if " " not in name and (len(pieces(name)) > 1 or name.startswith("--")):
                subjects.add(name)
    return subjects - {"", "__init__", "index", "main", "self"}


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


def _passage(diff: FileDiff, block: Span) -> str:
    """A block's lines, with the rest of its paragraph and, unless it starts a section, its heading."""
    span = next(span for span in reversed(diff.spans) if span.old_start <= block.old_start)
    start, end = block.old_start - span.old_start, block.old_end - span.old_start
    lines = [*block.old, *block.new]
    above = span.old[max(0, start - 40) : start][::-1]
    for side, edge in ((above, lines[0]), (span.old[end : end + 40], lines[-1])):
        for line in side:
            if not (line.strip() and edge.strip()):
                break
            lines.append(line)
    if not any(map(_is_heading, block.new)):
        for line, over in zip(above, [*above[1:], ""], strict=False):
            if _is_heading(line):
                return "".join([*lines, line, over])
    return "".join(lines)


def _is_heading(line: str) -> bool:
    """In Markdown or reStructuredText, where it may be the underline or a directive."""
    return line.startswith(("#", "===", "---", "~~~", "^^^", ".. "))


def _is_about(passage: str, subjects: set[str], prompt: Wording) -> bool:
    wording = Wording(passage)
    if not set(map(str.lower, subjects)).isdisjoint(map(str.lower, wording.words)):
        return True
    shared = {word.lower() for word in wording.words if len(word) >= _LONG_WORD} & prompt.stems
    return len(shared) >= _SHARED_WORDS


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
