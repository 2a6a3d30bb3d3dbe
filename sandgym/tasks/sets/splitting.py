"""Splits tasks into a training and a test set, with no near-duplicates across the two."""

import datetime
import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from sandgym.records import CodingTask, SetupError, Task
from sandgym.tasks.loading import TaskSource, load_tasks
from sandgym.tasks.sets.duplicates import REASONS, Link, near_duplicates
from sandgym.tasks.sets.metadata import as_text, as_time, check_field, field_of, repository_of

DEFAULT_SHARE = 0.1

#: Tasks that go to one side together.
Group = list[Task]


class Split(NamedTuple):
    """The two sides of a split, each in the order of the source."""

    train: list[Task]
    test: list[Task]


def split_tasks(
    tasks: TaskSource,
    *,
    by: str = "seed",
    test: float | None = None,
    after: str | datetime.date | None = None,
    seed: int = 0,
    ignore: Collection[str] = (),
) -> Split:
    """Split tasks in two. Every task goes to one side, and its near-duplicates go with it.

    Args:
        tasks: Whatever `load_tasks` takes.
        by: `"seed"` splits at random. `"repository"` holds out whole repositories, and the name of any other
            field of the metadata whole values of that field. `"time"` holds out the newest tasks.
        test: The share of the tasks to hold out, 0.1 by default. It is met as nearly as the groups allow.
        after: With `by="time"`, in place of `test`: the ISO date or time from which tasks are held out.
        seed: Fixes the choice. It does not depend on the order of the tasks.
        ignore: Kinds of near-duplicate that may be parted: `"twin"`, `"commit"`, `"fix"`, `"function"`
            and `"wording"`.

    Returns:
        The training tasks and the test tasks. Neither list is empty.

    Raises:
        SetupError: A task lacks the metadata that `by` needs, or all tasks belong on one side.
    """
    return split_with_reasons(load_tasks(tasks), by, test, after, seed, ignore)[0]


def split_with_reasons(
    tasks: list[Task],
    by: str,
    test: float | None,
    after: str | datetime.date | None,
    seed: int,
    ignore: Collection[str],
) -> tuple[Split, Counter[str]]:
    """As `split_tasks`, with the number of tasks that each kind of near-duplicate tied to another."""
    ignore = [ignore] if isinstance(ignore, str) else ignore
    _check_arguments(by, test, after, ignore)
    in_order = sorted(tasks, key=lambda task: task.id)
    links = [*_sharing(_values(in_order, by), by), *near_duplicates(in_order, ignore)]
    groups, reasons = _connected(in_order, links)
    if len(groups) == 1:
        raise SetupError(_why_one_group(len(tasks), reasons, by))
    wanted = len(tasks) * (DEFAULT_SHARE if test is None else test)
    held_out = _newest(groups, wanted, after) if by == "time" else _at_random(groups, wanted, seed)
    test_ids = {task.id for group in held_out for task in group}
    split = Split([], [])
    for task in tasks:
        side = split.test if task.id in test_ids else split.train
        side.append(task)
    del reasons[by]
    return split, reasons


def time_of(task: Task) -> datetime.datetime:
    """The date of the task, or of its newest stage."""
    stages = task.stages if isinstance(task, CodingTask) else []
    times = []
    for metadata in [task.metadata, *(stage.metadata for stage in stages)]:
        given = metadata.get("date") or metadata.get("created_at")
        moment = as_time(given)
        if moment is not None:
            times.append(moment)
        elif given or not times:
            found = f"has {given!r:.60}" if given else "has none"
            raise SetupError(
                f"A split by time needs a `date` such as 2025-01-31 in the metadata, and {task.id} {found}."
            )
    return max(times)


def _check_arguments(by: str, test: float | None, after: object, ignore: Collection[str]) -> None:
    if test is not None and not (isinstance(test, int | float) and 0 < test < 1):
        raise SetupError(f"test must be a share above 0 and below 1, such as 0.1, not {test!r}.")
    if after is not None and (by != "time" or test is not None):
        raise SetupError("after works only in a split by time, and cannot be given together with test.")
    for reason in ignore:
        if reason not in REASONS:
            raise SetupError(f"ignore takes {', '.join(REASONS)}, not {reason!r}.")


def _values(tasks: Sequence[Task], by: str) -> list[Hashable]:
    """For each task, the value that it may not share with a task on the other side."""
    if by == "seed":
        return []
    if by == "time":
        return list(map(time_of, tasks))
    if by != "repository":
        check_field(tasks, by)
    values: list[Hashable] = []
    for task in tasks:
        value = repository_of(task) if by == "repository" else field_of(task, by)
        if value is None:
            raise SetupError(f"A split by {by} needs `{by}` in the metadata, and {task.id} has none.")
        values.append(as_text(value).strip().casefold())
    return values


def _sharing(values: list[Hashable], reason: str) -> Iterator[Link]:
    first_with: dict[Hashable, int] = {}
    for index, value in enumerate(values):
        yield Link(first_with.setdefault(value, index), index, reason)


def _connected(tasks: list[Task], links: Iterable[Link]) -> tuple[list[Group], Counter[str]]:
    """The groups that `links` make, and how often each reason joined two."""
    leaders = list(range(len(tasks)))

    def leader_of(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    reasons: Counter[str] = Counter()
    for link in links:
        first, second = leader_of(link.first), leader_of(link.second)
        if first != second:
            leaders[second] = first
            reasons[link.reason] += 1
    groups = defaultdict(list)
    for index, task in enumerate(tasks):
        groups[leader_of(index)].append(task)
    return list(groups.values()), reasons


def _why_one_group(count: int, reasons: Counter[str], by: str) -> str:
    if count == 1:
        return "One task cannot be split."
    if set(reasons) == {by}:
        return f"All {count:,} tasks have the same {by}. Split them another way, such as by seed."
    ties = ", ".join(f"{number:,} by {reason}" for reason, number in reasons.most_common())
    return f"All {count:,} tasks are tied together ({ties}). Add other tasks, or ignore a kind of tie."


def _at_random(groups: list[Group], wanted: float, seed: int) -> list[Group]:
    def rank(group: Group) -> bytes:
        return hashlib.sha256(f"{seed} {group[0].id!a}".encode()).digest()

    shuffled = sorted(groups, key=rank)
    held_out: list[Group] = []
    size = 0
    for group in shuffled:
        comes_closer = abs(size + len(group) - wanted) < abs(size - wanted)
        if comes_closer and len(held_out) < len(groups) - 1:
            held_out.append(group)
            size += len(group)
    return held_out or [min(shuffled, key=len)]


def _newest(groups: list[Group], wanted: float, after: object) -> list[Group]:
    """A group is as new as its newest task, so that all training tasks are older than the cut."""
    dated = [(max(map(time_of, group)), group) for group in groups]
    dated.sort(key=lambda pair: pair[0], reverse=True)
    if after is None:
        held_out = [dated[0][1]]
        size = len(held_out[0])
        for _, group in dated[1:-1]:
            if abs(size + len(group) - wanted) >= abs(size - wanted):
                break
            held_out.append(group)
            size += len(group)
        return held_out
    cut = as_time(after)
    if cut is None:
        raise SetupError(f"after must be an ISO date or time, such as 2025-01-31, not {after!r}.")
    held_out = [group for moment, group in dated if moment >= cut]
    if len(held_out) in (0, len(groups)):
        oldest, newest = dated[-1][0].date(), dated[0][0].date()
        raise SetupError(f"A cut at {after} leaves one side empty. Choose one from {oldest} to {newest}.")
    return held_out
