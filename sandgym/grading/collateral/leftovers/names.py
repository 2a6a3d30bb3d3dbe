"""What a file imports, and which function a call really calls."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.source import Source, squeeze
from sandgym.languages.nodes import children, field, unwrapped

_MAX_NAME = 200
_MAX_ALIAS_CHAIN = 4
_INLINE_IMPORT = re.compile(
    r"""(?:__import__|require|importlib\.import_module)\(["'](?:node:)?([\w.]+)["']\)"""
)
_INDIRECT_MEMBER = re.compile(r"""getattr\(([\w.]+),["'](\w+)["']\)|([\w.]+)\[["'](\w+)["']\]""")
_GLOBAL_PREFIXES = ("builtins.", "__builtins__.", "globalThis.", "global.", "window.", "std.", "java.lang.")
_SIMPLE_VALUES = (
    "identifier",
    "attribute",
    "member_expression",
    "selector_expression",
    "field_access",
    "qualified_identifier",
)


class Import(NamedTuple):
    """A name that an import binds, and the dotted name that it stands for."""

    name: str
    target: str
    node: Node


class Call(NamedTuple):
    """A call, with the dotted name of its function after aliases are undone."""

    node: Node
    name: str
    arguments: list[Node]


class Names:
    """A source's calls, and the names that its aliases stand for."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._aliases = _aliases(source)
        self.calls = {call.node.id: call for call in _calls(source, self._aliases)}

    def resolve(self, node: Node | None) -> str:
        """The dotted name that an expression stands for."""
        return _resolved(self._source.text(node), self._aliases)


def imports(source: Source) -> Iterator[Import]:
    """Every name that the file imports."""
    if source.language == "python":
        yield from _python_imports(source)
        return
    for node in source.nodes("import_specifier"):
        module = source.field(source.enclosing(node, "import_statement") or node, "source").strip("\"'")
        yield Import(source.field(node, "alias", "name"), f"{module}.{source.field(node, 'name')}", node)
    for clause in source.nodes("import_clause namespace_import"):
        for node in children(clause):
            if node.type == "identifier":
                yield Import(source.text(node), source.text(node), node)
    for node in source.nodes("import_spec"):
        package = source.field(node, "path").strip('"').rpartition("/")[2]
        yield Import(source.field(node, "name") or package, package, node)
    if source.language == "java":
        for node in source.nodes("import_declaration"):
            target = source.text(children(node)[-1]) if children(node) else ""
            yield Import(target.rpartition(".")[2], target, node)
    for declaration in source.nodes("use_declaration"):
        for node in _used_paths(source, declaration):
            target = _dotted(
                source.field(node, "path") if node.type == "use_as_clause" else source.text(node)
            )
            yield Import(source.field(node, "alias") or target.rpartition(".")[2], target, node)


def _python_imports(source: Source) -> Iterator[Import]:
    for statement in source.nodes("import_statement import_from_statement"):
        module = source.field(statement, "module_name")
        for node in statement.children_by_field_name("name"):
            name = source.field(node, "name") or source.text(node)
            alias = source.field(node, "alias")
            if module:
                yield Import(alias or name, f"{module}.{name}", node)
            elif alias:
                yield Import(alias, name, node)
            else:
                package = name.partition(".")[0]
                yield Import(package, package, node)


def _used_paths(source: Source, declaration: Node) -> Iterator[Node]:
    """The leaves of a Rust `use` tree."""
    for group in [declaration, *source.nodes("use_list", declaration)]:
        for node in children(group):
            if node.type in ("identifier", "scoped_identifier", "use_as_clause"):
                yield node


def _calls(source: Source, aliases: dict[str, str]) -> list[Call]:
    """Every call in the source. Writing to a C++ stream counts as calling the stream."""
    found = []
    for node in source.nodes(source.syntax.calls):
        arguments = field(node, "arguments") or next(source.nodes("token_tree", node), None)
        found.append(Call(node, _resolved(_callee(source, node), aliases), children(arguments)))
    if source.language == "cpp":
        for statement in source.nodes("expression_statement"):
            stream, operands = unwrapped(statement), []
            while source.field(stream, "operator") == "<<":
                operands.append(stream.named_children[-1])
                stream = stream.named_children[0]
            if operands:
                found.append(Call(statement, _resolved(source.text(stream), aliases), operands[::-1]))
    return found


def _callee(source: Source, call: Node) -> str:
    function = field(call, "function", "macro", "constructor", "type")
    if function is not None:
        return source.text(unwrapped(function))
    return f"{source.field(call, 'object')}.{source.field(call, 'name')}".removeprefix(".")


def _aliases(source: Source) -> dict[str, str]:
    """Names that stand for a longer name, through an import or a plain assignment."""
    aliases = {item.name: item.target for item in imports(source)}
    for node in source.nodes(f"{source.syntax.assignments} variable_declarator var_spec init_declarator"):
        target, value = field(node, "left", "name", "declarator"), field(node, "right", "value")
        if target is None or value is None or unwrapped(value).type not in _SIMPLE_VALUES:
            continue
        name = _dotted(source.text(value))
        if target.type == "object_pattern":
            for member in children(target):
                key = source.field(member, "key") or source.text(member)
                aliases.setdefault(source.field(member, "value") or key, f"{name}.{key}")
        else:
            aliases.setdefault(source.text(target).lstrip("&* "), name)
    return aliases


def _dotted(name: str) -> str:
    return squeeze(name[-_MAX_NAME:]).replace("::", ".").replace("->", ".").replace("?.", ".").lstrip(".")


def _resolved(name: str, aliases: dict[str, str]) -> str:
    name = _dotted(name)
    if "'" in name or '"' in name:
        name = _INDIRECT_MEMBER.sub(r"\1\3.\2\4", _INLINE_IMPORT.sub(r"\1", name))
    seen = set()
    for _ in range(_MAX_ALIAS_CHAIN):
        head, dot, rest = name.partition(".")
        if head in seen or head not in aliases:
            break
        seen.add(head)
        name = aliases[head] + dot + rest
    for prefix in _GLOBAL_PREFIXES:
        name = name.removeprefix(prefix)
    return name
