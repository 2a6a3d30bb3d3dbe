"""Finds the tasks that are so alike that training on one would give away another."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from sandgym.records import CodingTask, SearchTask, Task
from sandgym.tasks.sets.fixes import fix_keys
from sandgym.tasks.sets.wording import similar_pairs, words_of

REASONS = ("twin", "commit", "fix", "function", "wording")

_SIMILAR = 0.8
_SIMILAR_WITH_ONE_ANSWER = 0.4
#: A prompt that more tasks share, such as "Make the tests pass", says nothing of their files or fields.
_MOST_WITH_ONE_PROMPT = 10


class Link(NamedTuple):
    """Two tasks that belong together, by their indexes, and why."""

    first: int
    second: int
    reason: str


def near_duplicates(tasks: Sequence[Task], ignore: Collection[str] = ()) -> Iterator[Link]:
    """Enough links to connect all tasks that belong together, but for the `REASONS` in `ignore`."""
    first_with: dict[Hashable, int] = {}
    for index, task in enumerate(tasks):
        for reason, key in _keys(task):
            first = first_with.setdefault((reason, key), index)
            if first != index and reason not in ignore:
                yield Link(first, index, reason)
    if "wording" not in ignore:
        yield from _by_wording(tasks)


def _keys(task: Task) -> Iterator[tuple[str, str]]:
    yield "twin", task.id
    if task.metadata.get("twin") is not None:
        yield "twin", str(task.metadata["twin"])
    if not isinstance(task, CodingTask):
        return
    for metadata in [task.metadata, *(stage.metadata for stage in task.stages)]:
        if metadata.get("commit"):
            yield "commit", str(metadata["commit"])
    yield from fix_keys(task)


def _by_wording(tasks: Sequence[Task]) -> Iterator[Link]:
    wordings = [words_of(request_of(task)) for task in tasks]
    uses = Counter(wordings)
    most_uses = min(_MOST_WITH_ONE_PROMPT, max(2, len(tasks) // 2))
    first_with: dict[tuple[str, ...], int] = {}
    for index, (task, wording) in enumerate(zip(tasks, wordings, strict=True)):
        has_own_content = type(task) is not Task and not isinstance(task, SearchTask)
        if not wording or (has_own_content and uses[wording] > most_uses):
            continue
        first = first_with.setdefault(wording, index)
        if first != index:
            yield Link(first, index, "wording")
    indexes = list(first_with.values())
    texts = [frozenset(wording) for wording in first_with]
    for one, other, similarity in similar_pairs(texts, _SIMILAR_WITH_ONE_ANSWER):
        first, second = indexes[one], indexes[other]
        if similarity >= _SIMILAR or _answers(tasks[first]) & _answers(tasks[second]):
            yield Link(first, second, "wording")


def request_of(task: Task) -> str:
    """What the task asks."""
    return task.question if isinstance(task, SearchTask) else task.prompt


def _answers(task: Task) -> set[tuple[str, ...]]:
    """Those that tell something: many unrelated questions have the answer "yes"."""
    if not isinstance(task, SearchTask):
        return set()
    return set(map(words_of, task.answers)) - {(), ("yes",), ("no",)}
