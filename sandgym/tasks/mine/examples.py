"""Turns a failing test into an example: plain code, with what each step does now."""

import ast
import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass

from sandgym.languages.python import names
from sandgym.tasks.generate.checks import called_name, inner_blocks, plain_steps
from sandgym.tasks.generate.slicing import rows_in, with_lead_up, without_old_rows
from sandgym.tasks.mine.probing import Notes
from sandgym.tasks.mine.suites import Function, Suite, SuiteEntry, Table, tables_of, words

#: Decorators that decide whether a test runs, and not what it does.
_ADMINISTRATIVE = re.compile(r"(\w+\.)*(mark\.(?!parametrize|filterwarnings|usefixtures)\w+|skip\w*)\b")
_REFERENCE_IN_NAME = re.compile(r"\b(issue|bug|gh|github|pr|ticket|regression)s?( ?\d+)+\b")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|_")


@dataclass(frozen=True)
class Example:
    """What one test function asks for."""

    test: SuiteEntry
    classes: list[tuple[str, str]]
    """The file and name of each class in which it fails."""
    steps: list[ast.stmt]
    fixtures: list[str]
    code: str

    @property
    def title(self) -> str:
        """The test's name, as words."""
        assert isinstance(self.test.node, Function)
        subject, behaviour = _as_words(self.test.owner_name), _as_words(self.test.node.name)
        title = f"{subject}: {behaviour}" if subject and behaviour else subject or behaviour
        return title or "example"

    @property
    def words(self) -> set[str]:
        return words(*self.steps) | set(self.fixtures)


def example_of(test: SuiteEntry, classes: list[tuple[str, str]], visible: Suite, notes: Notes) -> Example:
    """The example for `test`. What the `visible` version of it holds, and still passes, is left out."""
    function = copy.deepcopy(test.node)
    assert isinstance(function, Function)
    earlier = [copy.deepcopy(one.node) for one in visible.namesakes(test)]
    parameters = [argument.arg for argument in function.args.args + function.args.kwonlyargs]
    body = _needed_steps(function, earlier, parameters, test.path, notes)
    old_rows = rows_in(*earlier)
    _shorten_tables(body, old_rows)
    tables = tables_of(function)
    for table in tables:
        body = [_loop(table, body, old_rows)]
    given = {name for table in tables for name in table.names}
    fixtures = [name for name in parameters if name not in given and name not in ("self", "cls")]
    steps = _decorated(function, tables, fixtures, body)
    noted = with_notes(copy.deepcopy(steps), test.path, notes, [])
    code = ast.unparse(ast.Module(noted, [])).strip()
    return Example(test, classes, steps, fixtures if steps is body else [], code)


def _needed_steps(
    function: Function, earlier: Sequence[ast.stmt], parameters: list[str], path: str, notes: Notes
) -> list[ast.stmt]:
    body = plain_steps(function.body[1:] if ast.get_docstring(function) is not None else function.body)
    old_steps: set[str] = set()
    for version in earlier:
        if isinstance(version, Function):
            old_steps.update(map(ast.unparse, plain_steps(version.body)))
    wanted = []
    reached = True
    for statement in body:
        kinds = _note_kinds(statement, path, notes)
        if kinds or not reached or ast.unparse(statement) not in old_steps:
            wanted.append(statement)
        reached = reached and "action" not in kinds
    if not any(_note_kinds(statement, path, notes) for statement in body):
        wanted = body  # It fails before its first step, so none is known to pass.
    return with_lead_up(body, wanted.__contains__, parameters) or [ast.Pass()]


def _note_kinds(statement: ast.stmt, path: str, notes: Notes) -> set[str]:
    note = notes.get((path, statement.lineno))
    kinds = {note.kind} if note else set()
    for block in inner_blocks(statement):
        kinds = kinds.union(*(_note_kinds(inner, path, notes) for inner in block))
    return kinds


