"""`sandgym view`: the real command on loopback, and its page in a real browser while the run grows."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import httpx2
import pytest
from playwright.sync_api import expect

import sandgym
from sandgym.analysis.report import live
from sandgym.analysis.report.live import LiveReport
from sandgym.analysis.report.trends import MAX_POINTS, Timeline, trends
from sandgym.cli.main import main
from tests.analysis.report.test_browser import HOSTILE, HOSTILE_AS_SHOWN
from tests.rollouts.made import episode, unscored, write

TOKEN = "0123456789abcdef"


@contextlib.contextmanager
def viewing(folder, token=""):
    line = [sys.executable, "-m", "sandgym", "view", folder, "--port", "0", "--json"]
    variables = os.environ | {"SANDGYM_SERVE_TOKEN": token}
    with subprocess.Popen(line, env=variables, stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


@sandgym.monitor
def said(episode):
    return episode.answer


def trainer(folder):
    """`train(answer, times)` plays that many episodes, in which only "yes" is right."""
    tasks = [sandgym.Task("t", "Say yes.")]
    env = sandgym.Env(tasks, [], lambda episode: episode.answer == "yes", monitors=[said], record=folder)
    env.reset()

    def train(answer, times):
        for seed in range(times):
            env.reset(seed=seed)
            env.step({"name": "submit", "arguments": {"answer": answer}})

    return train


def test_the_page_follows_training_and_keeps_what_the_reader_has_open(browser, tmp_path):
    train = trainer(tmp_path / "run")
    page, faults = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.add_init_script("const wait = setTimeout; window.setTimeout = (then) => wait(then, 50);")
    page.on("pageerror", lambda error: faults.append(error))
    with viewing(tmp_path / "run", TOKEN) as url:
        page.on(
            "request",
            lambda request: url.removeprefix("http://") in request.url or faults.append(request.url),
        )
        page.goto(url.replace("//", f"//me:{TOKEN}@"))
        expect(page.locator("#count")).to_have_text("0 of 0 episodes")
        train(HOSTILE, 4)
        expect(page.locator(".task h3")).to_have_text("t")
        page.click("#runs summary")

        train("yes", 4)
        expect(page.locator("#count")).to_have_text("8 of 8 episodes")
        reward = page.locator(".trend", has_text="Reward")
        expect(reward.locator("title")).to_contain_text(
            ["0.00 in episodes 4 to 4", "1.00 in episodes 5 to 5"]
        )
        heights = reward.locator("path").evaluate_all(
            "dots => dots.map(dot => dot.getBoundingClientRect().y)"
        )
        assert len(set(heights[:4])) == len(set(heights[4:])) == 1
        assert heights[0] - heights[-1] > 80
        expect(page.locator(".trend h4")).to_contain_text(["Reward", "Success", HOSTILE_AS_SHOWN, "said=yes"])
        expect(page.locator("#list b")).to_have_text(["1.000"] * 4 + ["0.000"] * 4)
        expect(page.locator(".work .said")).to_have_text(HOSTILE_AS_SHOWN)
        expect(page.locator("#runs details")).to_have_attribute("open", "")
        page.check("#inside")
        page.fill("#words", "planted")
        expect(page.locator("#count")).to_have_text("4 of 8 episodes")
        assert page.locator(".planted").count() == 0

        shutil.rmtree(tmp_path / "run")
        train("yes", 1)
        expect(page.locator("#runs .stack button")).to_have_text(["1"])
    expect(page.locator("#live")).to_contain_text("not current")
    page.close()
    assert faults == []


def test_it_is_guarded_as_serve_is_and_bad_requests_are_refused(tmp_path):
    write(tmp_path / "run", [episode()])
    with viewing(tmp_path / "run") as url, httpx2.Client(base_url=url, trust_env=False) as client:
        assert client.get("/").status_code == 200
        assert client.get("/", headers={"Host": "rebound.example"}).status_code == 421
        assert client.get("/", headers={"Origin": "https://site.example"}).status_code == 403
        assert client.get("/run.json").status_code == 404
        assert client.get("/update?seen=x&figures=0").status_code == 400
        assert client.get("/transcripts", params={"ids": ",".join("0" * 101)}).status_code == 400
        (tmp_path / "run").rename(tmp_path / "moved")
        gone = client.get("/")
        assert (gone.status_code, "is not a run folder" in gone.text) == (503, True)
    with viewing(tmp_path / "moved", TOKEN) as url, httpx2.Client(base_url=url, trust_env=False) as client:
        assert client.get("/").status_code == 401
        assert client.get("/", auth=("me", "wrong")).status_code == 401
        assert client.get("/", headers={"Authorization": "Basic ?"}).status_code == 401
        assert client.get("/", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["run", "--host", "0.0.0.0"], "needs a token"), (["typo"], "not a run folder")],
)
def test_what_cannot_be_served_is_refused_before_listening(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SANDGYM_SERVE_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("It went on to bind."))
    write("run", [episode()])
    with pytest.raises(SystemExit, match="2"):
        main(["view", *arguments])
    assert message in capsys.readouterr().err


def follow(report, place=None):
    """The next update, as a page at `place` would get it."""
    place = place or report.update("", 0, 0)["live"] | {"seen": 0, "figures": 0}
    return report.update(place["reading"], place["seen"], place["figures"])


def test_a_half_written_line_waits_and_a_damaged_one_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "_REST_FACTOR", 0)
    write(tmp_path, [episode("a"), episode("b")])
    first, second = (tmp_path / "episodes.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "episodes.jsonl").write_bytes(first + b"junk\n\n" + second[:50])
    report = LiveReport([tmp_path])
    update = follow(report)
    assert [row["task"] for row in update["rows"]] == ["a"]
    assert "Damaged lines left out" in update["figures"]
    assert follow(report, update["live"]) == {"live": update["live"], "rows": []}
    with (tmp_path / "episodes.jsonl").open("ab") as file:
        file.write(second[50:])
    assert [row["task"] for row in follow(report, update["live"])["rows"]] == ["b"]


def test_a_resumed_run_that_moved_its_lines_is_read_again(tmp_path):
    write(tmp_path, [unscored("a"), episode("b", answer="of b")])
    report = LiveReport([tmp_path])
    before = follow(report)["live"]
    write(tmp_path, [episode("a"), episode("c")], keep=lambda each: each.reward is not None)
    assert report.transcripts(before["reading"], [1]) == [None]
    assert follow(report, before)["live"]["reading"] != before["reading"]
    assert [row["task"] for row in follow(report)["rows"]] == ["b", "a", "c"]


def test_the_list_keeps_the_latest_episodes_and_the_figures_all(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "MAX_LISTED", 4)
    for name in "ab":
        write(tmp_path / name, [episode(f"t{n}", answer=f"{name}{n}") for n in range(12)])
    report = LiveReport([tmp_path / "a", tmp_path / "b"])
    update = follow(report)
    numbers = [row["id"] for row in update["rows"]]
    *listed, dropped = report.transcripts(update["live"]["reading"], [*numbers, 0])
    assert ([each["answer"] for each in listed], dropped) == (["a10", "a11", "b10", "b11"], None)
    assert "12 pairs on 12 tasks" in update["figures"]


def test_a_long_run_is_drawn_in_few_windows_that_hold_each_episode_once():
    timeline = Timeline()
    for number in range(1001):
        label = "early" if number < 512 else "late"
        timeline.add(episode(reward=number, labels={"when": label}), None)
    windows = timeline.windows()
    assert MAX_POINTS // 2 <= len(windows) <= MAX_POINTS
    assert [window.first for window in windows[1:]] == [window.last + 1 for window in windows[:-1]]
    assert (windows[0].first, windows[-1].last) == (1, 1001)
    assert all(window.means["reward"] == (window.first + window.last) / 2 - 1 for window in windows)
    early = next(trend for trend in trends([timeline]) if trend.title == "Label when=early")
    assert [point.value for point in early.lines[0]] == ["1.00"] * 16 + ["0.00"] * 15


def test_a_recorded_folder_has_its_trends_in_the_file_too(tmp_path):
    trainer(tmp_path / "run")("yes", 3)
    assert "Over time" in sandgym.report(tmp_path / "run", out=tmp_path / "a.html").read_text()
