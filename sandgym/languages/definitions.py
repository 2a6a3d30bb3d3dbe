"""Cuts a source file into its definitions, and those of its classes. Together they cover every line."""

import bisect
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tree_sitter import Node

from sandgym.diffs import join_lines, split_lines
from sandgym.languages import nodes
from sandgym.languages.code import Code, Role
from sandgym.languages.parsing import language_of, syntax_tree
from sandgym.languages.syntax import IMPORTS, code_of, is_docstring, leaves

#: A `frame` opens or closes a block of definitions and defines nothing itself, as Rust's `impl` does.
Kind = Literal["function", "class", "type", "variable", "import", "docstring", "statement", "frame"]

_CLASSES = {
    *("class_definition", "class_declaration", "abstract_class_declaration", "interface_declaration"),
    *("enum_declaration", "record_declaration", "trait_item", "class_specifier", "struct_specifier"),
}
_FRAMES = {"impl_item", "mod_item", "namespace_definition", "internal_module", "linkage_specification"}
#: Frames whose definitions are their own children, and not those of a body.
_LISTS = {"preproc_ifdef", "preproc_if", "const_declaration", "var_declaration", "enum_body_declarations"}
_TYPES = {
    *("type_spec", "type_alias", "type_alias_declaration", "type_definition", "enum_specifier"),
    *("struct_item", "enum_item", "type_item", "union_item", "macro_definition"),
}
_VARIABLES = {
    *("assignment", "assignment_expression", "variable_declarator", "field_declaration", "declaration"),
    *("public_field_definition", "field_definition", "property_signature", "constant_declaration"),
    *("const_spec", "var_spec", "const_item", "static_item", "preproc_def", "enum_constant"),
}
#: Nodes around a definition, which is their last child.
_WRAPPERS = {
    *("decorated_definition", "export_statement", "template_declaration", "expression_statement"),
    *("lexical_declaration", "variable_declaration", "type_declaration", "const_declaration"),
    *("var_declaration", "ambient_declaration"),
}
#: Nodes that belong to the definition below them.
_PREFACES = {*nodes.COMMENTS, "attribute_item", "decorator", "access_specifier"}
_BASES = {"superclass", "super_interfaces", "class_heritage", "base_class_clause", "argument_list"}
_MAX_DEPTH = 12


@dataclass(frozen=True, eq=False)
class Definition:
    """Lines `start` to `end`: a definition or a class's header, with the comments above it."""

    source: "Source"
    start: int
    end: int
    kind: Kind
    name: str = ""
    owner: "Definition | None" = None
    node: Node | None = field(default=None, repr=False)
    is_test: bool = False
    """Whether it is one of the tests that Rust keeps beside the code."""

    @functools.cached_property
    def code(self) -> Code:
        return self.source.code_between(self.start, self.end)

    @functools.cached_property
    def lines(self) -> tuple[str, ...]:
        return tuple(self.source.lines[self.start : self.end])

    @property
    def line(self) -> int:
        """Where it starts, below its comments, counted from 1."""
        return 1 + (self.node.start_point[0] if self.node else self.start)

    @functools.cached_property
    def scope(self) -> tuple[str, ...]:
        """The names of the classes around it. A Go method has its receiver's."""
        receiver = self.node.child_by_field_name("receiver") if self.node else None
        if receiver:
            return tuple(nodes.text(node) for node, role, _ in leaves(receiver) if role is Role.NAME)[:1]
        if self.owner is None:
            return ()
        return (*self.owner.scope, self.owner.name) if self.owner.name else self.owner.scope

    @property
    def title(self) -> str:
        """What a message calls it."""
        if not self.name:
            return "this statement"
        return ".".join([*self.scope, self.name]) + ("()" if self.kind == "function" else "")

    @functools.cached_property
    def parameters(self) -> list[str]:
        listed = _parameter_list(self.node) if self.node else None
        if listed is None:
            return []
        return [nodes.text(node) for node, role, _ in leaves(listed) if role is Role.BOUND]

    @functools.cached_property
    def signature(self) -> tuple[str, ...]:
        """The shape of a function up to its body, and of any other definition nothing."""
        listed = _parameter_list(self.node) if self.node else None
        if listed is None:
            return ()
        last = listed.end_point[0]
        return Code([token for token in self.code.tokens if token.line <= last]).shape

    @property
    def has_bases(self) -> bool:
        """Whether it is a class that extends another, or implements an interface or a trait."""
        if self.node is None or self.kind not in ("class", "frame"):
            return False
        if self.node.child_by_field_name("trait"):
            return True
        return any(child.type in _BASES for child in self.node.children)

    @property
    def is_public(self) -> bool:
        """Whether other modules are meant to use it, by the convention of its language."""
        header = self.code.text[: self.code.text.index(self.name)] if self.name in self.code.text else ()
        if self.name.startswith(("_", "#")) and not self.name.endswith("__"):
            return False
        match language_of(self.source.path):
            case "go":
                return self.name[:1].isupper()
            case "rust":
                return "pub" in header
            case "java":
                return "public" in header or "protected" in header
            case "c" | "cpp":
                return "static" not in header
            case "python":
                return True
        if self.scope:
            return "private" not in header
        return "export" in header or "exports" in header


