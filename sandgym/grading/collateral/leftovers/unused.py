"""Imports and local variables that nothing reads. Both need the whole file."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.branches import IFS, TERNARIES, as_branch, negated, operands
from sandgym.grading.collateral.leftovers.names import Import, imports
from sandgym.grading.collateral.leftovers.source import COMMENTS, Leftover, Source, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.languages.nodes import callee, field, unwrapped

KIND = "dead_code"

_WORD = re.compile(r"\w+")
_FORMAT_ARGUMENT = re.compile(r"(?<=\{)\w+|\b[a-z_]\w*(?=\$)")
_TRUTHS = ("True", "False", "true", "false")
_EMPTY_COLLECTIONS = (
    "[[]] {} set() list() dict() *deque() newSet() newMap() new*List<*>() new*Set<*>() new*Map<*>() "
    "Vec::new() *Set::new() *Map::new() vec![[]] make(map* map[[]*{} [[]]*{}"
)
_FILLERS = ("add", "append", "push", "insert", "put", "set", "extend", "update")
_TARGETS = ("left", "name", "pattern", "declarator")
_EXPORTING_PATHS = "*/__init__.py *compat* *.pyi *.d.ts */conftest.py */api.py */prelude.rs"
_IMPORTS = "import_statement import_from_statement import_declaration use_declaration"
#: A Rust trait is used through its methods, so only these names, which are no traits, can be judged.
_RUST_TYPES = "[a-z]* *Map *Set VecDeque BinaryHeap Rc Arc *Cell Mutex RwLock Cow Path* File Duration Instant"


def unused_names(source: Source, dead: Sequence[Leftover]) -> Iterator[Leftover]:
    """Imports and local variables that are never used. A mention in `dead` code is no use of an import."""
    if not source.whole:
        return
    variables = list(_unused_variables(source))
    yield from variables
    yield from _unused_inner_functions(source)
    if source.language != "go" and not matches("/" + source.path, _EXPORTING_PATHS):
        dead_lines: set[int] = set()
        for leftover in [*dead, *variables]:
            dead_lines.update(leftover.lines)
        yield from _unused_imports(source, dead_lines)


def _unused_imports(source: Source, dead_lines: set[int]) -> Iterator[Leftover]:
    is_used: dict[str, bool] = {}
    unused = []
    imported = set()
    for item in imports(source):
        statement = source.enclosing(item.node, _IMPORTS) or item.node
        if source.parent(statement) == source.root and source.language != "rust":
            if (item.name, source.text(item.node), item.target) in imported:
                yield Leftover(KIND, "this is imported twice", source.lines(item.node), item.name)
            imported.add((item.name, source.text(item.node), item.target))
        if item.name not in is_used:
            is_used[item.name] = _is_used(source, item.name, dead_lines)
        if item.name.isidentifier() and not is_used[item.name] and not _has_other_purpose(source, item):
            unused.append(item)
    if not unused:
        return
    quoted = _names_in_text(source)
    for item in unused:
        if item.name not in quoted:
            habit = None
            if source.language == "python" and item.target.startswith("."):
                habit = "re-exports"
            yield Leftover(KIND, "this import is never used", source.lines(item.node), item.name, habit)


def _is_used(source: Source, name: str, dead_lines: set[int]) -> bool:
    for mention in source.mentions(name):
        is_live = source.lines(mention).start not in dead_lines
        if is_live and source.enclosing(mention, f"{_IMPORTS} delete_statement") is None:
            return True
    return False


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
        if target is None or unwrapped(target).type != "identifier":
            continue
        name, scope = source.text(target), _scope(source, declaration)
        if scope is None or scope.has_error or name in hidden:
            continue
        reason = None
        if (name, scope.id) not in is_read:
            is_read[name, scope.id] = any(_reads(source, node) for node in source.mentions(name, scope))
            reason = _idle_use(source, declaration, unwrapped(target), scope)
        if not is_read[name, scope.id] and not _is_held(source, name, declaration, scope):
            reason = "this variable is never read"
        if reason:
            yield Leftover(KIND, reason, source.lines(declaration), name)


def _unused_inner_functions(source: Source) -> Iterator[Leftover]:
    for function in source.nodes("function_definition function_declaration function_item"):
        name, scope = source.field(function, "name"), _scope(source, function)
        is_bare = source.parent(function).type in ("block", "statement_block")  # A decorator may register it.
        if not (name and scope and is_bare) or scope.has_error or any(source.mentions("locals", scope)):
            continue
        if source.parent(scope).type == "parenthesized_expression":
            continue  # A script's own scope, whose functions are compared as definitions.
        # The function's own mentions are among its scope's, so one more than those is a use.
        own = len(list(source.mentions(name, function)))
        if next(islice(source.mentions(name, scope), own, None), None) is None:
            yield Leftover(KIND, "this function is never called", source.lines(function), name)


def _idle_use(source: Source, declaration: Node, target: Node, scope: Node) -> str | None:
    """Why a variable serves nothing although it is named again, if that is so."""
    value = squeeze(source.field(declaration, "right", "value"))
    is_switch = value in _TRUTHS
    if not (is_switch or matches(value, _EMPTY_COLLECTIONS)):
        return None
    uses = [mention for mention in source.mentions(source.text(target), scope) if mention != target]
    if not uses:
        return None
    if is_switch and all(_is_tested(source, use) for use in uses):
        return "this switch never changes"
    if not is_switch and all(_fills(source, use) for use in uses):
        return "this collection is filled and never read"
    return None


def _is_tested(source: Source, mention: Node) -> bool:
    branch = as_branch(source.enclosing(mention, f"{IFS} {TERNARIES}") or mention)
    if branch is None:
        return False
    return any(mention in (test, negated(source, test)) for test in operands(source, branch.condition))


def _fills(source: Source, mention: Node) -> bool:
    """Whether a mention is the `x` of a statement such as `x.add(item)` or `x[key] = value`."""
    statement = source.enclosing(mention, "expression_statement assignment_statement")
    if statement is None:
        return False
    name, text = source.text(mention), squeeze(source.text(statement))
    if text.startswith(f"{name}=append({name},"):
        return True
    if statement.start_byte != mention.start_byte:
        return False
    if unwrapped(statement).type in source.syntax.assignments.split():
        return text.startswith(f"{name}[")
    return ".".join(callee(unwrapped(statement))[1:]) in _FILLERS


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
        if source.enclosing(declaration, "export_statement"):
            return None
        return source.root
    if scope is None or scope.type not in functions.split():
        return None
    # A C++ class with a macro before its name parses as a function, but has no parameters.
    if source.language == "cpp" and "(" not in source.field(scope, "declarator"):
        return None
    return scope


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
