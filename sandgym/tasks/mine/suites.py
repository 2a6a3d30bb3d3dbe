"""Finds a test's function by its id, and the definitions around it that it depends on."""

import ast
import copy
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeGuard

from sandgym.grading.collateral.roles import is_test
from sandgym.languages.python import names, parse
from sandgym.records import Tree
from sandgym.tasks.generate.checks import called_name

Function = ast.FunctionDef | ast.AsyncFunctionDef

_DEFINES_TESTS = re.compile(rb"^\s*(async\s+)?def test|^class \w*Test|^class \w+\(.*Test", re.MULTILINE)
#: What a runner uses though no test names it.
_IMPLICIT = {"setUp", "setUpClass", "setup", "setup_method", "setup_class", "setup_module", "setup_function"}


class Table(NamedTuple):
    """A `parametrize` mark: the names of its parameters, and its rows."""

    names: list[str]
    rows: ast.expr
    mark: ast.expr


@dataclass(frozen=True, eq=False)
class SuiteEntry:
    """A statement at the top of a test file, or of a class of tests.

    Each imported name has its own, and so has the head of a class of tests.
    """

    path: str
    owner: ast.ClassDef | None
    node: ast.stmt

    @cached_property
    def names(self) -> set[str]:
        """The names that it gives a value, or whose value it changes."""
        node = self.node
        if isinstance(node, Function | ast.ClassDef):
            return {node.name}
        if isinstance(node, ast.Import | ast.ImportFrom):
            return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
        changed = names(node, ast.Store)
        for part in ast.walk(node):
            if isinstance(part, ast.alias):
                changed.add(part.asname or part.name.partition(".")[0])
            elif isinstance(part, Function | ast.ClassDef):
                changed.add(part.name)
        if isinstance(node, ast.Assign):
            return changed.union(*map(names, node.targets))
        return changed or names(node)

    @cached_property
    def text(self) -> str:
        """Its code, whatever the layout and the comments."""
        return ast.unparse(self.node)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def is_implicit(self) -> bool:
        """Whether it acts on tests that do not name it."""
        if isinstance(self.node, Function):
            return is_set_up(self.node) or "autouse" in words(*self.node.decorator_list)
        return "pytestmark" in self.names

    @property
    def owner_name(self) -> str:
        return self.owner.name if self.owner else ""


class Suite:
    """The test files among `files`, parsed as they are needed."""

    def __init__(self, files: Tree) -> None:
        self.files = files
        self._definitions: dict[str, list[SuiteEntry]] = {}

    def definitions(self, path: str) -> list[SuiteEntry]:
        """All that a file defines, tests included, in order."""
        if path not in self._definitions:
            module = parse(self.files[path].data) if path in self.files and path.endswith(".py") else None
            self._definitions[path] = list(_definitions(path, None, module.body if module else []))
        return self._definitions[path]

    def namesakes(self, other: SuiteEntry) -> list[SuiteEntry]:
        """This suite's definitions of the same names, in the same file and class."""
        same_file = self.definitions(other.path)
        return [one for one in same_file if one.owner_name == other.owner_name and one.names == other.names]

    def has(self, other: SuiteEntry) -> bool:
        """Whether this suite holds the same code in the same place."""
        return any(one.text == other.text for one in self.namesakes(other))

    def test(self, test_id: str) -> SuiteEntry | None:
        """The function behind an id, which its class may inherit from another file."""
        path, *classes = test_id.partition("[")[0].split("::")
        if not classes:
            return None
        name = classes.pop()
        for owner in self.lineage(path, classes[-1]) if classes else [""]:
            for file in self._with_neighbours(path, f"class {owner}" if owner else f"def {name}"):
                for definition in reversed(self.definitions(file)):
                    is_named = definition.owner_name == owner and definition.names == {name}
                    if is_named and isinstance(definition.node, Function):
                        return definition
        return None

    def lineage(self, path: str, name: str) -> Iterator[str]:
        """The name of a class, and then those of its bases."""
        lineage = [name]
        for current in lineage:
            yield current
            found = self.find_class(path, current)
            if found:
                lineage += [base for base in map(called_name, found.bases) if base not in lineage]

    def find_class(self, path: str, name: str) -> ast.ClassDef | None:
        """The class of this name that the file at `path` most likely means."""
        for file in self._with_neighbours(path, f"class {name}"):
            for definition in self.definitions(file):
                if isinstance(definition.node, ast.ClassDef) and definition.node.name == name:
                    return definition.node
        return None

    def _with_neighbours(self, path: str, text: str) -> Iterator[str]:
        """`path`, and then the other test files that hold `text`."""
        yield path
        for other, file in self.files.items():
            if other != path and other.endswith(".py") and text.encode() in file.data and is_test(other):
                yield other


def test_modules(files: Tree) -> list[str]:
    """The Python files that hold tests."""
    modules = []
    for path, file in sorted(files.items()):
        name = posixpath.basename(path)
        if name.endswith(".py") and is_test(name) and _DEFINES_TESTS.search(file.data):
            modules.append(path)
    return modules


def is_test_function(node: ast.AST) -> TypeGuard[Function]:
    if not isinstance(node, Function) or not node.name.startswith("test"):
        return False
    return "fixture" not in map(called_name, node.decorator_list)


def is_set_up(node: ast.AST) -> TypeGuard[Function]:
    """Whether it is a function that the runner calls before tests, by its name."""
    return isinstance(node, Function) and node.name in _IMPLICIT


def tables_of(test: Function) -> list[Table]:
    """The test's `parametrize` marks that give its arguments directly."""
    tables = []
    for mark in test.decorator_list:
        if not isinstance(mark, ast.Call) or called_name(mark) != "parametrize" or len(mark.args) != 2:
            continue
        if "indirect" not in words(mark) and not names(mark.args[0]):
            tables.append(Table(re.findall(r"\w+", ast.unparse(mark.args[0])), mark.args[1], mark))
    return tables


def words(*nodes: ast.AST) -> set[str]:
    """Every name in the code: of variables, attributes, parameters and imports, and the words of strings."""
    found: set[str] = set()
    for node in nodes:
        for part in ast.walk(node):
            match part:
                case ast.Name(word) | ast.Attribute(_, word) | ast.arg(word) | ast.keyword(str(word)):
                    found.add(word)
                case ast.Constant(str(text)) | ast.alias(text) | ast.ImportFrom(str(text)):
                    found.update(re.findall(r"\w+", text))
    return found


def _definitions(path: str, owner: ast.ClassDef | None, body: Iterable[ast.stmt]) -> Iterator[SuiteEntry]:
    for statement in body:
        if isinstance(statement, ast.ClassDef) and any(map(is_test_function, statement.body)):
            header = copy.copy(statement)
            header.body = [ast.Expr(ast.Constant(...))]
            yield SuiteEntry(path, owner, header)
            yield from _definitions(path, statement, statement.body)
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                single = ast.ImportFrom(statement.module, [alias], statement.level)
                yield SuiteEntry(path, owner, ast.copy_location(single, statement))
        elif not _is_inert(statement):
            yield SuiteEntry(path, owner, statement)


def _is_inert(statement: ast.stmt) -> bool:
    """A docstring, or what runs only when the file is a script."""
    if isinstance(statement, ast.If):
        return "__main__" in words(statement.test)
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
