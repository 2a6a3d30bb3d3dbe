"""Errors that are caught, or returned, and then dropped."""

from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.branches import RAISES
from sandgym.grading.collateral.leftovers.names import Call, Names
from sandgym.grading.collateral.leftovers.output import LOGGING, function_name
from sandgym.grading.collateral.leftovers.source import Leftover, Source, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.languages.nodes import children, field, unwrapped

KIND = "swallowed_error"
DISCARDING = "discarding errors"

#: A handler that lists this many types of error is as broad as one that lists none.
_MANY_TYPES = 4
_REPORTS = (
    "*exc_info *format_exc *current_exception *reject *[Ee]xit *abort *terminate *[Rr]aise* *[Tt]hrow* *fail*"
)
_RUST_DEFAULTED = (
    "*.parse().unwrap_or *.parse.<*>().unwrap_or *.parse*().unwrap_or_default *from_str(*).unwrap_or_default "
    "*read_to_string(*).unwrap_or_default"
)
#: Calls whose failure nobody can act on.
_CLEAN_UP = (
    "*close *flush *remove* *print* *setdeadline *send *join *kill *wait *shutdown *write* *fmt *set "
    "*try_init *cancel"
)


def swallowed_errors(
    source: Source, names: Names, idle: AbstractSet[int], logs: AbstractSet[int]
) -> Iterator[Leftover]:
    """Handlers that hide any error, and error values that are thrown away.

    `idle` are the lines that hold other leftovers, and `logs` those that log. Neither deals with an error.
    """
    for handler in source.nodes(source.syntax.handlers):
        if is_broad(source, names, handler) and not passes_on(source, handler, names.calls, idle):
            is_logged = not logs.isdisjoint(source.lines(handler))
            habit = LOGGING if is_logged else None  # Logging the error is enough in a file that logs.
            yield source.leftover(KIND, "this handler catches every error and hides it", handler, habit)
    for call in names.calls.values():
        if call.name.endswith("suppress") and _are_broad(source, names, call.arguments):
            yield source.leftover(KIND, "this suppresses every error", call.node)
        elif call.name.endswith(".catch") and call.arguments and _ignores_error(source, call.arguments[0]):
            is_clean_up = matches(call.name.removesuffix("().catch"), _CLEAN_UP)
            yield source.leftover(
                KIND, "this drops a promise's error", call.arguments[0], DISCARDING, is_clean_up
            )
    for clause in source.nodes("finally_clause"):
        for statement in children(clause.children[-1]):
            if statement.type == "return_statement":
                yield source.leftover(KIND, "returning from `finally` drops any error", statement)
    if source.language == "go":
        yield from _go_errors(source, names.calls)
    if source.language == "rust":
        yield from _rust_errors(source, names.calls)


def is_broad(source: Source, names: Names, handler: Node) -> bool:
    """Whether a handler catches every error, or nearly."""
    if source.syntax.probes:
        body = field(source.parent(handler), "body")
        if body is None or len(children(body)) > 2:
            return True
        called = [names.calls[node.id].name for node in source.nodes(source.syntax.calls, body)]
        return not any(matches(name, source.syntax.probes) for name in called)
    types = caught_types(source, handler)
    return not types or _are_broad(source, names, types)


def caught_types(source: Source, handler: Node) -> list[Node]:
    """The types of error that a handler names."""
    if source.language == "python":
        caught = field(handler, "value")
        if caught is None:
            return []
        if caught.type == "as_pattern":
            caught = caught.named_children[0]
        caught = unwrapped(caught)
        if caught.type == "tuple":
            return children(caught)
        return [caught]
    if source.language == "java":
        return children(next(source.nodes("catch_type", handler), None))
    return [field(parameter, "type") or parameter for parameter in children(field(handler, "parameters"))]


def _are_broad(source: Source, names: Names, types: Sequence[Node]) -> bool:
    broad = source.syntax.broad_errors
    return len(types) >= _MANY_TYPES or any(matches(names.resolve(node), broad) for node in types)


def passes_on(source: Source, handler: Node, calls: dict[int, Call], idle: AbstractSet[int]) -> bool:
    """Whether the handler raises, or hands the error to code that can act on it."""
    if not children(handler):
        return True
    body = children(handler)[-1]
    if (
        not source.whole
        and body.end_byte >= len(source.data.rstrip())
        and not source.has("pass_statement return_statement", body)
    ):
        return True  # The hunk ends before the handler does.
    uses = list(source.nodes(RAISES, body))
    for node in source.nodes(source.syntax.calls, body):
        if matches(calls[node.id].name, _REPORTS):
            uses.append(node)
    for node in source.nodes("identifier", handler):
        if node.end_byte > body.start_byte:
            break
        uses += source.mentions(source.text(node), body)
    return any(node.type in RAISES or source.lines(node).start not in idle for node in uses)


