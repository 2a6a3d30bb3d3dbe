"""Imports and local variables that nothing reads. Both need the whole file."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.names import Import, imports
from sandgym.grading.collateral.leftovers.source import COMMENTS, Leftover, Source
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.languages.nodes import field, unwrapped

KIND = "dead_code"

_WORD = re.compile(r"\w+")
_FORMAT_ARGUMENT = re.compile(r"(?<=\{)\w+|\b[a-z_]\w*(?=\$)")
_TARGETS = ("left", "name", "pattern", "declarator")
_EXPORTING_PATHS = "*/__init__.py *compat* *.pyi *.d.ts */conftest.py */api.py */prelude.rs"
_IMPORTS = "import_statement import_from_statement import_declaration use_declaration"
#: A Rust trait is used through its methods, so only these names, which are no traits, can be judged.
_RUST_TYPES = "[a-z]* *Map *Set VecDeque BinaryHeap Rc Arc *Cell Mutex RwLock Cow Path* File Duration Instant"


def unused_names(source: Source) -> Iterator[Leftover]:
    """The imports and local variables that are never used."""
    if not source.whole:
        return
    if source.language != "go" and not matches("/" + source.path, _EXPORTING_PATHS):
        yield from _unused_imports(source)
    yield from _unused_variables(source)


def _unused_imports(source: Source) -> Iterator[Leftover]:
    is_used: dict[str, bool] = {}
    unused = []
    for item in imports(source):
        if item.name not in is_used:
            mentions = source.mentions(item.name)
            is_used[item.name] = any(source.enclosing(node, _IMPORTS) is None for node in mentions)
        if item.name.isidentifier() and not is_used[item.name] and not _has_other_purpose(source, item):
            unused.append(item)
    quoted = _names_in_text(source) if unused else set()
    for item in unused:
        if item.name not in quoted:
            habit = "re-exports" if source.language == "python" and item.target.startswith(".") else None
            yield Leftover(KIND, "this import is never used", source.lines(item.node), item.name, habit)


def _has_other_purpose(source: Source, item: Import) -> bool:
    """Whether an import exports a name, tests for a package, or works without being named."""
    if source.language == "rust":
        declaration = source.enclosing(item.node, "use_declaration")
        return source.text(declaration).startswith("pub") or not matches(item.name, _RUST_TYPES)
    if source.language == "python":
        exported = source.field(item.node, "alias") == source.field(item.node, "name") != ""
        return exported or source.enclosing(item.node, "try_statement") is not None
    return item.name in ("React", "h", "jsx")


def _names_in_text(source: Source) -> set[str]:
    """Names that strings and comments use: in annotations, in `__all__`, and as links in documentation."""
    names = set()
    if source.language == "python":
        for node in source.nodes("string"):
            if source.parent(node).type != "expression_statement":
                names.update(_WORD.findall(source.full_text(node)))
    for node in source.nodes(COMMENTS):
        if source.text(node).startswith(("/**", "///", "//!", "# type:")):
            names.update(_WORD.findall(source.full_text(node)))
    return names


def _unused_variables(source: Source) -> Iterator[Leftover]:
    hidden = _hidden_reads(source)
    is_read: dict[tuple[str, int], bool] = {}
    for declaration in source.nodes(source.syntax.variables):
        target = field(declaration, *_TARGETS)
        if target is None or target.type != "identifier":
            continue
        name, scope = source.text(target), _scope(source, declaration)
        if scope is None or scope.has_error or name in hidden:
            continue
        if (name, scope.id) not in is_read:
            is_read[name, scope.id] = any(_reads(source, node) for node in source.mentions(name, scope))
        if not is_read[name, scope.id] and not _is_held(source, name, declaration, scope):
            yield Leftover(KIND, "this variable is never read", source.lines(declaration), name)


def _hidden_reads(source: Source) -> set[str]:
    """Names that C's macros and Rust's format strings read."""
    names = set()
    for node in source.nodes("preproc_arg"):
        names.update(_WORD.findall(source.full_text(node)))
    if source.language == "rust":
        for node in source.nodes("string_literal raw_string_literal"):
            names.update(_FORMAT_ARGUMENT.findall(source.full_text(node)))
    return names


def _scope(source: Source, declaration: Node) -> Node | None:
    """The function that a variable is local to. A `require` is local to its file."""
    functions = source.syntax.functions
    scope = source.enclosing(declaration, f"{functions} class_definition class_body")
    if scope is None and source.field(declaration, "value").startswith("require("):
        return None if source.enclosing(declaration, "export_statement") else source.root
    if scope is None or scope.type not in functions.split():
        return None
    # A C++ class with a macro before its name parses as a function, but has no parameters.
    return scope if source.language != "cpp" or "(" in source.field(scope, "declarator") else None


def _reads(source: Source, mention: Node) -> bool:
    """Whether a mention of a variable does more than set or delete it."""
    parent = source.parent(mention)
    if parent.type not in f"{source.syntax.variables} {source.syntax.assignments}".split():
        return parent.type != "delete_statement"
    if field(parent, *_TARGETS) != mention:
        return True
    # In `a = b = 1` or `f(b += 1)`, the assignment's value is used.
    return bool(field(parent, "left")) and source.parent(parent).type not in ("expression_statement", "block")


def _is_held(source: Source, name: str, declaration: Node, scope: Node) -> bool:
    """Whether a variable does its work without being named again."""
    value = field(declaration, "right", "value")
    if value is None and source.language == "cpp":
        return not source.has("primitive_type", declaration)
    if value is None:
        return source.language == "python"
    made_by_call = source.has(f"{source.syntax.calls} argument_list initializer_list", value)
    if source.language == "python":
        if name.startswith("__") or any(source.mentions("locals", scope)):
            return True
        return name.startswith("_") and (name == "_" or made_by_call or unwrapped(value).type == "attribute")
    if source.language == "cpp":
        return made_by_call  # An object may be kept for its destructor.
    return name.startswith(("unused", "ignored", "_")) and made_by_call
