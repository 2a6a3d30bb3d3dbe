"""How often the interval of `sandgym.compare` covers a known difference.

python benchmarks/interval_coverage.py [REPEATS]
"""

import sys

import numpy as np

from sandgym.analysis.intervals import interval

TASKS = 50


def success(random, tasks, samples, easy=0.0, gain=0.5):
    """Tasks differ in difficulty, and in how much side b helps."""
    skill = random.normal(easy, 1.5, tasks)
    chances = 1 / (1 + np.exp(-np.array([skill, skill + random.normal(gain, 1, tasks)])))
    a, b = random.binomial(samples, chances)
    return np.column_stack([a, np.full(tasks, samples), b, np.full(tasks, samples)])


def tokens(random, tasks, samples):
    """Long-tailed counts."""
    size = random.normal(6, 0.6, (tasks, 1))
    a, b = (random.lognormal(size + more, 0.5, (tasks, samples)).sum(axis=1) for more in (0, 0.2))
    return np.column_stack([a, np.full(tasks, samples), b, np.full(tasks, samples)])


def malformed(random, tasks, samples):
    """A share of turns, whose number varies."""
    turns = samples + random.poisson(5 * samples, (2, tasks))
    bad = random.binomial(turns, [random.beta(1, 6, tasks), random.beta(2, 6, tasks)])
    return np.column_stack([bad[0], turns[0], bad[1], turns[1]])


CASES = {
    "success, 1 sample": (lambda random, tasks: success(random, tasks, 1), True),
    "success, 4 samples": (lambda random, tasks: success(random, tasks, 4), True),
    "success, 16 samples": (lambda random, tasks: success(random, tasks, 16), True),
    "success, no true difference": (lambda random, tasks: success(random, tasks, 4, gain=0), True),
    "success near 10%, 1 sample": (lambda random, tasks: success(random, tasks, 1, easy=-3), True),
    "success near 10%, 4 samples": (lambda random, tasks: success(random, tasks, 4, easy=-3), True),
    "success near 2%, 1 sample": (lambda random, tasks: success(random, tasks, 1, easy=-5.5), True),
    "tokens, 4 samples": (lambda random, tasks: tokens(random, tasks, 4), False),
    "malformed share, 4 samples": (lambda random, tasks: malformed(random, tasks, 4), True),
}


def coverage(case, repeats):
    draw, is_rate = CASES[case]
    random = np.random.default_rng(1)
    a, count_a, b, count_b = draw(random, 1_000_000).sum(axis=0)
    truth = b / count_b - a / count_a
    found = (interval(draw(random, TASKS).astype(float), is_rate=is_rate) for _ in range(repeats))
    return sum(low <= truth <= high for low, high in found) / repeats


if __name__ == "__main__":
    for name in CASES:
        print(f"{name:<30}{coverage(name, int(sys.argv[1]) if sys.argv[1:] else 4000):.1%}", flush=True)
