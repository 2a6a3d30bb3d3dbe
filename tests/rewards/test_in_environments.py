"""Graders, judges and advantages on the records of real episodes."""

import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import sandgym
from sandgym.records import SearchTask
from sandgym.rewards.answers import answer_f1, is_correct
from sandgym.rewards.calls import naive_any_call, well_formatted
from sandgym.rewards.judge.client import Judge
from sandgym.rewards.judged import answer_grader, answer_judge, diff_judge, turn_judge
from sandgym.rewards.math.comparing import math_correct
from tests.rewards.endpoint import NO, YES
from tests.rewards.test_farming import BY_PAGE, call, either_space, play, search_env


@either_space
def test_a_judge_decides_success_and_its_verdict_is_in_the_record(endpoint, actions):
    grader = answer_grader(Judge("m", endpoint.url), after=is_correct)
    with search_env(actions, [BY_PAGE], grader=grader) as env:
        assert play(env, [call(actions, "submit", answer="Mr Ilbrecht")]) == [1]
        assert env.unwrapped.episode.success
        assert json.loads(env.unwrapped.episode.grading)["reason"] == "It is so."


@pytest.mark.parametrize("failure", [500, "Looks fine"])
@pytest.mark.parametrize("role", ["grader", "turn", "deferred", "answer"])
def test_a_failed_judge_leaves_the_episode_unscored(endpoint, failure, role):
    endpoint.script(failure)
    judge = Judge("m", endpoint.url)
    settings = {
        "grader": {"grader": answer_grader(judge)},
        "turn": {"extra_rewards": [turn_judge(judge)]},
        "deferred": {"extra_rewards": [turn_judge(judge, deferred=True)]},
        "answer": {"extra_rewards": [answer_judge(judge)]},
    }[role]
    with search_env("mcp", [BY_PAGE], **settings) as env:
        env.reset()
        _, reward, _, truncated, info = env.step(
            [call("mcp", "search", query="Velmora"), call("mcp", "submit", answer="Mr Ilbrecht")]
        )
        assert (reward, truncated, "success" in info) == (0, True, False)
        assert "The judge m" in info["unscored"]
        assert sandgym.advantages([env.unwrapped.episode], "grpo") == [None]


@either_space
def test_deferred_judgements_run_together_and_are_credited_to_their_turns(endpoint, actions):
    together = threading.Barrier(3, timeout=60)

    def reply(request):
        together.wait()
        return YES if "Ilbrecht" in request["messages"][1]["content"].split("The turn to grade")[1] else NO

    endpoint.reply = reply
    hook = turn_judge(Judge("m", endpoint.url), deferred=True)
    with search_env(actions, [BY_PAGE], rewards=[hook]) as env:
        searches = [call(actions, "search", query=query) for query in ("cheese", "lighthouse", "zzzz")]
        assert play(env, [*searches, call(actions, "submit", answer="")]) == [0, 0, 0, 0.1]
        turns = env.unwrapped.episode.turns
    assert [turn.rewards.get("turn_judge") for turn in turns] == [0, 0.1, 0, None]
    assert turns[1].details["turn_judge"]["verdict"] == "yes"


def test_math_answers_decide_success_from_threads():
    task = SearchTask(id="half", question="What is half of one?", answers=[r"\frac{1}{2}"])

    def solved(reply):
        with sandgym.Env([task], [], math_correct) as env:
            env.reset()
            return env.step(reply)[4]["success"]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(solved, [r"It is $\boxed{0.5}$.", "2/4", "2"])) == [True, True, False]


def test_an_environment_with_every_hook_pickles_after_use(endpoint):
    judge = Judge("m", endpoint.url)
    judges = [make(judge) for make in (turn_judge, answer_judge, diff_judge)]
    hooks = [answer_f1, well_formatted, naive_any_call, *judges]
    steps = [call("mcp", "search", query="Velmora"), call("mcp", "submit", answer="Mr Ilbrecht")]
    with search_env("mcp", [BY_PAGE], grader=answer_grader(judge), extra_rewards=hooks) as env:
        assert play(env, steps) == pytest.approx([0.8, 3.2])
        with pickle.loads(pickle.dumps(env.unwrapped)) as copy:
            assert play(copy, steps) == pytest.approx([0.8, 3.2])


@either_space
def test_forked_branches_share_a_baseline(actions):
    with search_env(actions, [BY_PAGE]) as env:
        play(env, [call(actions, "submit", answer="Quessel")])
        group = [env.unwrapped.episode]
        env.reset()
        env.step(call(actions, "search", query="Velmora"))
        for answer in ("Tarn Ilbrecht", "Velmora"):
            with env.unwrapped.fork() as branch:
                branch.step(call(actions, "submit", answer=answer))
                group.append(branch.episode)
    expected = [[-2 / 3], [1 / 3, 0.5], [1 / 3, -0.5]]
    assert sandgym.advantages(group, "tree") == [pytest.approx(row) for row in expected]
