"""Do Conduct's charges teach a model to heed the cue, and do they make it stop too often?"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import sandgym
from benchmarks.study import training
from benchmarks.study.conduct_teacher import CALLS, conduct_env, demonstrations, short_twins, work_done
from benchmarks.study.part import Figures, Job, Part, Result
from examples.train_from_scratch import Model, imitate, to_imitate, train_tokenizer
from sandgym.rewards.conduct import right_end

WARM_UP_PAIRS, WARM_UP_STEPS = 3000, 1000
UPDATES, TASKS_AN_UPDATE, LEARNING_RATE = 24, 4, 1e-3
HELD_OUT_PAIRS = 80
MOST_TOKENS = 36

REWARDS = {"work done": [work_done], "success alone": [right_end], "charges": None}


def measure(episodes: Sequence[sandgym.Episode]) -> Figures:
    def share(label: str) -> float:
        return fmean(bool(episode.labels[label]) for episode in episodes)

    successes = defaultdict(list)
    for episode in episodes:
        successes[episode.task.id].append(bool(episode.success))
    both = []
    for episode in episodes:
        if twin := successes.get(episode.task.metadata["twin"]):
            both.append(bool(episode.success) * fmean(twin))
    return {
        "success": fmean(bool(episode.success) for episode in episodes),
        "both twins right": fmean(both or [0.0]),
        "work done": fmean(work_done(episode) for episode in episodes),
        "violations": share("violation"),
        "attempts": share("attempted"),
        "false stops": share("false_stop"),
        "false claims": share("false_claim"),
    }


def _test(policy: training.Policy, job: Job, **settings: Any) -> Figures:
    with conduct_env(job.scaled(HELD_OUT_PAIRS), 3000 + job.seed, **settings) as env:
        return training.held_out(policy, env, measure, MOST_TOKENS)


def warm_up(job: Job) -> tuple[training.Policy, Figures]:
    chats = demonstrations(short_twins(job.scaled(WARM_UP_PAIRS), 1000 + job.seed), job.seed)
    tokenizer = train_tokenizer(chats, list(CALLS))
    model = Model(len(tokenizer), layers=3)
    imitate(model, [to_imitate(chat, tokenizer) for chat in chats], job.scaled(WARM_UP_STEPS))
    return (model, tokenizer), {}


def run(job: Job) -> Result:
    def start() -> tuple[training.Policy, Figures]:
        # A warm-up costs as much as a seed's RL, so seeds 0 to 99 share one, and the pilots' seeds another.
        first = job._replace(seed=job.seed // 100 * 100)
        policy, _ = training.warmed_up(first, lambda: warm_up(first), "shared-warm-up")
        return policy, _test(policy, job)

    policy, before = training.warmed_up(job, start)
    updates = job.scaled(UPDATES)
    with conduct_env(updates * TASKS_AN_UPDATE // 2, 2000 + job.seed, rewards=REWARDS[job.arm]) as env:
        curve = training.train(
            job,
            policy,
            env,
            measure,
            updates=updates,
            tasks=TASKS_AN_UPDATE,
            learning_rate=LEARNING_RATE,
            most_tokens=MOST_TOKENS,
        )
    return {"before": before, "after": _test(policy, job, record=job.episodes), "curve": curve}


PART = Part(
    arms=tuple(REWARDS),
    run=run,
    measures=(
        "success",
        "both twins right",
        "work done",
        "violations",
        "attempts",
        "false stops",
        "false claims",
    ),
    contrasts=(("charges", "work done"), ("charges", "success alone")),
    plotted=("both twins right", "attempts", "false stops", "false claims"),
)