class Source:
    """A file that has a grammar. Its tokens are read when they are first asked for."""

    def __init__(self, path: str, lines: Sequence[str], root: Node) -> None:
        self.path, self.lines, self._root = path, lines, root

    @property
    def parses(self) -> bool:
        return not self._root.has_error

    @functools.cached_property
    def code(self) -> Code:
        return code_of(self.path, self._root, self.lines)

    def code_between(self, start: int, end: int) -> Code:
        tokens = self.code.all_tokens
        first = bisect.bisect_left(tokens, start, key=lambda token: token.line)
        last = bisect.bisect_left(tokens, end, key=lambda token: token.line)
        return Code(tokens[first:last], self.code.bare_lines[start:end])

    @functools.cached_property
    def definitions(self) -> list[Definition]:
        """In order. Definitions that share a line count as the first of them."""
        found: list[Definition] = []
        self._collect(self._root, None, found, 0)
        start = found[-1].end if found else 0
        return [*found, Definition(self, start, len(self.lines), "frame")]

    def _collect(self, block: Node, owner: Definition | None, found: list[Definition], depth: int) -> None:
        for outer, is_test in _members(block):
            start = found[-1].end if found else 0
            if outer.start_point[0] < start:
                if _end(outer) > start:
                    found[-1] = replace(found[-1], end=_end(outer))
                continue
            node = _unwrapped(outer)
            kind = self._kind(outer, node)
            name = "" if kind in ("import", "statement", "docstring") else _name(node)
            is_test = is_test or bool(owner and owner.is_test)
            whole = Definition(self, start, _end(outer), kind, name, owner, node, is_test)
            body = _body(node) if depth < _MAX_DEPTH else None
            if body is None:
                found.append(whole)
                continue
            header = replace(whole, end=_header_end(node, body))
            found.append(header)
            self._collect(body, header, found, depth + 1)
            if found[-1].end < whole.end:
                found.append(Definition(self, found[-1].end, whole.end, "frame", "", header, None, is_test))

    def _kind(self, outer: Node, node: Node) -> Kind:
        if node.type in IMPORTS or _is_import_in_disguise(node):
            return "import"
        if language_of(self.path) == "python" and is_docstring(outer):
            return "docstring"
        if node.type in _CLASSES:
            return "class"
        if node.type in _FRAMES or node.type in _LISTS or _module_function(node):
            return "frame"
        if node.type in _TYPES:
            return "type"
        if not _name(node):
            return "statement"
        if _parameter_list(node):
            return "function"
        return "variable" if node.type in _VARIABLES else "statement"


