"""A prompt's first sentence: what is to be added, or the first thing that goes wrong."""

import ast
import builtins
from collections.abc import Iterator, Sequence

from sandgym.tasks.generate.checks import called_name, inner_blocks
from sandgym.tasks.mine.examples import Example
from sandgym.tasks.mine.fixes import Name
from sandgym.tasks.mine.probing import Note, Notes, is_observed

_NAMES_SHOWN = 3
_LONGEST_SYMPTOM = 200


def headline(names: Sequence[Name], examples: Sequence[Example], notes: Notes) -> str:
    """One sentence, from the new names if there are any, and otherwise from the first fitting example."""
    new = [name.qualified for name in names if name.is_new]
    outermost = [name for name in new if name.rpartition(".")[0] not in new]
    if outermost:
        return f"Add {_first_few([f'`{name}`' for name in outermost])}."
    if names:
        return f"Extend {_first_few([f'`{name.qualified}`' for name in names])}."
    for example in examples:
        for symptom in _symptoms(example.steps, example.test.path, notes):
            if len(symptom) <= _LONGEST_SYMPTOM:
                return f"Fix this: {symptom.rstrip('.')}."
    return f"Make this work: {_first_few([example.title.rpartition(': ')[2] for example in examples])}."


def _first_few(items: Sequence[str]) -> str:
    shown = list(dict.fromkeys(items))
    if len(shown) > _NAMES_SHOWN:
        shown[_NAMES_SHOWN:] = ["others"]
    if len(shown) == 1:
        return shown[0]
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def _symptoms(steps: Sequence[ast.stmt], path: str, notes: Notes) -> Iterator[str]:
    values: dict[str, ast.expr] = {}
    for step in steps:
        note = notes.get((path, step.lineno))
        symptom = _symptom(step, note, values) if note else ""
        if note and symptom:
            yield symptom + note.case
        for block in inner_blocks(step):
            yield from _symptoms(block, path, notes)
        match step:
            case ast.Assign([ast.Name(name)], value):
                values[name] = value


def _symptom(step: ast.stmt, note: Note, values: dict[str, ast.expr]) -> str:
    """A call, and what is wrong with its result. `values` has what the earlier steps have assigned."""
    happens = f"raises {note.outcome}" if note.error else f"gives `{note.outcome}`"
    match step:
        case ast.With([ast.withitem(ast.Call(args=[expected, *_]) as call)], [ast.Expr(action)]):
            if called_name(call) == "raises":
                instead = f"it {happens}" if note.error else note.outcome
                return f"{_code(action)} should raise {_code(expected)}, but {instead}"
        case ast.Assert(ast.Compare(left, [ast.Eq() | ast.Is()], [right])):
            return _mismatch([left, right], happens, values)
        case ast.Expr(ast.Call(args=[left, right]) as helper) if called_name(helper) == "assert_equal":
            return _mismatch([left, right], happens, values)
        case ast.Assert(action) | ast.Expr(action) | ast.Assign(value=action):
            if _calls_project(action) and note.error not in ("", "AssertionError"):
                return f"{_code(action)} {happens}"
    return ""


def _mismatch(sides: list[ast.expr], happens: str, values: dict[str, ast.expr]) -> str:
    """Empty unless it is plain which of the two sides is the expected one."""
    wanted, actual = sorted(sides, key=is_observed)
    if is_observed(wanted) or not is_observed(actual):
        return ""
    if isinstance(actual, ast.Name):
        actual = values.get(actual.id, actual)
    if isinstance(wanted, ast.Name):
        wanted = values.get(wanted.id, wanted)
    if not _calls_project(actual):
        return ""
    if isinstance(wanted, ast.Name):
        return f"{_code(actual)} wrongly {happens}"
    return f"{_code(actual)} should give {_code(wanted)}, but it {happens}"


def _calls_project(node: ast.expr) -> bool:
    """`len(result)` tells nothing without the steps before it."""
    called = [called_name(part) for part in ast.walk(node) if isinstance(part, ast.Call)]
    return any(not hasattr(builtins, name) for name in called)


def _code(node: ast.expr) -> str:
    return f"`{ast.unparse(node)}`"
