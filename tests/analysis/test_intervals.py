import numpy as np
import pytest

from benchmarks.interval_coverage import coverage
from sandgym.analysis.intervals import interval


def test_the_interval_covers_a_known_difference_93_to_97_percent_of_the_time_at_50_tasks():
    assert 0.93 <= coverage("success, 1 sample", 1500) <= 0.97


def test_a_rare_event_seen_on_one_side_does_not_rule_out_the_other():
    low, high = interval(np.array([[0, 1, 0, 1]] * 49 + [[1, 1, 0, 1]], dtype=float), is_rate=True)
    assert low < -0.02 < 0 < high


def test_a_rate_stays_within_its_bounds_when_every_task_flips():
    assert interval(np.array([[1, 1, 0, 1]] * 50, dtype=float), is_rate=True) == pytest.approx(
        (-1, -0.884), abs=0.001
    )


def test_the_width_is_that_of_students_interval():
    values = np.random.default_rng(0).normal(size=12)
    low, high = interval(np.array([[0, 1, value, 1] for value in values]), is_rate=False)
    assert (high - low) / 2 == pytest.approx(2.201 * values.std(ddof=1) / 12**0.5, rel=0.07)
