"""A prompt's first sentence: what is to be added, or the first thing that goes wrong."""

import ast
import builtins
from collections.abc import Iterator, Sequence

from sandgym.tasks.mine.checks import called_name, inner_blocks
from sandgym.tasks.mine.examples import Example
from sandgym.tasks.mine.fixes import Name
from sandgym.tasks.mine.probing import Notes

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
    for step in steps:
        note = notes.get((path, step.lineno))
        symptom = _symptom(step, note.outcome, note.error) if note and _has_call(step) else ""
        if note and symptom:
            yield symptom + note.case
        for block in inner_blocks(step):
            yield from _symptoms(block, path, notes)


def _has_call(step: ast.stmt) -> bool:
    """`len(result) == 3` tells nothing without the steps before it."""
    subject: ast.AST = step
    if isinstance(step, ast.Assert) and isinstance(step.test, ast.Compare):
        subject = step.test.left
    called = [called_name(part) for part in ast.walk(subject) if isinstance(part, ast.Call)]
    return any(not hasattr(builtins, name) for name in called)


def _symptom(step: ast.stmt, outcome: str, error: str) -> str:
    match step:
        case ast.With([ast.withitem(ast.Call(args=[expected, *_]) as call)], [ast.Expr(action)]):
            if called_name(call) == "raises":
                return f"{_code(action)} should raise {_code(expected)}, but {_happening(outcome, error)}"
        case ast.Assert(ast.Compare(left, [ast.Eq() | ast.Is()], [right])) if " against " not in outcome:
            result = f"raises {outcome}" if error else f"gives `{outcome}`"
            return f"{_code(left)} should give {_code(right)}, but it {result}"
        case ast.Assert(action) | ast.Expr(action) | ast.Assign(value=action) if error:
            return f"{_code(action)} raises {outcome}" if error != "AssertionError" else ""
    return ""


def _happening(outcome: str, error: str) -> str:
    return f"it raises {outcome}" if error else outcome


def _code(node: ast.expr) -> str:
    return f"`{ast.unparse(node)}`"
