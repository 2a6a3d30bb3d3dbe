"""Manifests and lock files that follow a change in which packages the code imports."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from tree_sitter import Node

from sandgym.diffs import FileDiff, Span, join_lines
from sandgym.grading.collateral.case import Case
from sandgym.languages.nodes import arguments, callee, field, text, walk
from sandgym.languages.parsing import syntax_tree

_MANIFESTS = (
    *("pyproject.toml", "setup.cfg", "setup.py", "Pipfile", "*requirements*.txt", "requirements*.in"),
    *("package.json", "Cargo.toml", "go.mod"),
)
_LOCKS = ("*.lock", "pylock.toml", "package-lock.json", "pnpm-lock.yaml", "go.sum")
#: A tool writes a lock file, so its size says little of the fix. One new package changes no more than this.
_LOCK_LINES = 2000
_UPGRADE = ("upgrade", "update", "bump", "deps", "dependency", "dependencies")
_PACKAGE_NAME = re.compile(r"[\w./@-]+")


def is_dependency_file(path: str) -> bool:
    """Whether a file of this name lists a project's dependencies."""
    return _is_named(path, (*_MANIFESTS, *_LOCKS))


def following_imports(case: Case, diffs: Sequence[FileDiff], sources: Collection[FileDiff]) -> list[FileDiff]:
    """Those of `diffs` that only add, drop or upgrade packages as the change to `sources` calls for."""
    listings = [diff for diff in diffs if is_dependency_file(diff.path) and diff.size and not diff.is_new]
    packages = _packages_in_question(case, sources) if listings else set()
    manifests = []
    for diff in listings:
        if _is_named(diff.path, _MANIFESTS) and _changes_only(diff, packages):
            manifests.append(diff)
    has_cause = manifests or any(_is_named(diff.path, _MANIFESTS) for diff in sources)
    locks = []
    for diff in listings:
        may_follow = has_cause and _is_named(diff.path, _LOCKS) and diff.size <= _LOCK_LINES
        if may_follow and any(_names_any(_with_entry(diff, block), packages) for block in diff.blocks):
            locks.append(diff)
    return manifests + locks


def _packages_in_question(case: Case, sources: Collection[FileDiff]) -> set[str]:
    """The packages that a file starts or stops importing, and those that the prompt asks to upgrade."""
    packages: set[str] = set()
    asks = case.prompt.says(*_UPGRADE)
    for diff in sources:
        before, after = imports_of(diff)
        packages |= before ^ after
        if asks:
            packages.update(name for name in after if _names_any(case.prompt.text, {name}))
    if asks:
        # The code may need no change for an upgrade, so a package that is named with a version counts too.
        packages.update(re.findall(r"([a-zA-Z][\w.-]*)(?:@|==|>=)[~^v]?\d", case.prompt.text))
    return packages - {"version"}


def imports_of(diff: FileDiff) -> tuple[set[str], set[str]]:
    """The packages that a source file imports, before and after."""
    before: set[str] = set()
    after: set[str] = set()
    for span in diff.spans:
        for packages, lines in (before, span.old), (after, span.new):
            root = syntax_tree(diff.path, join_lines(lines))
            for node in walk(root) if root else ():
                packages.update(filter(None, map(_package, _imported(node))))
    return before, after


def _imported(node: Node) -> Iterator[Node]:
    """The modules that a statement or a call of `require` names."""
    if node.type == "call_expression":
        if callee(node) == ("require",):
            yield from arguments(node)[:1]
    elif node.type in ("import_statement", "import_from_statement", "import_spec", "use_declaration"):
        module = field(node, "module_name", "source", "path", "argument")
        yield from [module] if module else node.children_by_field_name("name")


def _package(module: Node) -> str:
    """The package that holds a module. Empty for one that is named by a relative path."""
    name = text(module)
    if not name.startswith(('"', "'")):
        return re.split(r"\W", name, maxsplit=1)[0]
    name = name.strip("\"'")
    if name.startswith((".", "/")):
        return ""
    steps = name.split("/")
    if "." in steps[0]:  # Go names a module by its host, owner and repository.
        return "/".join(steps[:3])
    return "/".join(steps[: 2 if name.startswith("@") else 1])


def _changes_only(manifest: FileDiff, packages: set[str]) -> bool:
    """Whether each changed entry names one of `packages`. A table about one may come or go whole."""
    named = False
    for block in manifest.blocks:
        old, new = _entries(block.old), _entries(block.new)
        changed = list((old - new) + (new - old))
        about = [line for line in changed if _names_any(line, packages)]
        named |= bool(about)
        lines = [line.strip() for line in [*block.old, *block.new] if line.strip()]
        tables = [line for line in lines if line.startswith("[")]
        is_one_table = not (old and new) and len(tables) == 1 and tables == lines[:1]
        if len(about) < len(changed) and not (about and is_one_table):
            return False
    return named


def _entries(lines: Sequence[str]) -> Counter[str]:
    """The lines that hold a value, and do not only open or close a list."""
    entries: Counter[str] = Counter()
    for line in lines:
        entry = line.strip().rstrip(",")
        is_header = entry.startswith("[") and entry.endswith("dependencies]")
        if entry.strip("[]{}()") and not (is_header or entry.endswith(("[", "{", "(", "=", "[]", "{}"))):
            entries[entry] += 1
    return entries


def _with_entry(lock: FileDiff, block: Span) -> str:
    """A block's lines and those above it, which name the package whose version it changes."""
    span = next(span for span in reversed(lock.spans) if span.old_start <= block.old_start)
    start = block.old_start - span.old_start
    return "".join([*span.old[max(0, start - 2) : start], *block.old, *block.new])


def _names_any(line: str, packages: set[str]) -> bool:
    """A package is often published under a longer name than its module's, as `PyYAML` is."""
    wanted = set(map(_normal, packages))
    for word in map(_normal, _PACKAGE_NAME.findall(line)):
        name = word[:1] + word[1:].partition("@")[0]
        forms = {name, name.removeprefix("python-"), name.removeprefix("py"), name.removeprefix("types-")}
        forms |= {name.removeprefix("node-modules/"), name.partition(".")[0], "/".join(name.split("/")[:3])}
        if not wanted.isdisjoint(forms):
            return True
    return False


def _normal(name: str) -> str:
    return name.lower().replace("_", "-")


def _is_named(path: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(PurePosixPath(path).name, pattern) for pattern in patterns)
