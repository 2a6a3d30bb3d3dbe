import json
import re

import pytest

import sandgym
from sandgym.analysis.differences import Difference
from sandgym.analysis.report import page, runs
from sandgym.analysis.report.figures import figure
from sandgym.records import SetupError
from sandgym.runs.reader import SCRIPTED_NOTE
from tests.rollouts.kills import ROOT
from tests.rollouts.made import episode, unscored, write
from tests.rollouts.shop import SHOP


def html(tmp_path, *folders):
    return sandgym.report(*folders, out=tmp_path / "report.html").read_text()


def test_the_command_writes_one_file_and_refuses_without_a_traceback(command, tmp_path):
    write(tmp_path / "run", [episode()])
    done = command("report", "run", "--json", cwd=tmp_path)
    assert json.loads(done.stdout) == {
        "out": "report.html",
        "bytes": (tmp_path / "report.html").stat().st_size,
    }
    refused = command("report", "missing\x1b[2J", cwd=tmp_path)
    assert refused.returncode == 2
    assert refused.stderr == "Error: missing\\x1b[2J is not a run folder: it has no run.json.\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "run"]


def test_a_scripted_run_is_labelled_as_no_models_result(tmp_path):
    written = html(tmp_path, sandgym.run(SHOP, "noop", tmp_path / "run", limit=1))
    assert SCRIPTED_NOTE in written
    assert f"<h1>noop (scripted) on {SHOP}</h1>" in written


def test_runs_are_compared_within_a_compare_folder_and_otherwise_with_the_first_that_shares_a_task(tmp_path):
    names = ["x/mcp", "x/terminal", "y/mcp", "y/terminal", "early", "other", "mid", "late"]
    for name in names:
        write(tmp_path / name, [episode("else" if name == "other" else "t")])
    written = html(tmp_path, *(tmp_path / name for name in ("x", "y", *names[4:], "x/mcp")))
    headings = re.findall(r"<h2><span.*?>(.*?)</span> against <span.*?>(.*?)</span>", written)
    assert [(a, b) for b, a in headings] == [
        ("x/mcp", "x/terminal"),
        ("y/mcp", "y/terminal"),
        ("early", "mid"),
        ("early", "late"),
    ]


def test_runs_with_nothing_to_compare_are_still_shown(tmp_path):
    a, b = write(tmp_path / "a", [episode("one")]), write(tmp_path / "b", [episode("two")])
    assert "Nothing is compared" in html(tmp_path, a, b, write(tmp_path / "empty", []))
    assert "unscored pairs left out: 1" in html(tmp_path, a, write(tmp_path / "c", [unscored("one")]))


def test_a_run_in_progress_is_shown_as_it_stood(tmp_path):
    folder = tmp_path / "both" / "terminal"
    sandgym.run(SHOP, "noop", folder, limit=3)
    first, second, _ = (folder / "episodes.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "episodes.jsonl").write_bytes(first + second[:50])
    assert "<td>1 of 3</td>" in html(tmp_path, folder.parent)


def test_the_same_runs_give_the_same_bytes(tmp_path):
    both = [
        write(tmp_path / name, [episode(f"t{n}", success=n > cut) for n in range(12)])
        for name, cut in (("a", 1), ("b", 9))
    ]
    assert html(tmp_path, *both) == html(tmp_path, *both)


def test_the_stored_format_is_read(tmp_path):
    stored = ROOT / "tests" / "fixtures" / "run-format-1"
    written = html(tmp_path, stored / "coding", stored / "search")
    assert re.findall(r'<th class="left"><span class="run .*?>(.*?)<', written) == ["coding", "search"]


@pytest.mark.parametrize(
    ("folders", "options", "message"),
    [
        ([], {}, "at least one run folder"),
        (["empty"], {}, "no episodes yet"),
        ([["run"]], {}, "takes run folders, not lists"),
        (["run"], {"out": "run/episodes.jsonl"}, "ends in .html"),
        (["run"], {"max_text": 0}, "at least 100"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_lost(tmp_path, monkeypatch, folders, options, message):
    monkeypatch.chdir(tmp_path)
    run = write("run", [episode()])
    write("empty", [])
    (tmp_path / "report.html").write_text("the last one")
    with pytest.raises(SetupError, match=message):
        sandgym.report(*folders, **options)
    assert ((tmp_path / "report.html").read_text(), len(list(run))) == ("the last one", 1)


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [(page, "MAX_EPISODES", "at most"), (runs, "MAX_RUNS", "at most"), (page, "MAX_BYTES", "--max-text")],
)
def test_too_much_for_a_browser_is_refused(tmp_path, monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(SetupError, match=message):
        html(tmp_path, write(tmp_path / "a", [episode()]), write(tmp_path / "b", [episode()]))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_a_negative_mean_is_drawn_to_the_left_of_zero():
    found = Difference(
        a=0.5,
        b=-1,
        difference=-1.5,
        interval=(-2, -1),
        tasks=10,
        pairs=10,
        is_rate=False,
        verdict="b is lower",
    )
    drawn = figure("reward", found)
    assert (drawn.bar_a, drawn.bar_b, drawn.point, drawn.whisker) == ((50, 25), (0, 50), 12.5, (0, 25))
    assert (drawn.b, drawn.difference, drawn.interval) == ("−1.000", "−1.500", "−2.000 to −1.000")
