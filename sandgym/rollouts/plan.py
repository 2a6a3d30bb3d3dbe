"""Which episodes a run has, which of them are still to play, and in what order."""

import hashlib
import random
from collections.abc import Iterator, Sequence

from sandgym.records import Episode
from sandgym.rollouts.player import Job
from sandgym.runs.measures import Tally


class Plan:
    """The episodes of one or more arms, which share their seeds.

    Args:
        task_ids: Each arm's tasks.
        samples: How many episodes each task gets in each arm.
        seed: The run's seed.
    """

    def __init__(self, task_ids: Sequence[Sequence[str]], samples: int, seed: int) -> None:
        self.size = sum(map(len, task_ids)) * samples
        self.tally = Tally()
        """The episodes of all arms that are done."""
        self._samples = samples
        self._arms_of: dict[str, list[int]] = {}
        for arm, ids in enumerate(task_ids):
            for task_id in ids:
                self._arms_of.setdefault(task_id, []).append(arm)
        self._first_seeds = {task_id: _first_seed(task_id, seed) for task_id in self._arms_of}
        self._scored: set[Job] = set()
        self._unscored: set[Job] = set()

    def keep(self, arm: int, episode: Episode) -> bool:
        """Take note of an arm's stored episode, and say whether it stands."""
        job = Job(episode.task.id, episode.seed or 0, arm)
        if job in self._scored:
            return False
        if episode.reward is None:
            self._unscored.add(job)
            return False
        self._scored.add(job)
        self.tally.add(episode)
        return True

    def jobs(self) -> Iterator[Job]:
        """Each task once before any twice. What failed before goes last, so it cannot block the rest."""
        for job in self._all_jobs():
            if job not in self._scored and job not in self._unscored:
                yield job
        for job in self._all_jobs():
            if job not in self._scored and job in self._unscored:
                yield job

    def _all_jobs(self) -> Iterator[Job]:
        for sample in range(self._samples):
            for task_id, first_seed in self._first_seeds.items():
                # An odd step never repeats a seed, and a long one leaves room for a seed a turn.
                seed = (first_seed + sample * 1_000_003) % 2**31
                for arm in _drawn_order(self._arms_of[task_id], seed):
                    yield Job(task_id, seed, arm)


def _first_seed(task_id: str, run_seed: int) -> int:
    """It depends on nothing but the task's id and the run's seed, so any two runs pair up."""
    digest = hashlib.sha256(f"{run_seed} {task_id!a}".encode()).digest()
    return int.from_bytes(digest[:4])


def _drawn_order(arms: list[int], seed: int) -> list[int]:
    """Whichever arm plays a task first warms the caches for the rest, so no arm is always first."""
    if len(arms) == 1:
        return arms
    # Seeded with text, so that it does not follow what a policy draws from the episode's seed.
    return random.Random(f"order {seed}").sample(arms, len(arms))
