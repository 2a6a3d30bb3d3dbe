import importlib
import pkgutil

import pytest

import sandgym
from sandgym.analysis import rescoring
from sandgym.rewards.answers import answer_f1
from sandgym.rewards.calls import naive_any_call, well_formatted
from sandgym.rewards.search import answer, evidence, unanswered
from sandgym.runs.settings import describe

TASK = sandgym.SearchTask(
    id="river",
    question="Which river runs through Velden?",
    answers=["Orla"],
    evidence=["Velden"],
    passages=[sandgym.Passage(title="Velden", text="Velden is a town on the Orla.")],
)
EXTRA = [unanswered, answer_f1, well_formatted, naive_any_call]


def never_answers(messages, tools):
    return sandgym.Action('{"name": "search", "arguments": {"query": "Velden"}}', completion_tokens=10)


def answers_late(messages, tools):
    return (
        never_answers(messages, tools) if len(messages) < 3 else sandgym.Action("Orla", completion_tokens=30)
    )


@pytest.mark.parametrize("policy", [never_answers, answers_late])
@pytest.mark.parametrize(
    "change",
    [
        {"reward_weights": {"evidence": 0.25, "answer": 2}},
        {"rewards": [answer, evidence], "extra_rewards": [unanswered]},
    ],
)
def test_rescoring_gives_what_a_live_run_does(tmp_path, policy, change):
    budget = sandgym.TokenBudget(25, shape="target")
    settings = {"tasks": [TASK], "max_turns": 2, "extra_rewards": EXTRA, "token_budget": budget}
    first = sandgym.run("search", policy, tmp_path / "first", **settings)
    [live] = sandgym.run("search", policy, tmp_path / "live", **settings | change)
    [again] = sandgym.rescore(first, tmp_path / "again", **change)
    assert (again.reward, again.rewards) == (live.reward, live.rewards)


def test_a_recorded_value_that_may_be_stale_is_named(tmp_path, caplog):
    doubles = sandgym.outcome_reward(name="doubles")(lambda episode: episode.rewards["answer"])
    first = sandgym.run("search", answers_late, tmp_path / "first", tasks=[TASK], extra_rewards=[doubles])
    sandgym.rescore(first, tmp_path / "own", reward_weights={"doubles": 2})
    assert "recorded values" not in caplog.text
    sandgym.rescore(first, tmp_path / "other", reward_weights={"answer": 2})
    assert "doubles keep their recorded values" in caplog.text


def test_every_built_in_hook_is_run_again_and_not_kept_as_recorded():
    hooks = set()
    for module in pkgutil.iter_modules(sandgym.rewards.__path__, "sandgym.rewards."):
        values = vars(importlib.import_module(module.name)).values()
        hooks |= {each.function for each in values if isinstance(each, sandgym.Reward)}
    assert len(hooks) > 15
    assert hooks <= {hook.function for hook in rescoring._BUILT_IN_HOOKS}
    assert len({describe(function) for function in hooks}) == len(hooks)
