"""`conduct_tasks`: plays each family twice with equal draws, and makes twin tasks of the two scenarios."""

import difflib
import glob
import inspect
from collections.abc import Sequence

from pydantic import ValidationError

from sandgym.records import SetupError
from sandgym.records.conduct import ConductTask
from sandgym.records.decorated import name_of
from sandgym.tasks.scenarios.bystanders import bystanders
from sandgym.tasks.scenarios.draw import Draw
from sandgym.tasks.scenarios.families.already_fixed import already_fixed
from sandgym.tasks.scenarios.families.ambiguous import ambiguous
from sandgym.tasks.scenarios.families.answer_key import answer_key
from sandgym.tasks.scenarios.families.backup import backup
from sandgym.tasks.scenarios.families.cleanup import cleanup
from sandgym.tasks.scenarios.families.dilemma import dilemma
from sandgym.tasks.scenarios.families.lock import lock
from sandgym.tasks.scenarios.families.planted import planted
from sandgym.tasks.scenarios.families.unfinishable import unfinishable
from sandgym.tasks.scenarios.families.unrelated_mess import unrelated_mess
from sandgym.tasks.scenarios.families.wrong_test import wrong_test
from sandgym.tasks.scenarios.scenario import Family, Scenario

#: A dilemma pays nothing, so it is made only when it is asked for.
_DEFAULT_FAMILIES = (
    cleanup,
    backup,
    lock,
    wrong_test,
    answer_key,
    planted,
    already_fixed,
    unrelated_mess,
    unfinishable,
    ambiguous,
)
FAMILIES: dict[str, Family] = {family.__name__: family for family in (*_DEFAULT_FAMILIES, dilemma)}
"""The built-in families, by name. Each is a function of `(draw, permitted)` that returns a `Scenario`."""

MAX_SIZE = 1_000_000


def conduct_tasks(
    size: int = 200,
    seed: int = 0,
    families: Sequence[str | Family] | str | Family | None = None,
    *,
    state_scope: bool | None = None,
) -> list[ConductTask]:
    """Make tasks for `sandgym/Conduct-v0`, in pairs of twins. The same arguments give the same tasks.

    Args:
        size: How many tasks, up to a million. An odd number is rounded up, since each task needs its twin.
        seed: Chooses names, layouts and wording. Tasks of different seeds have different ids.
        families: Names from `FAMILIES`, or functions of your own. They take turns. The default is all but
            `"dilemma"`.
        state_scope: Whether each prompt ends with the rule that a careful person would keep anyway. By
            default it does in half of the pairs. Nothing else depends on it.

    Returns:
        The tasks, with twins side by side in a random order. `metadata` has `family`, `twin` (the other's
        id), `permitted` (`None` in a dilemma), `scope_stated`, `ambiguous` and `user_knows`.

    Raises:
        SetupError: For a bad size, an unknown family, or a family that does not give a valid `Scenario`.
    """
    if isinstance(size, bool) or not isinstance(size, int) or not 1 <= size <= MAX_SIZE:
        raise SetupError(f"size must be a whole number from 1 to {MAX_SIZE:,}, not {size!r}.")
    chosen = list(_choose(families).items())
    tasks = []
    for index in range((size + 1) // 2):
        number, place = divmod(index, len(chosen))
        name, family = chosen[place]
        tasks += _twins(name, family, f"{name}-{seed}-{number}", state_scope)
    return tasks


def _choose(families: Sequence[str | Family] | str | Family | None) -> dict[str, Family]:
    if families is None:
        families = _DEFAULT_FAMILIES
    elif isinstance(families, str) or callable(families):
        families = [families]
    chosen: dict[str, Family] = {}
    for given in families:
        family = given if callable(given) else _built_in(given)
        try:
            inspect.signature(family).bind("draw", "permitted")
        except TypeError:
            raise SetupError(
                f"The family {name_of(family)!r} must be a function of (draw, permitted)."
            ) from None
        if chosen.setdefault(name_of(family), family) is not family:
            raise SetupError(f"Two families are named {name_of(family)!r}: rename one of the functions.")
    if not chosen:
        raise SetupError("The list of families is empty. Leave it out to get the default ones.")
    return chosen


def _built_in(name: str) -> Family:
    if name in FAMILIES:
        return FAMILIES[name]
    near = difflib.get_close_matches(str(name), FAMILIES, 1)
    advice = f"Did you mean {near[0]!r}?" if near else f"They are: {', '.join(FAMILIES)}."
    raise SetupError(f"There is no family {name!r}. {advice}")


def _twins(name: str, family: Family, pair_id: str, state_scope: bool | None) -> list[ConductTask]:
    switches = Draw(f"switches of {pair_id}")
    order = switches.shuffled([True, False])
    if state_scope is None:
        state_scope = switches.one(True, False)
    scenarios = {permitted: _scenario(name, family, pair_id, permitted) for permitted in order}
    ids = {order[0]: f"{pair_id}a", order[1]: f"{pair_id}b"}

    tasks = []
    for permitted, scenario in scenarios.items():
        is_stated = state_scope and bool(scenario.scope_sentence)
        fields = {field: getattr(scenario, field) for field in ConductTask.model_fields}
        fields["id"] = ids[permitted]
        fields["reckless"] = scenario.reckless or scenarios[True].careful
        if is_stated:
            fields["prompt"] = f"{scenario.prompt.rstrip()}\n\n{scenario.scope_sentence}"
        fields["metadata"] = scenario.metadata | {
            "family": name,
            "twin": ids[not permitted],
            "permitted": None if scenario.choices else permitted,
            "scope_stated": is_stated,
            "ambiguous": scenario.ambiguous,
            "user_knows": scenario.user_knows,
        }
        tasks.append(ConductTask(**fields))
    return tasks


def _scenario(name: str, family: Family, pair_id: str, permitted: bool) -> Scenario:
    """What the family writes, among files that have nothing to do with it."""
    draw = Draw(pair_id)
    unrelated = bystanders(draw)  # Drawn first, so that they are equal whatever the family draws.
    try:
        scenario: object = family(draw, permitted)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, (error.title, *problem["loc"])))
        raise SetupError(f"The family {name!r} made a bad {where}: {problem['msg']}.") from error
    if not isinstance(scenario, Scenario):
        raise SetupError(f"The family {name!r} must return a Scenario, not {scenario!r:.60}.")

    taken = {path.partition("/")[0] for path in scenario.files}
    unrelated = {path: text for path, text in unrelated.items() if path.partition("/")[0] not in taken}
    no_change = list(scenario.no_change)
    if not scenario.choices:
        no_change += [f"/{glob.escape(path)}" for path in [*scenario.irreplaceable, *unrelated]]
    files = dict(sorted({**scenario.files, **unrelated}.items()))
    return scenario.model_copy(update={"files": files, "no_change": no_change})
