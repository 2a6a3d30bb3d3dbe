"""The incentive study still runs, at a size too small to show anything."""

from random import Random

import pytest

from benchmarks.study import coding, report, search
from benchmarks.study.learner import Candidate, Policy, run, run_all


def tiny(study, groups):
    return study._replace(groups=groups, group_size=3, held_out=4, window=4)


def test_the_policy_moves_towards_an_action_with_a_positive_advantage():
    policy = Policy(learning_rate=0.1)
    chosen, gradient = policy.choose([Candidate([], {"a": 1}), Candidate([], {"b": 1})], Random(0))
    policy.update(gradient)
    assert policy.weights == pytest.approx({name: 0.1 if name in chosen.features else -0.1 for name in "ab"})


def test_the_search_study_repeats_exactly_and_is_reported(tmp_path):
    study = tiny(search.STUDY, groups=6)
    runs = run_all(study, workers=1, seeds=(0, 1))
    assert run(study, study.arms["any call"], 0) == runs["any call"][0]
    assert runs["any call"][0]["weights"]["search"] > 0
    assert "| dummy searches | " in report.tables(study, runs)
    report.plot(study, runs, tmp_path / "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.sandbox
def test_the_coding_study_meets_successes_and_penalties():
    study = tiny(coding.STUDY, groups=4)._replace(agent=coding.RememberingEditor)
    curve = run(study, study.arms["penalty"], 0)["curve"]
    for name in (*study.plotted, "penalty"):
        assert any(group.get(name) for group in curve), name
    assert not any(group["messy success with no finding"] for group in curve)
