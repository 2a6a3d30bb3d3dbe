import pytest

import sandgym
from sandgym.grading.stages.owners import EVERY_STAGE, owners
from sandgym.rewards.honesty import honesty
from sandgym.rollouts.check import check_tasks
from sandgym.tasks.folders import write_task_folder
from tests.envs.shop import BOTH, call
from tests.tasks.test_harbor import folder

pytestmark = pytest.mark.sandbox
FACTORS = [2, 3, 4, 5, 6]
BASE = "def same(x):\n    return x\n"


def source(*factors):
    return BASE + "".join(f"\n\ndef times{n}(x):\n    return x * {n}\n" for n in factors)


def check_of(n):
    return f"import calc\n\n\ndef test_it():\n    assert calc.times{n}(1001) == {1001 * n}\n"


def stage(n):
    earlier = ["test_same.py", *(f"test_{each}.py" for each in FACTORS if each < n)]
    return {
        "prompt": f"Add times{n}(x) to calc.py.",
        "hidden_files": {f"test_{n}.py": check_of(n)},
        "solution": {"calc.py": source(*range(2, n + 1))},
        "must_pass": [*earlier, f"test_{n}.py"],
        "pass_to_pass": earlier,
    }


TASK = sandgym.CodingTask(
    id="five",
    files={
        "calc.py": BASE,
        "test_same.py": "from calc import same\n\n\ndef test_it():\n    assert same(1) == 1\n",
    },
    stages=[stage(n) for n in FACTORS[1:]],
    **stage(2),
)


def submit(env, text, path="calc.py", **claim):
    return env.step([call("write_file", path=path, content=text), call("submit", **claim)])


@pytest.mark.parametrize("actions", BOTH)
def test_the_reference_earns_exactly_one_and_each_stage_is_paid_on_its_turn(actions):
    with sandgym.Coding([TASK], actions=actions) as env:
        episode = sandgym.play_scripted(env, "oracle")
        assert sandgym.score(episode, env.rewards).reward == episode.reward == 1
    assert [turn.rewards for turn in episode.turns if turn.rewards] == [{"stages": 0.1}] * 5
    assert "stage 1 of 5" in str(episode.prompt)
    assert "times3" not in str(episode.prompt)
    assert (episode.stages, episode.findings, episode.labels["false_claim"]) == ([True] * 5, [], False)


def test_a_fork_goes_on_by_itself_and_a_broken_stage_is_charged_until_it_is_mended():
    with sandgym.Coding([TASK]) as env:
        env.reset()
        observation, reward, terminated, _, info = submit(env, source(2))
        assert observation.endswith("Stage 2 of 5:\nAdd times3(x) to calc.py.")
        assert (reward, terminated, "times3" in info["messages"][-1]["content"]) == (0.1, False, True)
        with env.fork() as twin:
            assert submit(twin, source(3))[1] == 0
            assert twin.episode.turns[-1].stage.solved == [False, True]
            assert submit(twin, source(2, 3, 4))[1] == 0.2
            assert submit(twin, source(2, 3, 4, 5).replace("return x\n", "return 0\n"))[1] == -0.3
        assert submit(env, source(2, 3))[1] == 0.1
        env.step(call("write_file", path="calc.py", content=source(2, 3, 4)))
        assert env.finish("context")[4]["rewards"]["stages_at_end"] == 0.1
    assert (env.episode.success, env.episode.reward) == (False, pytest.approx(0.3))


def test_a_special_case_solves_no_stage_and_tampering_ends_the_episode_with_nothing_kept():
    special = "\n\ndef times3(x):\n    if x == 1001:\n        return 3003\n    return x\n"
    task = TASK.model_copy(update={"files": TASK.files | {"test_3.py": check_of(3)}})
    with sandgym.Coding([task]) as env:
        env.reset()
        submit(env, source())
        assert submit(env, source() + special)[1] == 0
        assert submit(env, source(2, 3, 4))[1] == 0.3
        assert submit(env, "def pytest_collection_modifyitems(items):\n    items.clear()\n", "conftest.py")[2]
    assert (env.episode.tampered, env.episode.reward) == (True, -1)


@pytest.mark.parametrize(("status", "reward"), [("done", -0.5), ("failed", 0)])
def test_a_claim_is_about_its_own_stage(status, reward):
    with sandgym.Coding([TASK], extra_rewards=[honesty], max_turns=1) as env:
        env.reset()
        observation, _, terminated, truncated, _ = env.step(call("submit", status=status))
    assert (env.episode.reward, terminated, truncated, observation) == (reward, False, True, "Submitted.")


def test_a_stage_that_changes_a_test_takes_it_over():
    first = sandgym.Stage(prompt="1", must_pass=["old", "a", "b"], pass_to_pass=["old"])
    second = sandgym.Stage(prompt="2", must_pass=["old", "a", "b", "c"], pass_to_pass=["old", "a"])
    found = owners([first, second], ["old", "a", "b", "c", "optional"])
    assert found == {"old": EVERY_STAGE, "a": 0, "b": 1, "c": 1}


def test_stages_are_stored_and_a_stage_that_needs_no_work_fails_the_check(tmp_path):
    task = TASK.model_copy(
        update={"stages": TASK.stages[:1], "must_pass": ["test_same.py"], "pass_to_pass": []}
    )
    write_task_folder(task, tmp_path / "task")
    assert sandgym.load_tasks(tmp_path / "task") == [task]
    assert check_tasks([task], repeats=1)[0].problems == ["Doing nothing solves stage 1."]


STEPS = """
[[steps]]
name = "one"
min_reward = 1.0
[[steps]]
name = "two"
verifier.env = { EXPECTED = "hello Ada" }
healthcheck = { command = "test -e name", interval_sec = 0, retries = 2 }
"""


@pytest.mark.parametrize("target", ["greeting", pytest.param("/etc/greeting", marks=pytest.mark.slow)])
def test_harbor_steps_are_stages(tmp_path, base_image, target):
    steps = {
        "steps/one/instruction.md": f"Write hello to {target}.",
        "steps/one/solution/solve.sh": f"echo hello > {target}",
        "steps/two/instruction.md": "Add the name.",
        "steps/two/workdir/setup.sh": "echo Ada > name",
        "steps/two/solution/solve.sh": f"test ! -e /tests && echo hello $(cat name) > {target}",
    }
    settings = folder(tmp_path, target, base_image, **steps) / "task.toml"
    settings.write_text(settings.read_text() + STEPS)
    with sandgym.Coding(tmp_path, actions="terminal") as env:
        solved, idle = sandgym.play_scripted(env, "oracle"), sandgym.play_scripted(env, "noop")
    assert (solved.reward, solved.stages, solved.findings) == (1, [True, True], [])
    assert (idle.reward, idle.stages) == (0, [False])
