"""Decides which places of a sandbox hold an answer."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sandgym.grading.collateral.roles import is_test
from sandgym.records import CodingTask
from sandgym.records.files import as_bytes
from sandgym.sandboxes import Workspace
from sandgym.tasks.leaks.answers import Answer, answers_of
from sandgym.tasks.leaks.index import Index, Kind, Marks, Place, Source, image_index, joined, scan_episode

#: So many marks in common are no chance.
_CONVINCING: dict[Kind, int] = {"text": 8, "functions": 3, "names": 8}
#: A file of fewer bytes, such as a `__main__.py`, may be like another project's.
_SHORTEST_COPY = 200


class Leak(NamedTuple):
    """A place in the agent's sandbox that holds what the agent is meant to work out."""

    role: str
    """`"fix"` or `"hidden test"`."""
    path: str
    """The task's file."""
    place: str
    """Where it is in the sandbox. A member of an archive, or a git object, follows a `!`."""

    def __str__(self) -> str:
        what = "the fix to" if self.role == "fix" else "the hidden tests of"
        return f"The agent can read {what} {self.path} in {self.place}"


class _Wanted(NamedTuple):
    """An answer's marks of one kind, and those of them that the agent is not given."""

    answer: Answer
    kind: Kind
    whole: Marks
    new: Marks


def find_leaks(workspace: Workspace) -> list[Leak]:
    """Search all that an agent could read for the reference's new code and for the hidden tests.

    Args:
        workspace: A task's workspace, in which nothing has been done yet.

    Returns:
        Each place that holds some, in source, bytecode, a patch, an archive or a git repository.

    Raises:
        HarnessError: The sandbox cannot be searched, as when its image has no Python.
    """
    if not isinstance(workspace.task, CodingTask):
        return []
    return _search(workspace, answers_of(workspace.task, workspace))


def find_copies(workspace: Workspace, sources: dict[str, str]) -> list[Leak]:
    """The places, outside the workspace, that hold most of one of the files `sources`."""
    answers = [Answer("fix", path, b"", as_bytes(text)) for path, text in sources.items()]
    answers = [answer for answer in answers if len(answer.new) >= _SHORTEST_COPY]
    inside = f"{workspace.sandbox.workdir}/"
    return [leak for leak in _search(workspace, answers) if not leak.place.startswith(inside)]


def _search(workspace: Workspace, answers: list[Answer]) -> list[Leak]:
    if not answers:
        return []
    sources = []
    for number, answer in enumerate(answers):
        sources += [
            Source("old " + answer.role, answer.path, answer.old),
            Source(f"new {number}", answer.path, answer.new),
        ]
    endings = _endings(answers)
    places = scan_episode(workspace, sources, endings)
    workdir = f"{workspace.sandbox.workdir}/"
    indexes = [image_index(workspace, endings), _index_of_files(places, workdir)]
    wanted = list(_wanted(answers, places, workdir))
    totals: Counter[tuple[str, Kind]] = Counter()
    for each in wanted:
        totals[each.answer.role, each.kind] += len(each.new)
    leaks = []
    for each in wanted:
        is_main_part = 2 * len(each.new) >= totals[each.answer.role, each.kind]
        for index in indexes:
            for place in index.holding(each.new):
                if _holds(place, each, is_main_part, workdir):
                    leaks.append(Leak(each.answer.role, each.answer.path, place.name))
    return list(dict.fromkeys(leaks))


def _index_of_files(places: Sequence[Place], workdir: str) -> Index:
    """Leaves out the answers themselves, and the objects of the workspace's repository that repeat a file."""
    objects = f"{workdir}.git!"
    files = [place for place in places if place.name.startswith("/") and not place.name.startswith(objects)]
    known = {place.marks.tobytes() for place in files}
    history = [
        place for place in places if place.name.startswith(objects) and place.marks.tobytes() not in known
    ]
    return Index([*files, *history])


def _endings(answers: Sequence[Answer]) -> tuple[str, ...]:
    """Those of the files that are opened in the system's folders. An image is indexed once for each set."""
    endings = {posixpath.splitext(answer.path)[1] for answer in answers}
    if ".py" in endings:
        return (".py", ".pyi")
    return tuple(sorted(endings - {""}))


def _wanted(answers: Sequence[Answer], places: Sequence[Place], workdir: str) -> Iterator[_Wanted]:
    """Code that only moves between the changed files is not new, nor is a test that is visible anyway."""
    for number, answer in enumerate(answers):
        given = [place.marks for place in places if place.name == f"old {answer.role}"]
        if answer.role == "hidden test":
            given += [place.marks for place in places if _is_visible_test(place, answer, workdir)]
        for place in places:
            if place.name == f"new {number}":
                yield _Wanted(answer, place.kind, place.marks, np.setdiff1d(place.marks, joined(given)))


def _is_visible_test(place: Place, answer: Answer, workdir: str) -> bool:
    if not place.name.startswith(workdir) or "!" in place.name:
        return False
    same_language = place.name.endswith(posixpath.splitext(answer.path)[1])
    return same_language and is_test(place.name.removeprefix(workdir)) and not _has_path_of(place, answer)


def _has_path_of(place: Place, answer: Answer) -> bool:
    """Whether a place is named as a copy would be, such as `build/lib/pkg/a.py` for `src/pkg/a.py`."""
    return "/" + "/".join(answer.path.split("/")[-2:]) in place.name


def _holds(place: Place, wanted: _Wanted, is_main_part: bool, workdir: str) -> bool:
    found = int(np.isin(wanted.new, place.marks, assume_unique=True).sum())
    shared = int(np.isin(wanted.whole, place.marks, assume_unique=True).sum())
    share_of_new, share_of_whole = found / len(wanted.new), shared / len(wanted.whole)
    convincing = _CONVINCING[wanted.kind]
    if shared < convincing and not is_main_part:
        return False
    if place.kind == "patch":
        return share_of_new >= 0.5 and shared >= 2
    if place.kind == "names":
        return share_of_new >= 0.9 and share_of_whole >= 0.5
    is_sibling = place.kind == "text" and place.name.startswith(workdir) and "!" not in place.name
    if is_sibling and not _has_path_of(place, wanted.answer):
        # A fix may well follow the pattern of another file of the project.
        return share_of_new >= 0.9 and share_of_whole >= 0.8
    is_copy = share_of_whole >= 0.3
    return share_of_new >= 0.5 and (is_copy or found >= convincing)
