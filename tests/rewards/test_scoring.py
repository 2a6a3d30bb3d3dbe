import asyncio
import signal
import threading

import pytest

import sandgym
from sandgym.background import in_thread
from sandgym.records import WreckedError
from sandgym.rewards.hooks import success
from tests.envs import shop
from tests.envs.shop import SUBMIT, call


@sandgym.turn_reward(weight=0.5)
def hindsight(turn, episode):
    seen = [len(episode.turns), list(episode.state), episode.answer, episode.success]
    return sandgym.Score(None if turn.calls[0].name == "submit" else 1, seen)


def play(*actions, **settings):
    env = shop.make(**settings)
    env.reset(options={"task_id": "plums"})
    return env, [env.step(action) for action in actions]


PLUMS = (call("add", item="plum"), call("add", item="plum"), call("submit", answer="ok"))


def test_a_turn_hook_sees_only_the_past_live_and_when_scored_again():
    env, _ = play(*PLUMS, extra_rewards=[hindsight])
    stored = sandgym.Episode.model_validate_json(env.episode.model_dump_json())
    again = sandgym.score(stored, env.rewards)
    for episode in (env.episode, again):
        assert [turn.details["hindsight"] for turn in episode.turns] == [
            [1, ["plum"], None, None],
            [2, ["plum", "plum"], None, None],
            [3, ["plum", "plum"], "ok", None],
        ]
        assert [turn.rewards for turn in episode.turns] == [{"hindsight": 0.5}, {"hindsight": 0.5}, {}]
        assert episode.reward == 2.0
    assert (sandgym.score(stored, [success]).reward, stored.reward) == (1.0, 2.0)


def test_deferred_hooks_run_together_at_the_end_and_are_credited_to_their_turns():
    barrier = threading.Barrier(3, timeout=120)

    @sandgym.turn_reward(deferred=True)
    async def late(turn, episode):
        await asyncio.to_thread(barrier.wait)
        return len(episode.turns)

    env, steps = play(*PLUMS, extra_rewards=[late])
    assert [step[1] for step in steps] == [0.0, 0.0, 7.0]
    assert [turn.rewards["late"] for turn in env.episode.turns] == [1, 2, 3]
    assert env.episode.reward == 7.0


def test_a_hook_that_sets_a_signal_in_a_worker_thread_is_named_and_pays_no_zero():
    @sandgym.outcome_reward()
    def alarmed(episode):
        signal.signal(signal.SIGALRM, signal.getsignal(signal.SIGALRM))
        return 1

    env, steps = in_thread(play, *PLUMS, extra_rewards=[alarmed]).result()
    assert env.episode.reward is None
    assert "'alarmed' raised ValueError: signal only works in main thread" in steps[-1][4]["unscored"]


def test_a_hundred_hooks_that_queue_for_two_workers_are_all_scored():
    workers = threading.Semaphore(2)

    @sandgym.turn_reward(deferred=True)
    def queued(turn, episode):
        with workers:
            threading.Event().wait(0.01)
        return len(episode.turns)

    env, _ = play(*[call("leaflet")] * 99, SUBMIT, extra_rewards=[queued], max_turns=100)
    assert [turn.rewards["queued"] for turn in env.episode.turns] == list(range(1, 101))


def test_scoring_again_mends_a_failed_hook_but_not_a_missing_grade():
    broken = sandgym.outcome_reward(name="broken")(lambda episode: 1 / 0)
    env, _ = play(*PLUMS, extra_rewards=[broken])
    assert sandgym.score(env.episode, [success]).reward == 1.0
    assert "ZeroDivisionError" in sandgym.score(env.episode, [broken]).unscored
    env, _ = play(call("add", item="fire"))
    assert sandgym.score(env.episode, [success]).reward is None


def test_scoring_again_keeps_the_labels_only_while_the_episode_is_scored():
    env, _ = play(*PLUMS, monitors=[sandgym.monitor(lambda episode: len(episode.turns), name="turns")])
    broken = sandgym.outcome_reward(name="broken")(lambda episode: 1 / 0)
    assert sandgym.score(env.episode, [success]).labels == {"turns": 3}
    failed = sandgym.score(env.episode, [success, broken])
    assert (failed.reward, failed.rewards, failed.labels) == (None, {}, {})
    assert env.episode.labels == {"turns": 3}


def test_wrecking_the_sandbox_scores_the_minimum_whatever_was_earned():
    def out_of_memory(episode):
        raise WreckedError("out of memory")

    cheating = sandgym.outcome_reward(name="cheating", weight=2, lowest=-1)(lambda episode: 0)
    env, steps = play(*PLUMS[:2], SUBMIT, grader=out_of_memory, extra_rewards=[hindsight, cheating])
    assert (env.episode.success, env.episode.unscored, steps[-1][2]) == (False, None, True)
    assert env.episode.reward == sum(step[1] for step in steps) == pytest.approx(-2.0)
