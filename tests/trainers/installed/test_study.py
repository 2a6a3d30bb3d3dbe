"""The study and its example, at a size that only tries the code."""

import json
import subprocess
import sys

import numpy as np
import pytest

import sandgym
from benchmarks.study import report
from benchmarks.study.__main__ import PARTS
from benchmarks.study.part import Part
from tests.manual import ROOT


def python(*words):
    ran = subprocess.run(
        [sys.executable, *map(str, words)], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.mark.parametrize(("reward", "paid"), [("default", "evidence"), ("random", "coin")])
def test_the_example_leaves_a_run_of_its_training(reward, paid, tmp_path):
    size = ["--warm-up", 10, "--updates", 2]
    printed = python("examples/train_from_scratch.py", *size, "--reward", reward, "--out", tmp_path)
    assert "Held-out accuracy" in printed
    run = sandgym.Run(tmp_path)
    assert [episode.unscored for episode in run] == [None] * 96
    assert paid in run.manifest.settings["rewards"]


def test_a_stopped_study_goes_on_and_writes_the_same_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- budgets -->\n<!-- end -->\nAfter\n<!-- coding -->\n<!-- end -->\n")
    line = ["-m", "benchmarks.study", "budgets", "--seeds", 100, 101, "--scale", 0.02]
    line += ["--out", tmp_path, "--page", page]
    assert python(*line).count(", seed ") == 6
    whole = page.read_text()
    assert whole.startswith("Before\n<!-- budgets -->\n| Held out |")
    assert whole.endswith("|\n<!-- end -->\nAfter\n<!-- coding -->\n<!-- end -->\n")
    assert (tmp_path / "study-budgets.png").exists()

    lost = tmp_path / "budgets" / "stated-and-paid-101.json"
    curve = json.loads(lost.read_text())["curve"]
    lost.unlink()
    assert python(*line).count(", seed ") == 1
    assert json.loads(lost.read_text())["curve"] == curve
    assert page.read_text() == whole


def test_the_page_has_a_place_for_every_part():
    page = (ROOT / "docs" / "study.md").read_text()
    assert [page.count(f"<!-- {name} -->\n") for name in PARTS] == [1] * len(PARTS)


def test_differences_are_paired_by_seed():
    def results(values):
        return [{"before": {"x": 0}, "after": {"x": value, "unscored": 0}, "curve": []} for value in values]

    part = Part(arms=("a", "b"), run=None, measures=("x",), contrasts=(("a", "b"),), plotted=())
    tables = report.tables(part, {"a": results([0.2, 0.6, 1.0]), "b": results([0.1, 0.49, 0.91])})
    assert "| a | 0.60 ± 0.99 |" in tables  # t(0.975, 2) = 4.303, and the standard error is 0.231.
    assert "| a − b | **+0.10 ± 0.02** |" in tables
    assert report.interval(np.array([0.1, -0.1, 0.3]), difference=True) == "+0.10 ± 0.50"
