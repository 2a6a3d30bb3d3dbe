"""The learner: a linear softmax over candidate actions, trained by policy gradient on sandgym's advantages.

An agent proposes the candidates. It is handed the text of the observations and nothing else: never the
environment, the task's record, `info` or a reward.
"""

import math
import multiprocessing
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from random import Random
from typing import NamedTuple

import sandgym


class Candidate(NamedTuple):
    calls: list[dict]
    features: dict[str, float]


class Arm(NamedTuple):
    """What differs between the runs that are compared."""

    rewards: tuple
    method: str


class Study(NamedTuple):
    env: Callable
    """Takes tasks and rewards."""
    agent: Callable
    """Takes the first observation. Has `candidates()` and `observe(chosen, observation)`."""
    tasks: Callable
    """Takes a seed and the two counts. Gives the training tasks and the held-out ones."""
    measure: Callable
    """Takes a finished record. Gives numbers by name, which never reach the learner."""
    arms: dict[str, Arm]
    contrasts: tuple[tuple[str, str], ...]
    groups: int
    group_size: int
    held_out: int
    learning_rate: float
    window: int
    """Groups in the running mean of a curve."""
    targets: tuple[float, ...]
    """Levels of success. The report counts the episodes until the running mean reaches each."""
    plotted: tuple[str, ...]


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


class Policy:
    """Starts uniform, and learns with Adam, whose steps do not grow with an arm's scale of reward."""

    def __init__(self, learning_rate):
        self.weights = defaultdict(float)
        self.learning_rate = learning_rate
        self.moments = {}
        self.updates = 0

    def choose(self, candidates, random):
        """A sampled candidate, and the gradient of its log-probability."""
        scores = [sum(self.weights[name] * x for name, x in each.features.items()) for each in candidates]
        top = max(scores)
        odds = [math.exp(score - top) for score in scores]
        total = sum(odds)
        chosen = random.choices(candidates, odds)[0]
        gradient = Counter(chosen.features)
        for each, odd in zip(candidates, odds, strict=True):
            for name, x in each.features.items():
                gradient[name] -= x * odd / total
        return chosen, gradient

    def update(self, gradient):
        self.updates += 1
        for name in self.weights:
            mean, square = self.moments.get(name, (0.0, 0.0))
            mean, square = 0.9 * mean + 0.1 * gradient[name], 0.99 * square + 0.01 * gradient[name] ** 2
            self.moments[name] = mean, square
            spread = math.sqrt(square / (1 - 0.99**self.updates)) + 1e-8
            self.weights[name] += self.learning_rate * mean / (1 - 0.9**self.updates) / spread


def play(study, env, task_id, policy, random):
    """One episode's record, and a gradient for each of its turns."""
    observation, _ = env.reset(options={"task_id": task_id})
    agent = study.agent(observation)
    gradients = []
    while True:
        chosen, gradient = policy.choose(agent.candidates(), random)
        gradients.append(gradient)
        observation, _, terminated, truncated, _ = env.step(chosen.calls)
        if terminated or truncated:
            return env.unwrapped.episode, gradients
        agent.observe(chosen, observation)


def learn(study, arm, env, task_id, policy, random):
    """Play a group, make one update, and return the group's records."""
    group = [play(study, env, task_id, policy, random) for _ in range(study.group_size)]
    episodes = [episode for episode, _ in group]
    total = Counter()
    for (_, gradients), row in zip(group, sandgym.advantages(episodes, arm.method, scale=False), strict=True):
        for gradient, advantage in zip(gradients, row, strict=True):
            total.update({name: advantage * x for name, x in gradient.items()})
    policy.update(total)
    return episodes


def run(study, arm, seed):
    """Train one policy, with one group a task, and then score it on the held-out tasks."""
    training, held_out = study.tasks(seed, study.groups, study.held_out)
    policy, random = Policy(study.learning_rate), Random(seed)
    with study.env(training, arm.rewards) as env:
        curve = [_means(study, learn(study, arm, env, task.id, policy, random)) for task in training]
    with study.env(held_out, arm.rewards) as env:
        final = _means(study, [play(study, env, task.id, policy, random)[0] for task in held_out])
    return {"curve": curve, "held_out": final, "weights": dict(policy.weights)}


def run_all(study, workers, seeds):
    """For each arm, one run a seed."""
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        jobs = {name: [pool.submit(run, study, arm, s) for s in seeds] for name, arm in study.arms.items()}
        return {name: [job.result() for job in each] for name, each in jobs.items()}


def _means(study, episodes):
    values = defaultdict(list)
    for episode in episodes:
        for name, value in study.measure(episode).items():
            values[name].append(value)
    return {name: sum(each) / len(each) for name, each in values.items()}
