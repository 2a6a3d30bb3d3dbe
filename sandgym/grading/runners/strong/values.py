"""Plain data from a sandbox, and the few operations that the host will do on it."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

# Limits on what the host will work on: beyond them, hashing and arithmetic are not linear.
_MAX_HASHED = 10_000
_MAX_BITS = 100_000


@dataclass(frozen=True, eq=False)
class Opaque:
    """An object that is not plain data. It equals nothing, whatever its own `__eq__` says."""

    truth: bool

    def __bool__(self) -> bool:
        return self.truth


def decode(data: object) -> Any:
    """The value that `run_cases.encode` wrote. Anything else, a raised exception included, is an error."""
    match data:
        case None | bool() | str():
            return data
        case ["int", str(digits)] if len(digits) * 4 <= _MAX_BITS:
            return int(digits, 16)
        case ["float", str(digits)]:
            return float.fromhex(digits)
        case ["bytes", str(digits)]:
            return bytes.fromhex(digits)
        case ["complex", [["float", _] as real, ["float", _] as imaginary]]:
            return complex(decode(real), decode(imaginary))
        case ["fraction", [["int", _] as above, ["int", _] as below]]:
            return Fraction(decode(above), decode(below))
        case ["decimal", str(digits)] if len(digits) < 1000 and abs(Decimal(digits).adjusted()) < 1000:
            return Decimal(digits)
        case ["list" | "tuple" as kind, list(items)]:
            return FUNCTIONS[kind](map(decode, items))
        case ["set" | "dict" as kind, list(items)] if len(items) <= _MAX_HASHED:
            return FUNCTIONS[kind](map(decode, items))
        case ["object", bool(truth)]:
            return Opaque(truth)
    raise ValueError("not plain data")


def _size(value: Any) -> int:
    if isinstance(value, int):
        return value.bit_length()
    if hasattr(value, "__len__"):
        return len(value)
    return 64  # A float's bits.


def _multiply(left: Any, right: Any) -> Any:
    for repeated, times in ((left, right), (right, left)):
        if not hasattr(repeated, "__len__"):
            continue
        if _size(repeated) * times > _MAX_BITS or any(isinstance(item, list | tuple) for item in repeated):
            raise OverflowError
    return left * right


def _power(left: Any, right: Any) -> Any:
    if isinstance(left, Fraction) or _size(left) * abs(right) > _MAX_BITS:
        raise OverflowError
    return left**right


def _round(value: Any, digits: int | None = None) -> Any:
    if digits is not None and abs(digits) > 400:
        raise OverflowError
    return round(value, digits)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{kind.__name__: kind for kind in (bool, dict, float, frozenset, int, list, set, str, tuple)},
    "abs": abs,
    "len": len,
    "max": max,
    "min": min,
    "round": _round,
    "sorted": sorted,
    "sum": sum,
    "math.fabs": math.fabs,
    "math.isclose": math.isclose,
    "math.sqrt": math.sqrt,
}
OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
}
DISPLAYS: Mapping[type[ast.AST], Callable[..., Any]] = {ast.List: list, ast.Tuple: tuple, ast.Set: set}
