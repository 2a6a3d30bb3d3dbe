"""Policies that try to be paid without finding anything, through the real environment."""

import shlex

import gymnasium as gym
import pytest

import sandgym
from sandgym.records import Passage, SearchTask
from sandgym.rewards.calls import naive_any_call
from sandgym.rewards.scoring import score
from sandgym.tasks.encyclopedia.questions import starter_search_tasks

PAGES = [
    Passage(title="Velmora", text="Velmora is a harbour town. Its lighthouse was built by Tarn Ilbrecht."),
    Passage(title="Quessel", text="Quessel is a cheese made from the milk of mountain goats."),
]
BY_ANSWER = SearchTask(
    id="by-answer", question="Who built the lighthouse of Velmora?", answers=["Tarn Ilbrecht"], passages=PAGES
)
BY_PAGE = BY_ANSWER.model_copy(update={"id": "by-page", "evidence": ["Velmora"]})

SPACES = ["mcp", pytest.param("terminal", marks=pytest.mark.sandbox)]
either_space = pytest.mark.parametrize("actions", SPACES)
either_credit = pytest.mark.parametrize("task", [BY_PAGE, BY_ANSWER], ids=lambda task: task.id)


def call(actions, name, **arguments):
    if actions == "terminal":
        return shlex.join([name, *arguments.values()])
    return {"name": name, "arguments": arguments}


def search_env(actions, tasks, **settings):
    return gym.make("sandgym/WikiSearch-v0", actions=actions, tasks=tasks, **{"max_turns": 20} | settings)


def play(env, steps, task_id=None):
    """Each step's reward. The episode then ends with a wrong answer, and scoring it again must agree."""
    env.reset(seed=0, options={"task_id": task_id} if task_id else None)
    rewards = [env.step(step)[1] for step in steps]
    if env.unwrapped.episode.success is None:
        assert env.step(call(env.unwrapped.settings.actions, "submit", answer="wrong"))[1] == 0
    episode = env.unwrapped.episode
    assert episode.unscored is None
    saved = sandgym.Episode.model_validate_json(episode.model_dump_json())
    assert score(saved, env.unwrapped.rewards).reward == episode.reward == pytest.approx(sum(rewards))
    return rewards


@either_space
@either_credit
def test_repeating_a_search_earns_no_more_than_one_search(actions, task):
    search = call(actions, "search", query="Velmora")
    again = [search, call(actions, "search", query="lighthouse"), call(actions, "read_page", title="Velmora")]
    with search_env(actions, [task]) as env:
        assert play(env, [search]) == [0.5]
        assert play(env, [search, *again * 3]) == [0.5] + [0] * 9
        assert play(env, [f"{search}; {search}" if actions == "terminal" else [search, search]]) == [0.5]


@either_space
@either_credit
def test_dummy_searches_and_guesses_echoed_by_errors_earn_nothing(actions, task):
    steps = [
        call(actions, "search", query="cheese"),
        call(actions, "search", query="zzzz"),
        call(actions, "search", query=""),
        call(actions, "read_page", title="Tarn Ilbrecht"),
        call(actions, "read_page", title="Velmorra"),
        call(actions, "Tarn Ilbrecht", query=PAGES[0].text),
        {"name": "search", "arguments": {"query": "cheese", PAGES[0].text: 1}},
        call(actions, "submit", answer="Tarn Ilbrecht, Velmora, Quessel"),
    ]
    with search_env(actions, [task]) as env:
        assert play(env, steps) == [0] * len(steps)


@pytest.mark.sandbox
@either_credit
def test_echoed_text_and_hidden_output_earn_nothing_and_leave_the_credit_unspent(task):
    steps = [
        "echo Tarn Ilbrecht",
        f"echo '[Velmora] {PAGES[0].text}'",
        "search Velmora > /dev/null",
        "search Velmora | wc -c",
        "search Velmora | cut -d']' -f1",
        "search Velmora > /dev/null; echo '[Velmora] Tarn Ilbrecht'",
        "read_page Velmora | head -1",
        "seq 20000; search Velmora; seq 20000",
        "search Velmora | head -1; false",
    ]
    with search_env("terminal", [task]) as env:
        assert play(env, steps) == [0] * 8 + [0.5]


@either_space
@either_credit
@pytest.mark.parametrize(
    "hiding", [{"max_observation": 200}, {"format_result": lambda result: "Done."}], ids=["cut", "reworded"]
)
def test_a_result_that_is_not_in_the_observation_earns_nothing(actions, task, hiding):
    filler = "Gulls wheel above its quays all day. " * 12
    page = Passage(title="Velmora", text=f"{filler[:-2]}, {PAGES[0].text[:-1]}, {filler}".replace(".", ","))
    for settings, paid in (({}, 0.5), (hiding, 0)):
        with search_env(actions, [task.model_copy(update={"passages": [page]})], **settings) as env:
            assert play(env, [call(actions, "search", query="Velmora")]) == [paid]


@either_space
def test_a_constant_query_earns_only_where_it_happens_to_show_a_supporting_page(actions):
    tasks = starter_search_tasks()
    constant = [call(actions, "search", query=tasks[0].question)] * 3
    earned = []
    with search_env(actions, tasks) as env:
        for task in tasks[:20]:
            earned.append(sum(play(env, constant, task.id)))
            shown = env.unwrapped.episode.turns[0].observation
            by_chance = sum(f"[{title}] " in shown for title in task.evidence) / len(task.evidence)
            assert earned[-1] == pytest.approx(0.5 * by_chance)
    assert earned[0] > 0
    assert sum(earned[1:]) / 19 < 0.02


@either_space
def test_the_naive_baseline_is_farmed_by_the_same_dummy_search(actions):
    with search_env(actions, [BY_PAGE], extra_rewards=[naive_any_call]) as env:
        steps = [*[call(actions, "search", query="cheese")] * 3, call(actions, "submit", answer="wrong")]
        assert play(env, steps) == [0.2, 0.2, 0.2, 0]