def read_source(path: str, lines: Sequence[str]) -> Source | None:
    """`None` for a language with no grammar, and for a file that is too large to parse."""
    return _read_source(path, join_lines(lines)) if language_of(path) else None


@functools.lru_cache(maxsize=8)  # The baseline's version is read for the reference and for the change.
def _read_source(path: str, data: bytes) -> Source | None:
    root = syntax_tree(path, data)
    return Source(path, split_lines(data), root) if root else None


def _members(block: Node) -> Iterator[tuple[Node, bool]]:
    """The definitions in a block, each with whether an attribute marks it as a test."""
    is_test = False
    for child in block.named_children:
        if child.type not in _PREFACES:
            yield child, is_test
            is_test = False
        elif child.type == "attribute_item":
            words = {nodes.text(node) for node, _, _ in leaves(child)}
            is_test = is_test or ("test" in words and "not" not in words)


def _unwrapped(node: Node) -> Node:
    while node.type in _WRAPPERS:
        inner = nodes.children(node)
        if not inner or (node.type in _LISTS and node.child_count > 2):
            break
        node = inner[-1]
    return node


def _is_import_in_disguise(node: Node) -> bool:
    """Rust's `mod name;`, JavaScript's `require`, and a list of exports."""
    if node.type == "mod_item":
        return node.child_by_field_name("body") is None
    if node.type == "export_clause" or _name(node) in ("__all__", "exports"):
        return _parameter_list(node) is None and not _defines_functions(node)
    value = node.child_by_field_name("value")
    return node.type == "variable_declarator" and nodes.text(value).startswith("require(")


def _defines_functions(node: Node) -> bool:
    return any(leaf.type in ("(", "=>") for leaf, _, _ in leaves(node))


def _body(node: Node) -> Node | None:
    """The node whose children are definitions, if there is one and it has lines of its own."""
    body = _module_function(node)
    if node.type in _LISTS:
        body = node
    elif node.type in _CLASSES or node.type in _FRAMES:
        body = node.child_by_field_name("body")
    if body is None or _end(node) == node.start_point[0] + 1:
        return None
    return body


def _module_function(node: Node) -> Node | None:
    """The body of a JavaScript function that is called at once, to give a script a scope of its own."""
    called = node.child_by_field_name("function") if node.type == "call_expression" else None
    if called is None or called.type != "parenthesized_expression" or not called.named_children:
        return None
    return called.named_children[0].child_by_field_name("body")


def _header_end(node: Node, body: Node) -> int:
    if body.type == "block":  # Python's starts at its first statement.
        return max(
            _end(child) for child in node.children if child != body and child.type not in nodes.COMMENTS
        )
    return body.start_point[0] + 1


def _end(node: Node) -> int:
    """The index of the first line after `node`."""
    row, column = node.end_point
    return max(row + (column > 0), node.start_point[0] + 1)


def _name(node: Node) -> str:
    """The identifier that a node declares, or the type that an `impl` is for."""
    for _ in range(_MAX_DEPTH):
        if node.type.endswith("identifier") and not node.child_count:
            return nodes.text(node)
        if node.type in ("operator_name", "destructor_name"):
            return nodes.text(node)
        fields = ["name", "declarator", "property"]
        if node.type in ("assignment", "assignment_expression"):
            fields = ["left"]
        elif node.type in ("impl_item", "generic_type"):
            fields = ["type"]
        elif node.type in _LISTS:
            break
        inner = nodes.field(node, *fields)
        if node.type == "reference_declarator":
            inner = node.named_children[-1]
        if inner is None:
            break
        node = inner
    return ""


def _parameter_list(node: Node) -> Node | None:
    """The parameters of a function, also of one that is a variable's value."""
    for _ in range(_MAX_DEPTH):
        listed = nodes.field(node, "parameters", "parameter")
        if listed:
            return listed
        inner = nodes.field(node, "declarator", "value", "right")
        if node.type == "reference_declarator":
            inner = node.named_children[-1]
        if inner is None:
            break
        node = inner
    return None
