"""`sandgym.compare`: any number of arms on the same tasks, read from folders or played now."""

import itertools
import os
import string
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

from sandgym.analysis.pairing import ArmRows, Episodes
from sandgym.analysis.results import ClearDifference, Comparison, Comparisons
from sandgym.analysis.two_arms import FAMILY, compare_two, group_of, side
from sandgym.atomic import replacing
from sandgym.records import SetupError
from sandgym.rollouts.arms import ArmSettings, run_arms
from sandgym.rollouts.environments import EnvSource
from sandgym.rollouts.player import Policy
from sandgym.runs.arms import COMPARISON, MAX_ARMS, arm_folders
from sandgym.runs.format import encode

Folder = str | os.PathLike[str]


@overload
def compare(episodes_a: Episodes, episodes_b: Episodes, *, by: str | None = ...) -> Comparison: ...
@overload
def compare(
    a: Episodes, b: Episodes, c: Episodes, /, *more: Episodes, by: str | None = ..., all_pairs: bool = ...
) -> Comparisons: ...
@overload
def compare(
    arms: Mapping[str, Episodes] | Folder, /, *, by: str | None = ..., all_pairs: bool = ...
) -> Comparisons: ...
@overload
def compare(
    episodes_a: EnvSource,
    *,
    out: Folder,
    policy: Policy | str | None = ...,
    arms: ArmSettings | None = ...,
    by: str | None = ...,
    all_pairs: bool = ...,
    **arguments: Any,
) -> Comparisons: ...
def compare(
    episodes_a: Any,
    episodes_b: Any = None,
    *more: Episodes,
    out: Folder | None = None,
    policy: Policy | str | None = None,
    arms: ArmSettings | None = None,
    by: str | None = FAMILY,
    all_pairs: bool = False,
    **arguments: Any,
) -> Comparison | Comparisons:
    """Pair the episodes of two or more arms by task and seed, and say how each differs from the first.

    ```
    compare(run_a, run_b, ...)
    compare({"before": run_a, "after": run_b, ...})
    compare("coding", policy=policy, arms={"long": {}, "short": {"max_turns": 5}}, out="runs/turns")
    ```

    Args:
        episodes_a: The first arm: a run folder, a `Run`, or any episodes. Or all the arms, as a mapping from
            their names or as a folder that `compare` wrote. With `out`, the environment, as for `run`.
        episodes_b: The second arm.
        *more: Further arms.
        out: Play the arms first, each into a run folder inside this one. The same call resumes them.
        policy: Who plays, as for `run`.
        arms: Each arm's name, with what it changes: any setting of the environment, `env`, `policy`, or an
            endpoint's fields, such as `model`. The default is one arm for each action space.
        by: Also compare the tasks of each value of this key of their `metadata`, or `None` not to.
        all_pairs: Compare every arm with every other, and not just with the first.
        **arguments: Those of `run`, such as `samples` and `tasks`, for every arm.

    Returns:
        For two arms given by position, their `Comparison`: each measure and label on both sides with a 95%
        interval and a verdict, the tasks that flipped, and notes. Otherwise `Comparisons`, which has one of
        those for each two arms that were compared. Verdicts allow for how much was compared.

    Raises:
        SetupError: If an arm has no episodes or cannot be played, or two share no task.
    """
    if out is not None:
        if episodes_b is not None:
            raise SetupError("With out=, compare plays one environment: give its variants as arms=.")
        found = compare_arms(run_arms(episodes_a, policy, out, arms, **arguments), by, all_pairs)
        store(found, Path(out))
        return found
    if policy is not None or arms is not None or arguments:
        raise SetupError("To play the arms, say where to write them: out=FOLDER.")
    if episodes_b is None:
        return compare_arms(_named_arms(episodes_a), by, all_pairs)
    found = compare_arms([episodes_a, episodes_b, *more], by, all_pairs)
    return found if more else found.comparisons[0]


def compare_arms(
    given: Mapping[str, Episodes] | Sequence[Episodes], by: str | None, all_pairs: bool
) -> Comparisons:
    """As `compare`, for arms that have been played, with or without names."""
    if not 2 <= len(given) <= MAX_ARMS:
        raise SetupError(f"A comparison has from 2 to {MAX_ARMS} arms, not {len(given)}.")
    if isinstance(given, Mapping):
        arms = [ArmRows.read(episodes, str(name)) for name, episodes in given.items()]
    else:
        arms = [
            ArmRows.read(episodes, name) for name, episodes in zip(string.ascii_letters, given, strict=False)
        ]
        _name_by_what_differs(arms)
    _check_key(arms[0], by)
    pairs = list(itertools.combinations(arms, 2))
    if not all_pairs:
        pairs = [(arms[0], arm) for arm in arms[1:]]
    comparisons = [compare_two(a, b, by, among=len(pairs)) for a, b in pairs]
    return Comparisons(
        arms=[side(arm) for arm in arms], comparisons=comparisons, differences=list(_clear(comparisons))
    )


def store(found: Comparisons, folder: Path) -> None:
    """Write `comparison.json`. Format 1 is one `Comparison`, and format 2 is `Comparisons`."""
    version = 1 if len(found.arms) == 2 else 2
    with replacing(folder / COMPARISON) as draft:
        draft.write_bytes(encode({"format": version} | found.as_json()))


def _named_arms(given: object) -> Mapping[str, Episodes]:
    if isinstance(given, Mapping):
        return given
    folders = arm_folders(Path(given)) if isinstance(given, str | os.PathLike) else {}
    if not folders:
        raise SetupError(
            "compare takes two or more runs, a mapping of names to runs, a folder that it wrote, "
            f"or an environment with out=. It was given only {given!r:.80}."
        )
    return folders


def _name_by_what_differs(arms: list[ArmRows]) -> None:
    """By their action spaces or else their folders, if those tell them apart."""
    spaces = {min(arm.action_spaces): arm for arm in arms if len(arm.action_spaces) == 1}
    folders = {str(arm.run.path): arm for arm in arms if arm.run}
    for named in (spaces, folders):
        if len(named) == len(arms):
            for name, arm in named.items():
                arm.name = name
            return


def _check_key(first_arm: ArmRows, by: str | None) -> None:
    tasks = [opening.task for opening in first_arm.openings.values()]
    if by in (None, FAMILY) or not tasks or any(group_of(task, by) is not None for task in tasks):
        return
    known = ", ".join(sorted(tasks[0].metadata)) or "nothing"
    raise SetupError(f"No task has {by!r} in its metadata to split by. The first has: {known}.")


def _clear(comparisons: list[Comparison]) -> Iterator[ClearDifference]:
    for found in comparisons:
        for group, metrics in [(None, found.metrics), *found.groups.items()]:
            for name, difference in metrics.items():
                if difference.is_clear:
                    yield ClearDifference(
                        a=found.a.label, b=found.b.label, group=group, metric=name, difference=difference
                    )
