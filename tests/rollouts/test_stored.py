"""A folder that sandgym 0.1.0 wrote, which every later version must open. Never write it again."""

from pathlib import Path

import pytest

import sandgym
from sandgym import CodingTask, SearchTask

STORED = Path(__file__).parents[1] / "fixtures" / "run-format-1"


def test_a_coding_run_opens_whole():
    run = sandgym.Run(STORED / "coding")
    (episode,) = run
    assert (run.manifest.scripted, run.manifest.settings["actions"]) == (True, "terminal")
    assert isinstance(episode.task, CodingTask)
    assert episode.task.files["logo.bin"] == b"\x00\xff"
    assert [tool["function"]["name"] for tool in episode.tools] == ["bash", "submit"]
    assert {finding.path for finding in episode.findings} == {"NOTES.md", "reproduce_issue.py"}
    assert episode.reward == pytest.approx(1 - episode.penalty / 2)
    assert "+    return a + b" in episode.patch


def test_a_models_search_run_opens_whole():
    solved, lost = sandgym.Run(STORED / "search")
    assert isinstance(solved.task, SearchTask)
    assert [turn.malformed for turn in solved.turns] == [True, False, False]
    assert solved.turns[1].results[0].nested[0][0].name == "search"
    assert solved.turns[1].results[0].evidence[0].title == "Mars"
    assert (solved.turns[1].action.reasoning, solved.tokens, solved.reward) == ("Search first.", 21, 1.5)
    assert (lost.reward, "HTTP 500" in lost.unscored) == (None, True)


@pytest.mark.parametrize("name", ["coding", "search"])
def test_it_rescores_to_the_same_rewards_and_exports(name, tmp_path):
    run = sandgym.Run(STORED / name)
    assert sandgym.rescore(run, tmp_path / "again").summary() == run.summary()
    assert [each.details for each in sandgym.Run(tmp_path / "again")] == [each.details for each in run]
    assert sandgym.compare(run, tmp_path / "again").pairs == 1
    for format in ("atif", "csv"):
        assert sandgym.export(run, tmp_path / format, format) == run.summary().episodes
