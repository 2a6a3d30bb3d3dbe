"""Code that never runs or does nothing."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.branches import AND, OR, operands
from sandgym.grading.collateral.leftovers.names import Names, imports
from sandgym.grading.collateral.leftovers.output import function_name, is_program
from sandgym.grading.collateral.leftovers.source import Leftover, Source, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.languages.nodes import children, field, unwrapped

KIND = "dead_code"
MAIN = "a main block"

_FALSE = (
    "False",
    "false",
    "0",
    "None",
    "null",
    "notTrue",
    "!true",
    "!1",
    "1==0",
    "0==1",
    "1==2",
    "1>2",
    "0>1",
)
_TRUE = ("True", "true", "1")
#: Places that control can reach after a jump, and what may follow a jump without being dead.
_ENTRIES = "labeled_statement case_statement preproc_*"
_HOISTED = "*function_declaration *_item type_alias_declaration interface_declaration empty_statement break_*"
_EFFECTS = (
    "await await_expression yield yield_expression named_expression update_expression try_expression "
    "unary_expression"
)
_COMPARISONS = ("==", "!=", "===", "!==", "+", "-", "/", "%")
#: Functions that only give a value, so that a call whose value is dropped does nothing.
_PURE = (
    "str repr id type bool dir vars callable isinstance hasattr math.* Math.* os.path.* os.getcwd json.dumps "
    "JSON.stringify time.time copy.* itertools.* collections.* fmt.Sprint* strings.*"
)
_MEMBERS = ("attribute", "member_expression", "selector_expression")
_MAIN_TESTS = (
    "__name__==?__main__? ?__main__?==__name__ require.main==*module module==*require.main import.meta.main"
)


def dead_code(source: Source, names: Names) -> Iterator[Leftover]:
    """Unreachable code, branches on a constant, statements with no effect and demo blocks."""
    for block in source.nodes(source.syntax.blocks):
        # A hunk that starts inside a string or a comment reads prose as code.
        if not block.has_error and (source.whole or not source.root.has_error):
            yield from _unreachable(source, block)
            yield from _no_effect(source, block)
    yield from _constant_branches(source)
    yield from _idle_handlers(source)
    yield from _idle_mentions(source, names)
    if not (is_program(source) or source.is_new):
        yield from _demo_blocks(source)


def _unreachable(source: Source, block: Node) -> Iterator[Leftover]:
    if block == source.root and not source.whole:
        return  # A hunk's top level mixes statements of several depths.
    statements = children(block)
    for index, jump in enumerate(statements):
        if unwrapped(jump).type not in source.syntax.jumps.split():
            continue
        if index and statements[index - 1].type == "attribute_item":
            continue  # It is compiled only under some configurations.
        following = itertools.takewhile(
            lambda node: not matches(node.type, _ENTRIES), statements[index + 1 :]
        )
        dead = [node for node in following if not matches(node.type, _HOISTED)]
        # A lone `yield` after a jump makes a generator.
        if dead and source.text(dead[0]) != "yield":
            leftover = source.leftover(KIND, "the code after this jump never runs", dead[0])
            yield replace(leftover, lines=range(source.lines(jump).start, source.lines(dead[-1]).stop))
        return


def _constant_branches(source: Source) -> Iterator[Leftover]:
    for branch in source.nodes(f"{source.syntax.branches} preproc_if"):
        condition = field(branch, "condition")
        if condition is None:
            continue
        if _is_constant(source, condition, _FALSE, AND):
            yield source.leftover(KIND, "this branch can never be taken", branch)
        elif branch.type.startswith("if") and _is_constant(source, condition, _TRUE, OR):
            yield source.leftover(KIND, "this condition is always true", condition)
        elif branch.type.startswith("if") and _is_empty_branch(source, branch, condition):
            yield source.leftover(KIND, "this branch does nothing", branch)


def _is_constant(
    source: Source, condition: Node, values: tuple[str, ...], operators: tuple[str, ...]
) -> bool:
    return any(squeeze(source.text(test)) in values for test in operands(source, condition, operators))


def _is_empty_branch(source: Source, branch: Node, condition: Node) -> bool:
    body = field(branch, "consequence")
    if body is None or not source.whole or field(branch, "alternative", "initializer"):
        return False
    if source.has(source.syntax.calls, condition) or source.language in ("go", "rust"):
        return False  # An empty test of an error is a swallowed error.
    return "block" in body.type and all(part.type == "pass_statement" for part in children(body))


def _idle_handlers(source: Source) -> Iterator[Leftover]:
    """A last handler that only raises again. An earlier one would keep its errors from those after it."""
    for statement in source.nodes("try_statement"):
        handler = (children(statement) or [statement])[-1]
        if not source.whole or handler.type != source.syntax.handlers:
            continue
        body = [squeeze(source.text(node)).rstrip(";") for node in children(children(handler)[-1])]
        caught = source.text(next(source.nodes("identifier", handler), None))
        if body in (["raise"], ["throw"], [f"throw{caught}"]):
            yield source.leftover(KIND, "this handler only raises the error again", handler)


def _idle_mentions(source: Source, names: Names) -> Iterator[Leftover]:
    """Statements that only name a module or drop a value, as is done to make an import look used."""
    if not source.whole:
        return
    imported = {item.name for item in imports(source)}
    for statement in source.nodes("expression_statement assert_statement assignment_statement var_spec"):
        value = _dropped_value(source, statement)
        if value is None or source.enclosing(statement, "try_statement with_statement"):
            continue
        # A bare name is already a statement with no effect.
        if _only_mentions(source, names, value, imported) and not _does_nothing(source, statement, None):
            yield source.leftover(KIND, "this statement has no effect", statement)


def _only_mentions(source: Source, names: Names, value: Node, imported: set[str]) -> bool:
    """Whether an expression is an imported name, one of its members, or a pure call that holds one."""
    if value.type in _MEMBERS:
        return source.field(value, "object", "operand") in imported
    if value.id not in names.calls:
        return source.text(value) in imported
    for call in source.nodes(source.syntax.calls, value):
        if not matches(names.calls[call.id].name, _PURE):
            return False
    return not imported.isdisjoint(map(source.text, source.nodes("identifier", value)))


def _dropped_value(source: Source, statement: Node) -> Node | None:
    """The `x` of the statements `x`, `_ = x`, `void x`, `assert x` and `assert x is not None`."""
    node = unwrapped(statement)
    if source.field(node, "left", "name") == "_":
        value = field(node, "right", "value")
        return value and unwrapped(value)
    if node.type == "assert_statement" and children(node):
        test = children(node)[0]
        if source.text(test).endswith(" is not None"):
            test = children(test)[0]
        if test.type == "identifier":
            return test
    if source.field(node, "operator") == "void":
        return field(node, "argument")
    if statement.type == "expression_statement":
        return node
    return None


def _no_effect(source: Source, block: Node) -> Iterator[Leftover]:
    previous = None
    for statement in children(block):
        text = squeeze(source.text(statement))
        is_dropped_name = text.startswith("let_=") and source.field(statement, "value").isidentifier()
        if is_dropped_name or text in ("assertTrue", "asserttrue;"):
            yield source.leftover(KIND, "this statement has no effect", statement)
        is_expression = statement.type in ("expression_statement", "assignment_statement")
        if is_expression and _does_nothing(source, statement, previous):
            yield source.leftover(KIND, "this statement has no effect", statement)
        previous = statement


def _does_nothing(source: Source, statement: Node, previous: Node | None) -> bool:
    syntax = source.syntax
    node = unwrapped(statement)
    if node.type in syntax.assignments.split():
        return _assigns_nothing(source, node)
    if node.type not in syntax.inert.split() or source.has(f"{syntax.calls} {_EFFECTS}", node):
        return False
    if node.type == "binary_expression":
        return source.field(node, "operator") in _COMPARISONS and not source.has(syntax.assignments, node)
    if "string" in node.type:
        return source.whole and not _is_documentation(source, statement, previous)
    # A bare name inside `try` tests whether it exists.
    return source.whole and source.enclosing(statement, "try_statement with_statement") is None


def _assigns_nothing(source: Source, node: Node) -> bool:
    left, right = field(node, "left"), field(node, "right")
    if left is None or right is None or source.enclosing(node, source.syntax.functions) is None:
        return False
    if source.text(left) == "_":
        return unwrapped(right).type == "identifier"
    operator = source.data[left.end_byte : right.start_byte].strip()
    if (operator, source.text(right)) in ((b"+=", "0"), (b"-=", "0"), (b"*=", "1")):
        return True
    if source.enclosing(node, "class_definition function_definition") != source.enclosing(
        node, "function_definition"
    ):
        return False  # A class body copies a name from outside in this way.
    return (
        operator == b"=" and unwrapped(left).type == "identifier" and source.text(left) == source.text(right)
    )


def _is_documentation(source: Source, statement: Node, previous: Node | None) -> bool:
    """Whether a bare string is a docstring, of an attribute too, or a directive such as "use strict"."""
    if source.language != "python":
        return source.text(statement)[1:].startswith("use ")
    if previous is None:
        owner = source.parent(source.parent(statement))
        return owner.type in ("module", "function_definition", "class_definition")
    if unwrapped(previous).type not in ("assignment", "type_alias_statement"):
        return False
    return source.enclosing(statement, "function_definition") is None or source.text(previous).startswith(
        "self."
    )


def _demo_blocks(source: Source) -> Iterator[Leftover]:
    reason = "an ad-hoc main block in a file that is no program"
    for branch in source.nodes("if_statement"):
        condition = field(branch, "condition")
        if condition is not None and matches(squeeze(source.text(unwrapped(condition))), _MAIN_TESTS):
            yield source.leftover(KIND, reason, branch, habit=MAIN)
    if source.language in ("java", "c", "cpp", "rust", "go"):
        for function in source.nodes(source.syntax.functions):
            if function_name(source, function) == "main":
                yield source.leftover(KIND, reason, function, habit=MAIN)
