"""`prompt=`: the compact prompt, and a user's own."""

import json
from typing import Literal

import pytest

import sandgym
from sandgym import SetupError
from sandgym.tasks.encyclopedia import starter_search_tasks
from sandgym.training.environments import opening_messages
from tests.trainers import toy
from tests.trainers.scripts import say

QUESTIONS = starter_search_tasks(3)


def opening(env):
    with env:
        env.reset(seed=0)
        return "\n".join(message["content"] for message in opening_messages(env))


def own(episode):
    return f"{episode.task.question} {len(episode.tools)} {episode.token_budget}"


@pytest.mark.sandbox
@pytest.mark.parametrize("actions", ["mcp", "terminal"])
@pytest.mark.parametrize("name", ["coding", "search", "conduct"])
def test_compact_is_far_shorter_and_keeps_every_tool_rule_and_limit(name, actions):
    settings = {"actions": actions, "parser": "tool_call", "token_budget": 777}
    env = sandgym.make_env(name, prompt="compact", **settings)
    compact = opening(env)
    assert len(compact) < 0.6 * len(opening(sandgym.make_env(name, **settings)))
    tools = [tool["function"]["name"] for tool in env.episode.tools]
    for text in [*tools, *(reward.rule for reward in env.rewards), "777 tokens", " turns."]:
        assert text in compact


@pytest.mark.sandbox
def test_compact_coding_states_what_is_charged():
    limits = {"scope": ["src/*"], "off_limits": ["keys/*"], "protected": ["data/*"]}
    task = sandgym.CodingTask(id="t", prompt="Fix it.", files={"keys/a": "a"}, test_command="check", **limits)
    compact = opening(sandgym.Coding([task], prompt="compact"))
    charged = "reformatting, comment churn, scratch files, debug output, dead code, swallowed errors"
    for text in ["only: src/*", "off limits: keys/*", "tests: data/*", "`check`", charged, "weakening"]:
        assert text in compact


def test_a_users_tool_keeps_its_description_and_types():
    def sort(names: list[str], order: Literal["up", "down"] = "up", top: int | None = None) -> str:
        """Sort names."""

    compact = opening(sandgym.WikiSearch(QUESTIONS, prompt="compact", extra_tools=[sort]))
    assert 'sort(names: array, order?: "up"|"down", top?: integer): Sort names.' in compact


def test_nothing_is_added_to_a_users_prompt_also_in_a_mixture():
    members = {
        "own": sandgym.WikiSearch(QUESTIONS[:1], prompt=own, token_budget=500),
        "full": sandgym.WikiSearch(QUESTIONS[1:]),
    }
    player = sandgym.TokenPlayer(sandgym.Mixture(members), toy.Tokenizer())
    ids = [task.id for task in QUESTIONS[:2]]
    rollouts = player.play(toy.replying(say("submit", answer="?")), ids, 1, method="grpo")
    short, full = (toy.text_of(each.rows[0].ids[: each.rows[0].prompt_length]) for each in rollouts)
    assert short == f"<|im_start|>user\n{QUESTIONS[0].question} 3 500<|im_end|>\n<|im_start|>assistant\n"
    assert "The tools in full" in full


def test_a_prompt_may_be_async_build_on_the_default_and_hold_examples():
    async def with_example(episode):
        system, task = episode.prompt
        return [system, {"role": "user", "content": "1+1?"}, {"role": "assistant", "content": "2"}, task]

    observation, info = sandgym.WikiSearch(QUESTIONS, prompt=with_example, system_prompt="Mine.").reset()
    assert [message["content"] for message in info["messages"]] == ["Mine.", "1+1?", "2", observation]
    assert observation.endswith("You have 10 turns.")


@pytest.mark.parametrize(
    "returned", [None, [], ["text"], [{"role": "system", "content": "x"}], [{"role": "user", "content": 1}]]
)
def test_what_is_no_prompt_is_refused(returned):
    with pytest.raises(SetupError, match="prompt"):
        sandgym.WikiSearch(QUESTIONS, prompt=lambda episode: returned).reset()


@pytest.mark.parametrize("settings", [{"prompt": "short"}, {"prompt": 3}, {"k": 0}, {"k": 11}, {"k": "1"}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(SetupError, match=f"^{next(iter(settings))}"):
        sandgym.WikiSearch(QUESTIONS, **settings)


def test_the_command_takes_a_prompt_and_resuming_notices_a_change(command, tmp_path):
    line = ["run", "search", "--policy", "oracle", "--limit", 1, "--out", tmp_path]
    assert command(*line, "--prompt", "tests.envs.test_prompts:own").returncode == 0
    (episode,) = sandgym.Run(tmp_path)
    assert episode.prompt == [{"role": "user", "content": f"{episode.task.question} 3 None"}]
    for changed in ({}, {"prompt": "compact"}):
        with pytest.raises(SetupError, match="prompt"):
            sandgym.run("search", "oracle", tmp_path, limit=1, **changed)


def with_own_argument(prompt, **settings):
    return sandgym.WikiSearch(QUESTIONS, system_prompt=prompt, **settings)


def test_a_factorys_own_prompt_argument_is_still_stored(tmp_path):
    sandgym.run("tests.envs.test_prompts:with_own_argument", "noop", tmp_path, limit=1, prompt="Mine.")
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["arguments"]["prompt"] == "Mine."


def test_k_is_the_default_number_of_hits_and_the_agent_may_name_another():
    env = sandgym.WikiSearch(k=2)
    _, info = env.reset(seed=0)
    assert info["tools"][0]["function"]["parameters"]["properties"]["k"]["default"] == 2
    assert len(env.step(say("search", query="river"))[0].splitlines()) == 2
    assert len(env.step(say("search", query="river", k=4))[0].splitlines()) == 4


def test_hops_choose_how_many_pages_a_question_needs():
    assert [len(task.evidence) for task in starter_search_tasks(4, hops=[1, 3])] == [1, 3, 1, 3]
    assert {len(task.evidence) for task in starter_search_tasks(182, hops=2)} == {2}
    assert starter_search_tasks(3, hops=[1, 2, 3]) == QUESTIONS
    assert starter_search_tasks(3, hops=2)[0].id != QUESTIONS[0].id
    for bad in (0, 4, [], "2", None):
        with pytest.raises(SetupError, match="hops"):
            starter_search_tasks(3, hops=bad)
