"""What a fix brings that is new: names to be stated, and code and words to be kept back."""

import ast
import copy
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from sandgym.diffs.files import data_of
from sandgym.grading.runners.results import Overlay
from sandgym.languages.python import names, parse
from sandgym.records import Tree
from sandgym.tasks.generate.checks import called_name
from sandgym.tasks.mine.suites import Function

#: A shorter statement may stand in a test and in the fix by chance.
_SHORTEST_TELLING_CODE = 40
_KINDS_BY_DECORATOR = {
    "property": "property",
    "cached_property": "property",
    "classmethod": "class method",
    "staticmethod": "static method",
}
_WORD = re.compile(rb"\w+")


@dataclass(frozen=True)
class Name:
    """Something that a module or one of its classes defines."""

    path: str
    qualified: str
    kind: str
    parameters: str = ""
    docstring: str = ""
    is_new: bool = True
    """Whether it is new altogether. Otherwise its parameters are."""

    @property
    def signature(self) -> str:
        return self.qualified + self.parameters


class Fix:
    """The changes of `solution` to the files at the `start`."""

    def __init__(self, start: Tree, solution: Overlay) -> None:
        self._start = start
        self._solution = solution

    @cached_property
    def new_words(self) -> set[str]:
        """The words of the fix's files and paths that stand in no Python file at the start."""
        found: set[bytes] = set()
        for path, file in self._solution.items():
            found.update(_WORD.findall(path.encode() + b" " + data_of(file)))
        for path, file in self._start.items():
            if path.endswith(".py"):
                found.difference_update(_WORD.findall(path.encode() + b" " + file.data))
        return {word.decode() for word in found}

    def private_among(self, mentioned: Iterable[str]) -> list[str]:
        """The private names that the fix makes up. Any other name would have done as well."""
        return sorted(word for word in mentioned if _is_private(word) and word in self.new_words)

    def public_among(self, mentioned: Collection[str]) -> list[Name]:
        """The new definitions that are mentioned, and those whose new parameters are."""
        found = []
        for path, old, new in self._modules:
            before = {name.qualified: name for name in _names(path, old.body, "")}
            for name in _names(path, new.body, ""):
                earlier = before.get(name.qualified)
                if _is_stated(name, earlier, mentioned):
                    found.append(replace(name, is_new=earlier is None))
        return list({(name.path, name.qualified): name for name in found}.values())

    def code_quoted_in(self, text: str) -> str | None:
        """A statement that the fix adds and `text` holds, if there is one."""
        for _, old, new in self._modules:
            old_code = None
            for statement in _work_statements(new):
                code = ast.unparse(statement)
                if len(code) >= _SHORTEST_TELLING_CODE and code in text:
                    old_code = old_code or ast.unparse(old)
                    if code not in old_code:
                        return code
        return None

    @cached_property
    def _modules(self) -> list[tuple[str, ast.Module, ast.Module]]:
        modules = []
        for path, file in sorted(self._solution.items()):
            new = parse(data_of(file)) if path.endswith(".py") else None
            if new:
                modules.append((path, parse(data_of(self._start.get(path))) or ast.Module([], []), new))
        return modules


def _is_private(word: str) -> bool:
    return word.startswith("_") and not word.endswith("__") and any(map(str.isalpha, word))


def _is_stated(name: Name, earlier: Name | None, mentioned: Collection[str]) -> bool:
    last = name.qualified.rpartition(".")[2]
    if earlier is None:
        return last in mentioned and not last.startswith("_")
    added = set(_parameter_names(name)) - set(_parameter_names(earlier))
    return last in mentioned and name.kind == earlier.kind and not added.isdisjoint(mentioned)


def _parameter_names(name: Name) -> list[str]:
    return re.findall(r"[(,] ?\**([a-zA-Z]\w*)", name.parameters)


def _names(path: str, body: Iterable[ast.stmt], prefix: str) -> Iterator[Name]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _class_names(path, node, prefix)
        elif isinstance(node, Function):
            yield _function_name(path, node, prefix)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in sorted(names(node, ast.Store)):
                yield Name(path, prefix + target, "attribute" if prefix else _kind_of_value(node.value))
        elif isinstance(node, ast.If | ast.Try):
            yield from _names(path, node.body + node.orelse, prefix)


def _kind_of_value(value: ast.expr | None) -> str:
    if isinstance(value, ast.Dict | ast.List | ast.Set | ast.Tuple):
        return type(value).__name__.lower()
    return "constant" if isinstance(value, ast.Constant) else "name"


def _class_names(path: str, node: ast.ClassDef, prefix: str) -> Iterator[Name]:
    parameters = ""
    for member in node.body:
        if isinstance(member, Function) and member.name in ("__init__", "__new__"):
            parameters = _parameters(member, skip_first=True)
    yield Name(path, prefix + node.name, "class", parameters, ast.get_docstring(node) or "")
    yield from _names(path, node.body, f"{prefix}{node.name}.")


def _function_name(path: str, node: Function, prefix: str) -> Name:
    kind = "method" if prefix else "function"
    for decorator in map(called_name, node.decorator_list):
        kind = "property" if decorator in ("setter", "deleter") else _KINDS_BY_DECORATOR.get(decorator, kind)
    parameters = (
        "" if kind == "property" else _parameters(node, skip_first=kind in ("method", "class method"))
    )
    if isinstance(node, ast.AsyncFunctionDef):
        kind = f"async {kind}"
    return Name(path, prefix + node.name, kind, parameters, ast.get_docstring(node) or "")


def _parameters(function: Function, *, skip_first: bool) -> str:
    """The parameters as a caller sees them: no `self`, no annotations and no private defaults."""
    arguments = copy.deepcopy(function.args)
    for part in ast.walk(arguments):
        if isinstance(part, ast.arg):
            part.annotation = None
    if skip_first:
        del (arguments.posonlyargs or arguments.args)[:1]
    arguments.defaults = list(map(_public_default, arguments.defaults))
    arguments.kw_defaults = [default and _public_default(default) for default in arguments.kw_defaults]
    return f"({ast.unparse(arguments)})"


def _public_default(default: ast.expr) -> ast.expr:
    is_code = isinstance(default, ast.Lambda | ast.Call) or any(map(_is_private, names(default)))
    return ast.Constant(...) if is_code else default


def _work_statements(module: ast.Module) -> Iterator[ast.stmt]:
    """The statements that compute something."""
    for node in ast.walk(module):
        if isinstance(node, ast.Return | ast.Assign | ast.AugAssign) and node.value and names(node.value):
            yield node
