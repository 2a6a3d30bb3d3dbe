"""The statements of a test that check something, rewritten from unittest's many forms to plain ones."""

import ast
from collections.abc import Iterator

#: In each template, `a` and `b` stand for the method's first two arguments.
_ASSERTIONS = {
    **dict.fromkeys(("Equal", "Equals", "ListEqual", "DictEqual", "TupleEqual", "SetEqual"), "a == b"),
    "MultiLineEqual": "a == b",
    "NotEqual": "a != b",
    "Is": "a is b",
    "IsNot": "a is not b",
    "In": "a in b",
    "NotIn": "a not in b",
    "Less": "a < b",
    "LessEqual": "a <= b",
    "Greater": "a > b",
    "GreaterEqual": "a >= b",
    "True": "a",
    "False": "not a",
    "IsNone": "a is None",
    "IsNotNone": "a is not None",
    "IsInstance": "isinstance(a, b)",
    "NotIsInstance": "not isinstance(a, b)",
}
_EXPECTATIONS = {"Raises": "pytest.raises(a)", "RaisesRegex": "pytest.raises(a, match=b)"}
_CHECK_PREFIXES = ("assert", "raises", "warns", "deprecated_call")


def is_check(statement: ast.stmt) -> bool:
    """Whether the statement is an assertion, or a block that expects an error or a warning."""
    if isinstance(statement, ast.With):
        return any(map(_is_expectation, statement.items))
    if isinstance(statement, ast.Expr):
        return called_name(statement.value).startswith(_CHECK_PREFIXES)
    return isinstance(statement, ast.Assert)


def _is_expectation(item: ast.withitem) -> bool:
    """A bare name is most often one that the test has been given, or has made for use again and again."""
    if isinstance(item.context_expr, ast.Name):
        return item.optional_vars is None
    return called_name(item.context_expr).startswith(_CHECK_PREFIXES)


def called_name(node: ast.expr) -> str:
    """`c` for `a.b.c(...)`, `a.b.c` or `c(...)`. Empty for anything else."""
    function = node.func if isinstance(node, ast.Call) else node
    if isinstance(function, ast.Attribute):
        return function.attr
    return function.id if isinstance(function, ast.Name) else ""


def inner_blocks(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    """The lists of statements that run as steps of their own. Those of a `try` or of a check do not."""
    if isinstance(statement, ast.For | ast.If):
        yield statement.body
        yield statement.orelse
    elif isinstance(statement, ast.With | ast.AsyncWith) and not is_check(statement):
        yield statement.body


def plain_steps(body: list[ast.stmt]) -> list[ast.stmt]:
    """`body` with plain `assert` and `pytest.raises`, and no subtests. Each step keeps its place."""
    steps = []
    for statement in body:
        for block in inner_blocks(statement):
            block[:] = plain_steps(block)
        if isinstance(statement, ast.With) and called_name(statement.items[0].context_expr) == "subTest":
            del statement.items[0]
            if not statement.items:
                steps += statement.body
                continue
        steps.append(ast.copy_location(_plain(statement), statement))
    return steps


def _plain(statement: ast.stmt) -> ast.stmt:
    match statement:
        case ast.Assert():
            return ast.Assert(statement.test, None)
        case ast.With(items=[ast.withitem(ast.Call() as call, None) as item]) if (
            _method(call) in _EXPECTATIONS
        ):
            item.context_expr = _filled(_EXPECTATIONS[_method(call)], call.args) or call
        case ast.Expr(ast.Call() as call) if _method(call) in _ASSERTIONS:
            test = _filled(_ASSERTIONS[_method(call)], call.args)
            if test:
                return ast.Assert(test, None)
        case ast.Expr(ast.Call() as call) if _method(call) in _EXPECTATIONS:
            return _expectation_block(call) or statement
    return statement


def _method(call: ast.Call) -> str:
    """`Equal` for `self.assertEqual(...)`."""
    match call.func:
        case ast.Attribute(ast.Name("self"), name) if name.startswith("assert"):
            return name.removeprefix("assert")
    return ""


def _expectation_block(call: ast.Call) -> ast.stmt | None:
    """`self.assertRaises(error, function, *arguments)` as a `with` block."""
    method = _method(call)
    rest = call.args[2:] if method == "RaisesRegex" else call.args[1:]
    expectation = _filled(_EXPECTATIONS[method], call.args)
    if not expectation or not rest or isinstance(rest[0], ast.Starred):
        return None
    action: ast.expr = ast.Call(rest[0], rest[1:], call.keywords)
    if isinstance(rest[0], ast.Lambda) and len(rest) == 1 and not rest[0].args.args:
        action = rest[0].body
    return ast.With([ast.withitem(expectation, None)], [ast.copy_location(ast.Expr(action), call)])


def _filled(template: str, arguments: list[ast.expr]) -> ast.expr | None:
    """The template's expression, or `None` if the arguments that it needs are not given one by one."""
    filler = _Filler(dict(zip("ab", arguments, strict=False)))
    filled: ast.expr = filler.visit(ast.parse(template, mode="eval").body)
    return filled if filler.is_complete else None


class _Filler(ast.NodeTransformer):
    def __init__(self, arguments: dict[str, ast.expr]) -> None:
        self.arguments = arguments
        self.is_complete = True

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in ("a", "b"):
            return node
        argument = self.arguments.get(node.id)
        if argument is None or isinstance(argument, ast.Starred):
            self.is_complete = False
        return argument or node
