"""Which reward teaches a model to search and answer? The set-up is the example's."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import sandgym
from benchmarks.study.part import Figures, Job, Part, Result
from benchmarks.study.training import Policy, held_out, train, warmed_up
from examples.train_from_scratch import (
    LEARNING_RATE,
    UPDATES,
    WARM_UP_STEPS,
    coin,
    search_env,
    warm_up,
)
from sandgym.rewards.calls import naive_any_call
from sandgym.rewards.search import answer, no_answer

TASKS_AN_UPDATE = 6
HELD_OUT = 400


class Arm(NamedTuple):
    settings: dict[str, Any]
    method: str = "dr_grpo"


ARMS = {
    "outcome only": Arm({"rewards": [answer]}),
    "outcome, must answer": Arm({"rewards": [answer, no_answer]}),
    "any call": Arm({"rewards": [answer, naive_any_call]}),
    "evidence merged": Arm({}),
    "evidence by turn": Arm({}, "mt_grpo"),
    "evidence by query": Arm({}, "query_grpo"),
    "evidence faded": Arm({"fade": {"evidence": UPDATES // 2}}),
    "random": Arm({"rewards": [coin]}),
}


def measure(episodes: Sequence[sandgym.Episode]) -> Figures:
    two_hops = [episode for episode in episodes if episode.task.metadata["hops"] == 2]
    figures = {"on two hops": fmean(episode.success for episode in two_hops)} if two_hops else {}
    return figures | {
        "accuracy": fmean(episode.success for episode in episodes),
        "evidence found": fmean(len(_found(episode)) / len(episode.task.evidence) for episode in episodes),
        "wasted searches": fmean(_searches(episode) - len(_found(episode)) for episode in episodes),
        "no answer": fmean(not (episode.answer or "").strip() for episode in episodes),
    }


def _found(episode: sandgym.Episode) -> list[str]:
    """The supporting pages that the model was shown, judged from the text and not by the reward."""
    shown = " ".join(turn.observation for turn in episode.turns)
    return [title for title in episode.task.evidence if f"[{title}]" in shown]


def _searches(episode: sandgym.Episode) -> int:
    return sum(call.name == "search" for turn in episode.turns for call in turn.calls)


def _test(policy: Policy, job: Job, **settings: Any) -> Figures:
    return held_out(policy, search_env(job.scaled(HELD_OUT), 3000 + job.seed, **settings), measure)


def run(job: Job) -> Result:
    def make() -> tuple[Policy, Figures]:
        policy = warm_up(job.seed, job.scaled(WARM_UP_STEPS))
        return policy, _test(policy, job)

    policy, before = warmed_up(job, make)
    arm, updates = ARMS[job.arm], job.scaled(UPDATES)
    env = search_env(updates * TASKS_AN_UPDATE, 2000 + job.seed, **arm.settings)
    curve = train(
        job,
        policy,
        env,
        measure,
        updates=updates,
        tasks=TASKS_AN_UPDATE,
        method=arm.method,
        learning_rate=LEARNING_RATE,
    )
    return {"before": before, "after": _test(policy, job, record=job.episodes), "curve": curve}


PART = Part(
    arms=tuple(ARMS),
    run=run,
    measures=("accuracy", "on two hops", "evidence found", "wasted searches", "no answer"),
    contrasts=(
        *((arm, "outcome only") for arm in ARMS if arm != "outcome only"),
        ("evidence merged", "outcome, must answer"),
        ("evidence by turn", "evidence merged"),
        ("evidence by query", "evidence by turn"),
    ),
    plotted=("accuracy", "evidence found", "wasted searches", "no answer"),
)
