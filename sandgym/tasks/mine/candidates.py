"""Which commits are tried, and in which order."""

import hashlib
from collections.abc import Sequence

from sandgym.grading.collateral.roles import is_test
from sandgym.tasks.generate.candidates import NOT_PRODUCT_CODE
from sandgym.tasks.mine.history import Commit

#: The seed shuffles this many neighbours at a time. Old commits come last, since fewer of them still run.
_SHUFFLED_TOGETHER = 50
#: A chain is drawn from a stretch of history with this many candidates for each stage.
_CANDIDATES_A_STAGE = 3


def is_product_code(path: str) -> bool:
    """Whether the name says that the file is Python, and neither a test, a build script nor an example."""
    return path.endswith(".py") and not is_test(path) and not NOT_PRODUCT_CODE.match_file(path)


def stretches(commits: Sequence[Commit], stages: int, seed: int, since: str) -> list[list[Commit]]:
    """Lists of candidates, oldest first, in the order in which to try them. Each list may make one task.

    Args:
        commits: The history, newest first.
        stages: How many commits make a task.
        seed: Fixes the order.
        since: The earliest day to take commits from, in ISO 8601.
    """
    length = 1 if stages == 1 else stages * _CANDIDATES_A_STAGE
    chosen = _single_commits(commits) if stages == 1 else list(filter(_is_candidate, _main_line(commits)))
    found = []
    # Counted from the oldest, the stretches stay as they are when the history grows.
    for end in range(len(chosen), 0, -length):
        start = max(0, end - length)
        stretch = [commit for commit in chosen[start:end] if commit.date >= since]
        if len(stretch) >= stages:
            order = hashlib.sha256(f"{seed} {stretch[0].sha}".encode()).digest()
            found.append((start // _SHUFFLED_TOGETHER, order, stretch[::-1]))
    return [stretch for _, _, stretch in sorted(found, key=lambda entry: entry[:2])]


def _is_candidate(commit: Commit) -> bool:
    return any(map(is_product_code, commit.paths)) and any(map(is_test, commit.paths))


def _main_line(commits: Sequence[Commit]) -> list[Commit]:
    """The newest commit and its first parents."""
    line = list(commits[:1])
    for commit in commits[1:]:
        if commit.sha == line[-1].parents[0]:
            line.append(commit)
    return line


def _single_commits(commits: Sequence[Commit]) -> list[Commit]:
    """Each change once: a merge only if its branch has no candidate, and no cherry-pick beside its source."""
    merges = _merges_that_stand_for_their_branch(commits)
    by_origin: dict[tuple[str, str], Commit] = {}
    for commit in filter(_is_candidate, commits):
        if len(commit.parents) == 1 or commit.sha in merges:
            by_origin.setdefault((commit.authored, commit.subject), commit)
    return list(by_origin.values())


def _merges_that_stand_for_their_branch(commits: Sequence[Commit]) -> set[str]:
    unvisited = {commit.sha: commit for commit in commits}
    merges = set()
    for merge in reversed(_main_line(commits)):
        del unvisited[merge.sha]
        branch = []
        pending = merge.parents[1:]
        while pending:
            commit = unvisited.pop(pending.pop(), None)
            if commit:
                branch.append(commit)
                pending += commit.parents
        if not any(len(commit.parents) == 1 and _is_candidate(commit) for commit in branch):
            merges.add(merge.sha)
    return merges
