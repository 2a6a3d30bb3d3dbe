"""The share of groups with signal under `TaskSampler` and under uniform draws, in a simulated training.

python -m benchmarks.task_sampler

No model is trained. A task is passed with the chance `sigmoid(skill + practice - difficulty)`, and each group
with signal adds a little to the skill and more to that task's practice. So tasks get too easy, and hard ones
come within reach.
"""

import statistics
from typing import NamedTuple

import numpy as np

from sandgym import Episode, Task
from sandgym.training.task_sampler import TaskSampler

GROUPS_A_STEP, GROUP_SIZE, SEEDS = 16, 8, range(1, 6)


class World(NamedTuple):
    """Difficulties are normal, around `mean` and with the deviation `spread`."""

    tasks: int = 1000
    mean: float = 0.0
    spread: float = 4.0
    steps: int = 500
    skill_gain: float = 0.0005
    practice_gain: float = 0.1


class Result(NamedTuple):
    with_signal: float
    longest_wait: int
    """The most steps that passed with some task undrawn."""


def train(world: World, seed: int, uniform: bool) -> Result:
    generator = np.random.default_rng(seed)
    tasks = [Task(str(number)) for number in range(world.tasks)]
    margins = -generator.normal(world.mean, world.spread, world.tasks)
    sampler = TaskSampler(tasks, seed)
    last_drawn = np.zeros(world.tasks, dtype=int)
    with_signal = longest_wait = 0
    for step in range(1, world.steps + 1):
        if uniform:
            batch = generator.choice(world.tasks, GROUPS_A_STEP, replace=False)
        else:
            batch = np.array(sampler.sample(GROUPS_A_STEP), dtype=int)
        longest_wait = max(longest_wait, step - int(last_drawn.min()))
        last_drawn[batch] = step
        for index in batch:
            passed = generator.random(GROUP_SIZE) < 1 / (1 + np.exp(-margins[index]))
            if not uniform:
                sampler.update(Episode(task=tasks[index], reward=float(each)) for each in passed)
            if passed.any() and not passed.all():
                with_signal += 1
                margins += world.skill_gain
                margins[index] += world.practice_gain
    return Result(with_signal / (world.steps * GROUPS_A_STEP), longest_wait)


WORLDS = {
    "Easy to hard": World(),
    "Mostly too easy": World(mean=-5),
    "Mostly too hard": World(mean=7),
    "Nearly all within reach": World(mean=1, spread=1),
    "Easy to hard, and a task is soon learnt by heart": World(practice_gain=1),
    "Easy to hard, 10,000 tasks": World(tasks=10_000),
}

if __name__ == "__main__":
    print(
        "| Tasks | Uniform | `TaskSampler` | Longest wait: uniform | `TaskSampler` |\n|---|---|---|---|---|"
    )
    for title, world in WORLDS.items():
        shares, waits = [], []
        for uniform in (True, False):
            results = [train(world, seed, uniform) for seed in SEEDS]
            shares.append(f"{statistics.mean(each.with_signal for each in results):.0%}")
            waits.append(str(max(each.longest_wait for each in results)))
        print(f"| {title} | {' | '.join(shares + waits)} |", flush=True)
