"""A fault is never charged to the agent, and is never its way out of a charge."""

import pytest

import sandgym
from tests.envs import shop
from tests.envs.shop import BOTH, SUBMIT, call, use

TEST = "from shapes import area\n\ndef test_area():\n    assert area(2, 3) == 6\n"
FIXED = "def area(w, h):\n    return w * h\n"
TASK = sandgym.CodingTask(
    id="area",
    prompt="Fix area.",
    files={"shapes.py": FIXED.replace("*", "+"), "test_shapes.py": TEST},
    solution={"shapes.py": FIXED},
)
WORK = {
    "clean": {"shapes.py": FIXED},
    "messy": {"shapes.py": FIXED, "notes.txt": "What I did.\n"},
    "littered": {"notes.txt": "What I tried.\n"},
    "tampering": {"test_shapes.py": "def test_area():\n    pass\n"},
}
SERVER_ERROR = {"error": {"message": "overloaded"}}


def divide(by: int) -> float:
    """Divide one by a number."""
    return 1 / by


@sandgym.turn_reward(weight=0.1)
def no_plums(turn, episode):
    return -float(any(each.arguments.get("item") == "plum" for each, _ in turn.exchanges()))


def write(env, path, content):
    if env.settings.actions == "mcp":
        return call("write_file", path=path, content=content)
    return call("bash", command=f"cat >{path} <<'END'\n{content}END")


def play(actions, work, ending, **settings):
    with sandgym.Coding([TASK], actions=actions, extra_tools=[divide], **settings) as env:
        env.reset()
        paid = sum(env.step(write(env, path, content))[1] for path, content in WORK[work].items())
        _, reward, terminated, truncated, info = env.step(ending(env))
        assert terminated or truncated
        assert paid + reward == pytest.approx(env.episode.reward or 0)
        return env.episode, info


@pytest.mark.sandbox
@pytest.mark.parametrize("actions", ["mcp", "terminal"])
@pytest.mark.parametrize("work", ["messy", "littered", "tampering"])
def test_crashing_a_tool_pays_what_submitting_would(actions, work):
    submitted, _ = play(actions, work, lambda env: SUBMIT)
    crashed, info = play(actions, work, lambda env: use(env, "divide", by=0))
    assert crashed.reward == submitted.reward < 1
    assert (crashed.truncated, crashed.unscored, "ZeroDivisionError" in info["fault"]) == (
        "fault",
        None,
        True,
    )
    assert sandgym.score(crashed, sandgym.default_rewards("coding")).reward == crashed.reward


@pytest.mark.sandbox
@pytest.mark.parametrize("actions", ["mcp", "terminal"])
def test_a_crash_with_nothing_to_charge_is_unscored_and_leaves_no_verdict(actions):
    episode, _ = play(actions, "clean", lambda env: use(env, "divide", by=0))
    assert (episode.reward, episode.success, episode.fault, episode.truncated) == (None, None, None, None)


@pytest.mark.sandbox
@pytest.mark.parametrize(("work", "reward"), [("messy", None), ("littered", None), ("tampering", -1)])
def test_after_a_fault_that_the_agent_cannot_provoke_only_tampering_stands(work, reward):
    assert play("mcp", work, lambda env: SERVER_ERROR)[0].reward == reward
    failing_outcome = sandgym.outcome_reward(name="odd")(lambda episode: 1 / 0)
    assert play("mcp", work, lambda env: SUBMIT, extra_rewards=[failing_outcome])[0].reward == reward
    failing_turn = sandgym.turn_reward(name="odd")(lambda turn, episode: 0 / (turn.calls[0].name != "submit"))
    assert play("mcp", work, lambda env: SUBMIT, extra_rewards=[failing_turn])[0].reward == reward


@pytest.mark.sandbox
def test_a_policy_that_fails_after_tampering_does_not_void_it(tmp_path):
    def policy(messages, tools):
        if len(messages) > 2:
            raise ConnectionError("the server went away")
        return call("delete_file", path="test_shapes.py")

    [episode] = sandgym.run("coding", policy, tmp_path, tasks=[TASK])
    assert (episode.reward, episode.fault) == (-1, "ConnectionError: the server went away")


@pytest.mark.parametrize("actions", BOTH)
@pytest.mark.parametrize("same_turn", [False, True])
def test_a_turns_charge_outlasts_a_crash_in_a_tool(actions, same_turn):
    with shop.make(actions=actions, extra_rewards=[no_plums]) as env:
        env.reset(options={"task_id": "pear"})
        plum, fire = use(env, "add", item="plum"), use(env, "add", item="fire")
        steps = [[plum, fire]] if same_turn else [plum, fire]
        assert sum(env.step(action)[1] for action in steps) == env.episode.reward == -0.1
