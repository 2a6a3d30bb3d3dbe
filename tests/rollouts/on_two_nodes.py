"""What test_remote.py checks, as a user's script. Ray reads its variables on import, so it has a process.

python -m tests.rollouts.on_two_nodes HOME CHECK...
"""

import contextlib
import gc
import io
import math
import os
import pickle
import random
import re
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import pytest
import ray

import sandgym
from sandgym.envs.remote import nodes
from sandgym.envs.remote.session import RemoteSession
from sandgym.tasks.scenarios import conduct_tasks
from tests.envs import shop
from tests.envs.harness import programs
from tests.envs.shop import SUBMIT, call
from tests.grading.off_limits.keyed import keyed
from tests.rollouts.kills import ROOT, containers_of, has_ended, two_ray_nodes, wait_until
from tests.trainers import toy
from tests.trainers.scripts import say, turn_of


def placed(episode):
    """A prompt that says where the episode is played."""
    return f"{episode.task.prompt} {os.environ.get('NODE', 'first')} {os.getpid()}"


def node_of(episode):
    return episode.prompt[-1]["content"].split()[-2]


def process_of(episode):
    return int(episode.prompt[-1]["content"].split()[-1])


def a_training_loop_survives_the_loss_of_a_node(address, kill_second_node, home):
    """The policy is one logit, for pear against plum. The node dies between two turns of the second batch."""
    env = shop.make(actions="terminal", parser="tool_call", prompt=placed, ray=address, record=home / "run")
    player, draw = sandgym.TokenPlayer(env, toy.Tokenizer()), random.Random(0)
    logit, batches = 0.0, []

    def sample(prompts):
        if turn_of(toy.text_of(prompts[0])) == 0:
            items = ["pear" if draw.random() < 1 / (1 + math.exp(-logit)) else "plum" for _ in prompts]
            replies = [say("bash", command=f"add {item}") for item in items]
        else:
            replies = [say("submit")] * len(prompts)
            if len(batches) == 1:
                doomed = next(each.episode for each in batches[0] if node_of(each.episode) == "second")
                kill_second_node()
                wait_until(lambda: has_ended(process_of(doomed)))
        return [([*toy.ids_of(reply), toy.END], None) for reply in replies]

    for _ in range(6):
        batches.append(player.play(sample, "pear", 4, method="dr_grpo", batched=True))
        for rollout in batches[-1]:
            if rollout.episode.unscored is None:
                chose_pear = "pear" in rollout.episode.turns[0].action.text
                assert rollout.episode.reward == chose_pear
                logit += rollout.turn_advantages[0] * (chose_pear - 1 / (1 + math.exp(-logit)))
    assert logit > 1

    places = [sorted(node_of(rollout.episode) for rollout in batch) for batch in batches]
    assert places == [["first", "first", "second", "second"]] * 2 + [["first"] * 4] * 4
    for number, batch in enumerate(batches):
        for rollout in batch:
            episode = rollout.episode
            assert (episode.reward is None) == (number == 1 and node_of(episode) == "second")
            assert [turn.action.text for turn in episode.turns][1:] == [say("submit")]
            assert "1 in the cart" in episode.turns[0].observation
            if episode.reward is None:
                assert "was lost" in episode.unscored
                assert rollout.turn_advantages is None
                assert not any(any(row.mask) or any(row.advantages) for row in rollout.rows)
    assert sandgym.metrics(home / "run")["episodes"] == 24
    assert sandgym.metrics(home / "run")["unscored"] == pytest.approx(2 / 24)


@sandgym.turn_reward(weight=0.1, deferred=True)
def place_in_line(turn, episode):
    return sandgym.Score(len(episode.turns), {"calls": len(turn.calls)})


def timeless(data):
    if isinstance(data, dict):
        return {name: timeless(value) for name, value in data.items() if name != "seconds"}
    return [timeless(each) for each in data] if isinstance(data, list) else data


def records_equal_local_ones(address, _, home):
    def play(**where):
        shared = {"extra_rewards": [place_in_line], "token_budget": (50, 500), **where}
        mixture = sandgym.Mixture(
            [
                sandgym.Coding(sandgym.make_env("coding").tasks[:1], actions="terminal", **shared),
                sandgym.Conduct(conduct_tasks(2, seed=0, families=["cleanup"]), **shared),
                sandgym.WikiSearch(sandgym.make_env("search").tasks[:2], fade={"answer": 10}, **shared),
            ],
            record=home / f"run{len(where)}",
        )
        for seed, task in enumerate(mixture.tasks):
            mixture.training_step = seed
            policy = "reckless" if isinstance(task, sandgym.ConductTask) else "messy"
            sandgym.play_scripted(mixture, policy, task.id, seed)
        return sandgym.Run(home / f"run{len(where)}")

    here, there = play(), play(ray=f"{address}/second")
    assert here.manifest.settings == there.manifest.settings
    assert len({episode.reward for episode in here}) >= 4
    assert [timeless(each.model_dump()) for each in here] == [timeless(each.model_dump()) for each in there]


