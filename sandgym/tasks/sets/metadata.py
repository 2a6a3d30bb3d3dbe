"""Reads tasks' metadata, and tests it against conditions such as `hops>=2`."""

import datetime
import difflib
import json
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sandgym.records import SetupError, Task

_CONDITION = re.compile(r"\s*([^<>!=]*[^<>!=\s])\s*(<=|>=|!=|==|=|<|>)\s*(.*?)\s*", re.DOTALL)
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_DAY_LENGTH = len("2000-01-01")

#: Conditions as text, or the value that each field must have. A list there means any of its items.
Where = str | Sequence[str] | Mapping[str, object]


def field_of(task: Task, name: str) -> object:
    """A field of the task's metadata, or `None`. Dots in `name` lead into tables."""
    if name in task.metadata:
        return task.metadata[name]
    value: object = task.metadata
    for part in name.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return value


def repository_of(task: Task) -> str | None:
    """The task's repository: `repository` in its metadata, or SWE-bench's `repo`."""
    name = task.metadata.get("repository") or task.metadata.get("repo")
    return str(name) if name else None


def check_field(tasks: Sequence[Task], name: str) -> None:
    """Raises `SetupError` if no task has this field, which is then more likely misspelt than meant."""
    if any(field_of(task, name) is not None for task in tasks):
        return
    known = sorted({str(field) for task in tasks for field in task.metadata})
    near = difflib.get_close_matches(name, known, 1)
    advice = f"Did you mean {near[0]!r}?" if near else f"Their fields: {', '.join(known) or 'none'}."
    raise SetupError(f"No task has {name!r} in its metadata. {advice:.400}")


def as_time(value: object) -> datetime.datetime | None:
    """An ISO date or time, taken as UTC if it has no zone. `None` for anything else."""
    try:
        moment = datetime.datetime.fromisoformat(str(value).strip())
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)


def as_text(value: object) -> str:
    """A value as it is written in a condition."""
    if isinstance(value, bool | dict | list):
        return json.dumps(value, sort_keys=True, default=str)
    return str(value)


class _Condition(NamedTuple):
    field: str
    sign: str
    wanted: str

    def holds(self, task: Task) -> bool:
        value = field_of(task, self.field)
        if value is None:
            return self.sign == "!="
        if self.sign in _ORDERS:
            return _ORDERS[self.sign](*self._comparable(task, value))
        items = value if isinstance(value, list | tuple) else [value]
        return any(map(self._equals, items)) == (self.sign == "=")

    def _equals(self, value: object) -> bool:
        if isinstance(value, bool):
            return as_text(value) == self.wanted.lower()
        if isinstance(value, int | float):
            return value == _as_number(self.wanted)
        if str(value).lower() in ("true", "false"):  # A table's cells are all text.
            return str(value).lower() == self.wanted.lower()
        return as_text(value).strip() == self.wanted

    def _comparable(self, task: Task, value: object) -> tuple[object, object]:
        numbers = _as_number(value), _as_number(self.wanted)
        if None not in numbers:
            return numbers
        own, wanted = as_time(value), as_time(self.wanted)
        if own is None or wanted is None:
            raise SetupError(
                f"{self.sign} compares two numbers, or two dates such as 2025-01-31. The {self.field} of "
                f"{task.id} is {value!r:.60}, and the condition has {self.wanted!r}."
            )
        if len(self.wanted) <= _DAY_LENGTH:
            return own.date(), wanted.date()
        return own, wanted


def matching(tasks: Sequence[Task], where: Where) -> list[Task]:
    """The tasks that meet every condition. Of several `=` on one field, any will do."""
    alternatives: dict[object, list[_Condition]] = defaultdict(list)
    for condition in _conditions(where):
        check_field(tasks, condition.field)
        alternatives[condition.field if condition.sign == "=" else condition].append(condition)
    kept = list(tasks)
    for conditions in alternatives.values():
        kept = [task for task in kept if any(condition.holds(task) for condition in conditions)]
    return kept


def _conditions(where: Where) -> Iterable[_Condition]:
    if isinstance(where, Mapping):
        for field, wanted in where.items():
            values = wanted if isinstance(wanted, list | tuple | set) else [wanted]
            if not values:
                raise SetupError(f"where gives no value for {field!r}.")
            for value in values:
                yield _Condition(field, "=", as_text(value))
        return
    for text in [where] if isinstance(where, str) else where:
        parts = _CONDITION.fullmatch(text) if isinstance(text, str) else None
        if parts is None:
            raise SetupError(
                f"{text!r:.80} is not a condition, such as 'hops=2' or 'date<2025-01-01'. "
                "In a shell, put it in quotes."
            )
        yield _Condition(parts[1], parts[2].replace("==", "="), parts[3])


def _as_number(value: object) -> float | None:
    for kind in (int, float):
        try:
            return kind(str(value))
        except ValueError:
            continue
    return None