def _ignores_error(source: Source, callback: Node) -> bool:
    """Whether a promise's handler is empty, or only gives a constant."""
    body = field(callback, "body")
    if body is None:
        return source.text(callback) == "noop"
    return not source.has(f"identifier shorthand_property_identifier {RAISES} this", body)


def _go_errors(source: Source, calls: dict[int, Call]) -> Iterator[Leftover]:
    fallible = set()
    for function in source.nodes("function_declaration method_declaration"):
        if _returns_error(source, function):
            fallible.add(function_name(source, function))
    for assignment in source.nodes(source.syntax.assignments):
        targets, value = children(field(assignment, "left")), field(assignment, "right")
        if not targets or value is None or source.text(targets[-1]) != "_":
            continue
        call = calls.get(unwrapped(value).id)
        name = call.name if call else ""
        # `_ = f()` is how Go code says that it ignores an error.
        is_error = name.rpartition(".")[2] in fallible or (call is not None and len(targets) == 1)
        is_error = is_error and not matches(name.lower(), _CLEAN_UP)
        if is_error or matches(name, source.syntax.fallible) or source.text(value) == "err":
            yield source.leftover(KIND, "an error is assigned to `_`", assignment, DISCARDING)
    for call in calls.values():
        if call.name == "recover" and _drops_panic(source, call.node):
            yield source.leftover(KIND, "this recovers from any panic and hides it", call.node)
    for branch in source.nodes("if_statement"):
        if squeeze(source.field(branch, "condition")) == "err!=nil" and drops_go_error(source, branch):
            yield source.leftover(KIND, "this tests for an error and then drops it", branch, DISCARDING)


def _returns_error(source: Source, function: Node) -> bool:
    return source.field(function, "result").rstrip(")").endswith("error")


def _drops_panic(source: Source, recover: Node) -> bool:
    if source.parent(recover).type == "expression_statement":
        return True
    branch = source.enclosing(recover, "if_statement")
    if branch is None:
        return False
    body = field(branch, "consequence") or branch
    if recover.start_byte > body.start_byte:
        return False
    name = source.field(field(branch, "initializer") or branch, "left")
    return not any(source.mentions(name, body)) and not source.has("call_expression", body)


def drops_go_error(source: Source, branch: Node) -> bool:
    """Whether `if err != nil` does nothing, or reports success."""
    body = field(branch, "consequence")
    if body is None or field(branch, "alternative") or any(source.mentions("err", body)):
        return False
    if not children(body):
        return True
    function = source.enclosing(branch, source.syntax.functions)
    last = children(children(body)[0])[-1:]
    returns_nil = any(matches(source.text(node), "return*nil") for node in last)
    return returns_nil and function is not None and _returns_error(source, function)


def _rust_errors(source: Source, calls: dict[int, Call]) -> Iterator[Leftover]:
    for declaration in source.nodes("let_declaration"):
        value = field(declaration, "value")
        if source.field(declaration, "pattern") == "_" and value is not None and value.id in calls:
            is_clean_up = matches(calls[value.id].name, _CLEAN_UP)
            yield source.leftover(KIND, "a result is assigned to `_`", declaration, DISCARDING, is_clean_up)
    for call in calls.values():
        if call.name.endswith(".ok") and source.parent(call.node).type == "expression_statement":
            is_clean_up = matches(call.name.partition("(")[0], _CLEAN_UP)
            yield source.leftover(KIND, "`.ok()` drops this error", call.node, DISCARDING, is_clean_up)
        elif matches(call.name, "*catch_unwind(*).ok *catch_unwind(*).unwrap_or*"):
            yield source.leftover(KIND, "this catches any panic and hides it", call.node)
        elif matches(call.name, _RUST_DEFAULTED) and returns_result(source, call.node):
            yield source.leftover(
                KIND, "a default hides an error that could be returned", call.node, DISCARDING
            )
    for arm in source.nodes("match_arm"):
        catches_all = matches(squeeze(source.field(arm, "pattern")), "Err(_*) Err(..)")
        if catches_all and _is_empty(field(arm, "value")):
            yield source.leftover(KIND, "this arm matches every error and does nothing", arm, DISCARDING)
    for branch in source.nodes("if_expression"):
        tests_error = matches(squeeze(source.field(branch, "condition")), "letErr(* *.is_err()")
        if tests_error and _is_empty(field(branch, "consequence")):
            yield source.leftover(KIND, "this tests for an error and then drops it", branch, DISCARDING)


def returns_result(source: Source, node: Node) -> bool:
    """Whether the Rust function around a node could return an error."""
    function = source.enclosing(node, source.syntax.functions)
    return function is not None and "Result" in source.field(function, "return_type")


def _is_empty(node: Node | None) -> bool:
    return node is not None and node.type in ("block", "unit_expression") and not children(node)
