"""Equal work sees and earns the same in both action spaces."""

import re
import shlex

import pytest

import sandgym
from tests.envs.shop import call

pytestmark = pytest.mark.sandbox

TITLES = [f"Town{number}" for number in range(16)]
TASK = sandgym.SearchTask(
    id="towns",
    question="Which town?",
    answers=["none"],
    evidence=TITLES,
    passages=[sandgym.Passage(title=title, text=f"{title} has a river. " * 20) for title in TITLES],
)


@pytest.mark.parametrize(("limit", "separator"), [(500, "; "), (500, "; echo ---; "), (60, " && ")])
def test_chained_searches_earn_what_as_many_calls_do(limit, separator):
    command = separator.join(shlex.join(["search", title]) for title in TITLES)
    actions = {"mcp": [call("search", query=title) for title in TITLES], "terminal": command}
    earned = {}
    for space, action in actions.items():
        with sandgym.WikiSearch([TASK], actions=space, max_observation=limit) as env:
            env.reset()
            earned[space] = env.step(action)[1]
    assert earned["terminal"] == earned["mcp"] == (0.5 if limit == 500 else 0)


@pytest.mark.parametrize("size", [501, 5000, 1_000_000])
def test_other_output_gets_the_room_of_one_result_and_a_true_count(size):
    with sandgym.WikiSearch([TASK], actions="terminal", max_observation=500) as env:
        env.reset()
        observation, *_, info = env.step(f"head -c {size} /dev/zero | tr '\\0' x")
    missing = int(re.search(r"(\d+) characters cut", observation)[1])
    assert (observation.count("x") + missing, info["results"][0]["truncated"]) == (size, True)
    assert len(observation) <= 500