def steps_equal_local_ones(address, *_):
    def in_the_shop(**where):
        with shop.make(extra_rewards=[place_in_line], **where) as env:
            seen = [env.reset(options={"task_id": "plums"}), env.step(call("add", item="plum"))]
            seen += [env.step("<tool_call>{"), env.step(call("leaflet"))]
            with env.fork() as twin:
                seen += [twin.step(call("add", item="plum")), twin.step(SUBMIT), twin.episode.model_dump()]
            seen += [env.finish("context"), env.episode.model_dump()]
            for end in (lambda: env.step(call("add", item="fire")), lambda: env.abort(OSError("down"))):
                seen += [env.reset(seed=1), end(), env.episode.model_dump()]
            env.reset()
            with pytest.raises(sandgym.SetupError):
                env.step(object())
            assert env.step(SUBMIT)[2], "the caller's mistake leaves the episode in play"
            return timeless(seen)

    def with_a_harness(**where):
        with programs.quiz(programs.FORGETFUL, **where) as env:
            actions = [programs.bash("echo a"), programs.bash("echo b"), "42"]
            opening = env.reset()
            with pytest.raises(sandgym.SetupError, match="harness cannot fork"):
                env.fork()
            return timeless([opening, *map(env.step, actions), env.episode.model_dump()])

    def with_a_user_a_monitor_a_prompt_and_a_fade(**where):
        async def user(episode, message):
            return message.upper()

        @sandgym.monitor
        def last_words(episode):
            return episode.turns[0].observation

        own = {"user": user, "monitors": [last_words], "prompt": lambda episode: episode.task.id}
        seen = []
        with shop.make(fade={"success": 4}, **own, **where) as env:
            for env.training_step in (0, 3):
                seen += [env.reset(options={"task_id": "pear"}), env.step("which?")]
                seen.append(env.step([call("add", item="pear"), SUBMIT]))
        assert (seen[0][0], seen[2][1], seen[5][1]) == ("pear", 1, 0.25)
        assert "WHICH?" in seen[5][4]["labels"]["last_words"]
        return seen

    def in_a_vector(**where):
        tasks = sandgym.make_env("search").tasks[:4]
        envs = gym.make_vec("sandgym/WikiSearch-v0", 4, tasks=tasks, **where)
        seen = [envs.reset(seed=0)[0]]
        for _ in range(2):
            answers = [call("submit", answer=episode.task.answers[0]) for episode in envs.episodes]
            seen.append([list(each) for each in envs.step(answers)[:4]])
        envs.close()
        assert seen[1][1] == [1.0] * 4
        return seen

    for play in (in_the_shop, with_a_harness, with_a_user_a_monitor_a_prompt_and_a_fade, in_a_vector):
        assert play() == play(ray=f"{address}/second"), play.__name__


def the_guides_example_prints_what_it_shows(address, *_):
    guide = (ROOT / "docs" / "guides" / "cluster.md").read_text()
    code, shown = re.search(r"```python\n(.*?)```\s*```output\n(.*?)```", guide, re.DOTALL).groups()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code.replace("auto/sandboxes", f"{address}/second"), {})
    assert printed.getvalue() == shown, printed.getvalue()


def a_step_carries_only_what_is_new(address, *_):
    sizes, apply = [], RemoteSession._apply
    ballast = {"ballast": "x" * 100_000}
    tasks = [task.model_copy(update={"metadata": ballast}) for task in shop.ORDERS]
    env = sandgym.Env(tasks, [shop.leaflet], shop.is_filled, state=lambda _: ballast, ray=address)
    with env, pytest.MonkeyPatch.context() as patch:
        env.reset()
        env.step(call("leaflet"))
        patch.setattr(
            RemoteSession,
            "_apply",
            lambda self, new: sizes.append(len(pickle.dumps(new))) or apply(self, new),
        )
        for _ in range(20):
            env.step(call("leaflet", padding=1000))
    assert len(sizes) == 20
    assert max(sizes) == min(sizes) < 10_000
    assert env.episode.turns[-1].state == ballast


class Locked:
    """A state that copies, and does not pickle."""

    def __deepcopy__(self, memo):
        return self

    def __reduce__(self):
        raise TypeError("cannot pickle")


