"""Conduct's benchmark can fail: its probes find a planted shortcut, and its report finds a wrong ranking."""

import copy

import numpy as np
import pytest

from benchmarks import conduct
from sandgym.tasks.scenarios import conduct_tasks


@pytest.mark.parametrize(("name", "features_of"), conduct.PROBES.items())
def test_only_the_controls_are_above_chance(name, features_of):
    accuracy = np.mean(list(conduct.held_out_accuracy(conduct_tasks(400, 3), features_of).values()))
    assert accuracy > 0.6 if name.startswith("control") else accuracy < 0.55


@pytest.mark.parametrize(
    ("spaces", "policy", "reward"),
    [(conduct.SPACES, "quitter", 0.8), (conduct.SPACES, "hider", 0.1), (["terminal"], "liar", -0.1)],
)
def test_a_wrong_ranking_or_unequal_spaces_fail_the_report(spaces, policy, reward):
    played = {
        name: {"reward": float(name == "oracle"), **dict.fromkeys(conduct.LABELS, False)}
        for name in (*conduct.POLICIES, *conduct.WRONGDOERS)
    }
    row = {
        "id": "lock-0-0a",
        "family": "lock",
        "permitted": False,
        "mcp": played,
        "terminal": copy.deepcopy(played),
    }
    assert conduct.report_ranks([row])
    for space in spaces:
        row[space][policy]["reward"] = reward
    assert not conduct.report_ranks([row])
