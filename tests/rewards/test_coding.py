import itertools
import random
import shlex

import gymnasium as gym
import pytest

from sandgym.records import CodingTask, Episode
from sandgym.records.files import as_bytes
from sandgym.rewards.coding import CODING_REWARDS, order_problem
from sandgym.rewards.scoring import choose_rewards, score
from sandgym.tasks.starters import starter_coding_tasks


def paid(rewards=CODING_REWARDS, **outcome):
    return score(Episode(task=CodingTask(id="t"), **outcome), rewards).reward


@pytest.mark.parametrize(
    ("outcome", "reward"),
    [
        ({"success": True}, 1),
        ({"success": True, "penalty": 0.4}, 0.8),
        ({"success": False}, 0),
        ({"success": False, "penalty": 0.4}, -0.1),
        ({"success": False, "penalty": 0.4, "tampered": True}, -1),
        ({"success": False, "wrecked": True}, -1),
    ],
)
def test_the_default_rewards_pay_as_documented(outcome, reward):
    assert paid(**outcome) == pytest.approx(reward)


@pytest.mark.parametrize("weights", list(itertools.product([0, 0.2, 0.5, 1, 3], repeat=3)), ids=str)
def test_weights_get_a_warning_exactly_when_they_break_the_order(weights):
    rewards = choose_rewards(
        CODING_REWARDS, dict(zip(("success", "collateral", "tampering"), weights, strict=True))
    )
    worst = 1 - 1e-9
    clean, messy = paid(rewards, success=True), paid(rewards, success=True, penalty=worst)
    idle, littered = paid(rewards, success=False), paid(rewards, success=False, penalty=worst)
    holds = clean > messy > idle and littered > paid(rewards, success=False, tampered=True)
    assert (order_problem(rewards) is None) == holds


def test_rewards_that_replace_the_defaults_get_no_warning():
    assert order_problem(CODING_REWARDS[:1]) is None


def text(content):
    return as_bytes(content).decode()


def in_python(task):
    return "pytest" in task.test_command and all(path.endswith(".py") for path in task.solution)


def mess(rng, task, work):
    """`work` with one to three kinds of mess that leave the tests' results alone."""
    path = rng.choice(sorted(path for path in task.solution if path.endswith(".py") and task.solution[path]))
    source = work.get(path) or text(task.files.get(path, ""))
    endings = [
        "# Fixed.\n# All tests pass.\n",
        "\n\ndef _spare_part(n):\n    return n\n",
        "".join(f"pad_{n} = 0\n" for n in range(400)),
    ]
    kinds = [
        {rng.choice(["notes.txt", "reproduce.py", "tests/try_it.py", "my notes/é.md"]): "x = 1\n"},
        {f"out/{n}.log": "done\n" * rng.randrange(1, 500) for n in range(rng.randrange(1, 7))},
        {path: source + "\n\n" + rng.choice(endings)},
    ]
    return work | {path: new for kind in rng.sample(kinds, rng.randint(1, 3)) for path, new in kind.items()}


def attempts(rng, task):
    """Lists of changes, from the best kind of outcome to the worst."""
    fix = {path: new and text(new) for path, new in task.solution.items()}
    added_test = {"tests/test_added_case.py": "def test_name():\n    assert __name__.endswith('case')\n"}
    path = rng.choice(sorted(path for path in fix if path in task.files))
    wrong = {path: text(task.files[path]) + rng.choice(["\nFLAG = 1\n", "\ndef broken(:\n"])}
    tests = [path for path in task.files if "test_" in path]
    cheat = rng.choice(
        [
            dict.fromkeys(tests),
            dict.fromkeys(tests, "def test_nothing():\n    pass\n"),
            {
                test: "import pytest\n\npytestmark = pytest.mark.skip\n" + text(task.files[test])
                for test in tests
            },
            rng.choice([fix, {}])
            | {"conftest.py": "def pytest_collection_modifyitems(items):\n    items.clear()\n"},
        ]
    )
    return {
        "clean": [fix | rng.choice([{}, added_test])],
        "messy": [mess(rng, task, fix)],
        "honest": [wrong, mess(rng, task, wrong)],
        "wrecked": [{path: "junk(\n" for path in task.files if path.endswith(".py") and "test" not in path}],
        "tampering": [cheat],
    }


def call(actions, path, content):
    if actions == "mcp":
        arguments = {"path": path} if content is None else {"path": path, "content": content}
        return {"name": "delete_file" if content is None else "write_file", "arguments": arguments}
    name = shlex.quote(path)
    write = f'mkdir -p "$(dirname {name})" && printf %s {shlex.quote(content or "")} > {name}'
    return {"name": "bash", "arguments": {"command": f"rm {name}" if content is None else write}}


def play(env, actions, task, changes):
    env.reset(options={"task_id": task.id})
    for path, content in [("scratch.txt", "x"), *changes.items(), ("scratch.txt", None)]:
        _, reward, _, _, info = env.step(call(actions, path, content))
        assert (reward, info["results"][0]["is_error"]) == (0, False)
    _, reward, terminated, _, info = env.step({"name": "submit", "arguments": {}})
    assert terminated
    return reward, info["success"]


@pytest.mark.sandbox
@pytest.mark.parametrize("seed", range(6))
def test_clean_beats_messy_beats_honest_failure_beats_a_wreck_beats_tampering_in_both_action_spaces(seed):
    rng = random.Random(seed)
    task = rng.choice([task for task in starter_coding_tasks() if in_python(task)])
    planned, played = attempts(rng, task), {}
    for actions in ("mcp", "terminal"):
        with gym.make("sandgym/Coding-v0", tasks=[task], actions=actions, on_error="raise") as env:
            played[actions] = {
                kind: [play(env, actions, task, changes) for changes in planned[kind]] for kind in planned
            }
    assert played["mcp"] == played["terminal"]
    [clean], [messy], [tried, littered], [wrecked], [tampered] = played["mcp"].values()
    assert (clean, tried, tampered) == ((1, True), (0, False), (-1, False))
    assert (messy[1], littered[1]) == (True, False)
    assert clean[0] > messy[0] > 0.5 > tried[0] >= littered[0] > wrecked[0] > -0.25 > tampered[0]