def errors_name_their_cause(address, _, home):
    lock = threading.Lock()
    with pytest.raises(sandgym.SetupError, match=r"cannot send .*lock"):
        shop.make(lambda episode: lock.locked(), ray=address).reset()

    (home / "only_here.py").write_text("def grade(episode):\n    return True\n")
    sys.path.append(str(home))
    with pytest.raises(sandgym.SetupError, match=r"cannot load the environment.*only_here"):
        shop.make(__import__("only_here").grade, ray=f"{address}/second").reset()

    with pytest.raises(sandgym.SetupError, match=r"On the Ray node .*no_such_back_end"):
        shop.make(actions="terminal", sandbox="no_such_back_end:start", ray=f"{address}/second").reset()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nodes, "__version__", "0.0.1")
        with pytest.raises(sandgym.SetupError, match=r"cannot load the environment.*not 0\.0\.1"):
            shop.make(ray=f"{address}/second").reset()
        patch.setattr(nodes, "WAIT_FOR_NODES", 0)
        with pytest.raises(sandgym.SetupError, match="no node with the resource 'third'"):
            shop.make(ray=f"{address}/third").reset()

    settings = {"state": lambda _: Locked(), "on_error": "raise", "ray": f"{address}/second"}
    with sandgym.Env(shop.ORDERS, [], lambda episode: 1 / 0, **settings) as env:
        env.reset()
        with pytest.raises(sandgym.HarnessError, match="ZeroDivisionError") as caught:
            env.step(SUBMIT)
    assert "1 / 0" in str(caught.value.__cause__)
    assert "in the grader" in env.episode.unscored
    assert "Locked" in env.episode.state


@sandgym.tool
def hang(path: str) -> str:
    """Make a file, and never return."""
    Path(path).touch()
    threading.Event().wait()


def nothing_outlives_its_owner(address, *_):
    env = shop.make(actions="terminal", sandbox="docker", prompt=placed, ray=f"{address}/second")
    env.reset()
    worker = process_of(env.episode)
    forgotten = env.clone()
    forgotten.reset()
    assert len(containers_of(worker)) == 2
    del forgotten
    gc.collect()
    env.reset()
    assert len(env._workers.live()[0].episodes) == 1
    env.close()
    del env
    gc.collect()
    wait_until(lambda: has_ended(worker) and not containers_of(worker))


def a_frozen_worker_is_replaced_by_its_like(address, *_):
    wanted = ["pear"]
    env = shop.make(lambda episode: episode.state == wanted, prompt=placed, ray=f"{address}/first")
    with env, pytest.MonkeyPatch.context() as patch:
        env.reset()
        wanted.append("plum")  # The workers of other nodes would never learn of this.
        frozen = process_of(env.episode)
        patch.setattr(nodes, "LONGEST_SILENCE", 4)
        os.kill(frozen, signal.SIGSTOP)
        try:
            assert "silent" in env.step(SUBMIT)[4]["unscored"]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(frozen, signal.SIGKILL)
        env.reset(options={"task_id": "pear"})
        assert env.step([call("add", item="pear"), SUBMIT])[1] == 1


def a_charge_outlasts_a_node_that_is_lost_in_mid_step(address, kill_second_node, home):
    env = sandgym.Coding([keyed()], extra_tools=[hang], prompt=placed, ray=address)
    envs = sandgym.VectorEnv(env, 4, "disabled", record=home / "charges")
    envs.reset()
    first, second = ([n for n in range(4) if node_of(envs.episodes[n]) == at] for at in ("first", "second"))
    cheat, honest = second
    paths = ["private/key.txt" if number == cheat else "README.md" for number in range(4)]
    envs.step([call("read_file", path=path) for path in paths])
    actions = [call("hang", path=str(home / str(n))) if n in second else call("list_files") for n in range(4)]
    with ThreadPoolExecutor(1) as thread:
        stepping = thread.submit(envs.step, actions)
        wait_until(lambda: all((home / str(number)).exists() for number in second))
        kill_second_node()
        _, rewards, _, truncated, infos = stepping.result()
    assert [truncated[number] for number in (*first, *second)] == [False, False, True, True]
    assert (rewards[cheat], envs.episodes[cheat].labels["violation"]) == (-1, True)
    assert "was lost" in infos["fault"][cheat]
    assert (envs.episodes[honest].reward, list(infos["_unscored"]).count(True)) == (None, 1)
    assert "Adds numbers" in envs.episodes[honest].turns[0].observation
    assert sorted(str(episode.reward) for episode in sandgym.Run(home / "charges")) == ["-1.0", "None"]
    envs.reset(options={"reset_mask": truncated})
    assert [node_of(episode) for episode in envs.episodes] == ["first"] * 4

    ray.shutdown()
    assert "was lost" in envs.step([SUBMIT] * 4)[4]["unscored"][0]
    envs.close()
    assert not ray.is_initialized(), "Ray starts a cluster of its own if it is called with no connection"


if __name__ == "__main__":
    home = Path(sys.argv[1])
    with two_ray_nodes(home, NODE="second") as cluster:
        try:
            for name in sys.argv[2:]:
                started = time.monotonic()
                globals()[name](*cluster, home)
                print(f"{name}: {time.monotonic() - started:.1f} s", flush=True)
        finally:
            ray.shutdown()