def _shorten_tables(body: Sequence[ast.stmt], old_rows: set[str]) -> None:
    looped_over = looped_names(*body)
    for statement in body:
        if isinstance(statement, ast.For):
            statement.iter = without_old_rows(statement.iter, old_rows)
        elif isinstance(statement, ast.Assign) and names(statement, ast.Store) & looped_over:
            statement.value = without_old_rows(statement.value, old_rows)


def looped_names(*nodes: ast.AST) -> set[str]:
    """The variables whose items a `for` statement takes one at a time."""
    found: set[str] = set()
    for node in nodes:
        for part in ast.walk(node):
            match part:
                case ast.For(iter=ast.Name(name) | ast.Call(ast.Attribute(ast.Name(name), "items"))):
                    found.add(name)
    return found


def _loop(table: Table, body: list[ast.stmt], old_rows: set[str]) -> ast.stmt:
    """A `parametrize` mark as a `for` statement, with a row on each line."""
    rows = without_old_rows(table.rows, old_rows)
    if isinstance(rows, ast.List | ast.Tuple):
        rows = ast.List(list(map(_plain_row, rows.elts)), ast.Load())
    return ast.For(ast.Name(", ".join(table.names), ast.Store()), rows, body, [], lineno=0)


def _plain_row(row: ast.expr) -> ast.expr:
    if not isinstance(row, ast.Call) or called_name(row) != "param" or "marks" in words(row):
        return row
    if len(row.args) == 1 and not isinstance(row.args[0], ast.Starred):
        return row.args[0]
    return ast.Tuple(row.args, ast.Load())


def _decorated(
    function: Function, tables: list[Table], fixtures: list[str], body: list[ast.stmt]
) -> list[ast.stmt]:
    """`body`, in a function if it is async or has decorators that bear on it."""
    marks = [table.mark for table in tables]
    decorators = []
    for decorator in function.decorator_list:
        if decorator not in marks and not _ADMINISTRATIVE.match(ast.unparse(decorator)):
            decorators.append(decorator)
    if not decorators and isinstance(function, ast.FunctionDef):
        return body
    function.name, function.returns, function.body, function.lineno = "example", None, body, 0
    function.decorator_list = decorators
    function.args = ast.arguments([], [ast.arg(name) for name in fixtures], None, [], [], None, [])
    return [function]


def with_notes(body: Sequence[ast.stmt], path: str, notes: Notes, said: list[str]) -> list[ast.stmt]:
    """The steps, with a comment after each that fails. An error that has been `said` is not repeated."""
    noted = []
    for statement in body:
        blocks = [statement.body] if isinstance(statement, Function) else inner_blocks(statement)
        for block in blocks:
            block[:] = with_notes(block, path, notes, said)
        if isinstance(statement, ast.For | ast.Assign):
            put_rows_on_lines(statement)
        noted.append(statement)
        note = notes.get((path, getattr(statement, "lineno", 0)))
        if note is None:
            continue
        if note.outcome not in said:
            noted.append(ast.Expr(ast.Name(f"# now: {note.outcome}{note.case}", ast.Load())))
        if note.error:
            said.append(note.outcome)
    return noted


def put_rows_on_lines(statement: ast.For | ast.Assign) -> None:
    """Give each row of a long list its own line. The statement is then fit only to be printed."""
    field = "iter" if isinstance(statement, ast.For) else "value"
    table = getattr(statement, field)
    if isinstance(table, ast.List) and len(table.elts) > 1 and len(ast.unparse(table)) > 100:
        rows = "".join(f"        {ast.unparse(row)},\n" for row in table.elts)
        setattr(statement, field, ast.Name(f"[\n{rows}]", ast.Load()))


def _as_words(name: str) -> str:
    parts = [part.lower() for part in _WORD_START.split(name) if part]
    kept = " ".join(part for part in parts if part not in ("test", "tests", "case", "mixin", "testcase"))
    return " ".join(_REFERENCE_IN_NAME.sub("", kept).split())
