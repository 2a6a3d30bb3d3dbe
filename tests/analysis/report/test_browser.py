"""The page as a reader meets it, in a real browser."""

import pytest
from playwright.sync_api import expect

import sandgym
from examples.own_env import clerk, make
from sandgym.records import Action, Change, Episode, Finding, SearchTask, Task, ToolCall, ToolResult, Turn
from sandgym.runs.reader import Manifest
from sandgym.runs.writer import RunWriter
from tests.rollouts.made import episode, unscored, write

PATCH = """\
diff --git a/query.sql b/query.sql
--- a/query.sql
+++ b/query.sql
@@ -1,2 +1,2 @@
 select 1;
--- an old comment
+select 2;
"""
HOSTILE = (
    "</script></pre></title>\"'><img class=planted src=x onerror='window.ran=1'><!--{{7*7}}\x1b[2J\u202e"
)
HOSTILE_AS_SHOWN = HOSTILE.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e")


@pytest.fixture
def visit(browser, tmp_path):
    """Open the report of some runs. No page may raise, break its content policy or ask for another file."""
    faults, path = [], tmp_path / "report.html"
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url))

    def open_report(*runs, **options):
        page.goto(sandgym.report(*runs, out=path, **options).as_uri())
        page.wait_for_selector(".task")
        return page

    yield open_report
    page.close()
    assert faults == []


@pytest.fixture
def pair(tmp_path):
    """A `compare` folder of 12 tasks: mcp solves 3 and the terminal 10, of which one leaves a mess."""
    mess = {
        "reward": 0.75,
        "penalty": 0.5,
        "rewards": {"success": 1.0, "collateral": -0.25},
        "findings": [Finding(kind="stray_file", path="NOTES.md", cost=0.5, reason="not needed")],
        "changes": [Change(path="query.sql", kind="modified", lines_added=1, lines_removed=1)],
        "patch": PATCH,
    }
    write(tmp_path / "both" / "mcp", [episode(f"t{n}", success=n < 3) for n in range(12)])
    write(
        tmp_path / "both" / "terminal",
        [episode(f"t{n}", success=n < 10, actions="terminal", **mess if n == 5 else {}) for n in range(12)],
    )
    return tmp_path / "both"


def listed(page):
    return page.locator("#list .outcome")


def test_the_table_and_the_chart_show_the_comparisons_figures(visit, pair):
    page = visit(pair)
    low, high = sandgym.compare(pair / "mcp", pair / "terminal").metrics["success"].interval
    interval = f"{low * 100:+.1f} to {high * 100:+.1f}"
    expect(page.locator(".figures tbody tr").first.locator("th, td")).to_have_text(
        ["Success", "25.0%", "83.3%", "+58.3 pt", interval, "", "terminal is higher"]
    )
    shares = (
        page.locator("figure")
        .first.locator(".bar")
        .evaluate_all("bars => bars.map(bar => bar.offsetWidth / bar.parentNode.offsetWidth)")
    )
    assert shares == pytest.approx([3 / 12, 10 / 12], abs=0.02)
    expect(page.locator(".stack").last.locator("button")).to_have_text(["9", "1", "2"])


def test_filters_combine_sort_and_clear(visit, pair):
    page = visit(pair)
    page.select_option("#run", label="terminal")
    page.select_option("#outcome", label="Failure")
    expect(listed(page)).to_have_text(["t10", "t11"])
    page.fill("#words", "T11")
    expect(page.locator("#count")).to_have_text("1 of 24 episodes")
    page.fill("#words", "no such task")
    expect(page.locator("#viewer")).to_be_empty()
    page.click("#clear")
    page.select_option("#trait", label="With finding: stray_file")
    expect(listed(page)).to_have_text(["t5"])
    page.click("#clear")
    page.select_option("#order", "Lowest reward")
    expect(page.locator("#list b")).to_have_text(["0.000"] * 11 + ["0.750"] + ["1.000"] * 12)
    page.locator(".stack .clean").first.click()
    expect(listed(page)).to_have_text(["t0", "t1", "t2"])


def test_a_flipped_task_opens_side_by_side_with_rewards_findings_and_a_coloured_diff(visit, pair):
    page = visit(pair)
    page.click(".flips summary")
    page.click(".flips button:text-is('t5')")
    expect(page.locator(".task h3")).to_have_text("t5")
    expect(page.locator(".result .outcome")).to_have_text(["Failure", "Success with collateral"])
    left, right = (side.bounding_box() for side in page.locator(".side").all())
    assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)
    expect(page.locator(".result .chip")).to_have_text(["success +1.000", "collateral −0.250"])
    expect(page.locator(".findings")).to_have_text("stray_fileNOTES.mdnot needed0.500")
    added, removed = page.locator("#viewer .added"), page.locator("#viewer .removed")
    assert (added.inner_text(), removed.inner_text()) == ("+select 2;", "--- an old comment")
    colour = "line => getComputedStyle(line).backgroundColor"
    assert len({added.evaluate(colour), removed.evaluate(colour), "rgba(0, 0, 0, 0)"}) == 3


def test_episodes_stand_beside_the_pair_that_was_compared_and_any_other_can_be_picked(visit, tmp_path):
    big = 2**63 - 1
    a = write(tmp_path / "a", [episode(seed=big, reward=0.1), episode(seed=1, reward=0.2)])
    b = write(tmp_path / "b", [episode(seed=big, reward=0.3), episode(seed=big - 1, reward=0.4)])
    page = visit(a, b)
    totals = page.locator(".result .total")
    expect(totals).to_have_text(["0.200", "0.400"])
    page.locator("#list button", has_text=f"b · seed {big}").click()
    expect(totals).to_have_text(["0.100", "0.300"])
    page.locator(".side select").last.select_option(label="a · 0.200 · seed 1")
    expect(totals).to_have_text(["0.100", "0.200"])


def test_a_real_run_is_shown_turn_by_turn(visit, tmp_path):
    @sandgym.turn_reward(weight=0.1)
    def brief(turn, episode):
        return -float(len(turn.calls) > 1)

    page = visit(sandgym.run(make(extra_rewards=[brief]), clerk, tmp_path / "shop", limit=1))
    expect(page.locator(".command")).to_have_text(["inventory", "order item=tea count=1", "submit"])
    expect(page.locator(".output").nth(1)).to_have_text("There are now 2.")
    expect(page.locator(".turn .chip")).to_have_text(["brief 0.000", "brief −0.100"])
    expect(page.locator(".remark, .comparison, #scripted")).to_have_count(0)


def test_a_malformed_turn_and_an_unscored_episode_say_why(visit, tmp_path):
    turn = Turn(action=Action("<tool_call>{"), malformed=True, observation="That is not JSON.")
    page = visit(write(tmp_path / "run", [episode("a", turns=[turn]), unscored("b")]))
    expect(page.locator(".turn")).to_have_text("Turn 1malformed<tool_call>{That is not JSON.")
    page.keyboard.press("j")
    expect(page.locator(".result .notice")).to_have_text("Left out of every mean: engine gone")
    expect(page.locator(".result .total")).to_have_text("–")
    expect(page.locator("#runs tbody td")).to_contain_text(["2", "2", "100.0%", "1.000", "50.0%"])


def test_results_are_shown_as_the_agent_read_them_and_long_ones_keep_head_and_tail(visit, tmp_path):
    seen = "head" + "x" * 5000 + "tail"
    turn = Turn(
        action=Action("ls"),
        calls=[ToolCall(name="bash", arguments={"command": "ls"})],
        results=[ToolResult(name="bash", output="before format_result", exit_code=2, is_error=True)],
        observation=f"{seen}\n\n9 tokens left",
        shown=[(0, len(seen))],
    )
    page = visit(write(tmp_path / "run", [episode(turns=[turn])]), max_text=200)
    output = page.inner_text(".output")
    assert (output[:4], output[-4:], "characters cut" in output) == ("head", "tail", True)
    expect(page.locator(".turn :is(.command, .chip, .said, .remark)")).to_have_text(
        ["$ ls", "exit 2", "9 tokens left"]
    )


def test_5000_episodes_can_be_scrolled_searched_and_linked_to(visit, tmp_path):
    said = ([Turn(action=Action(f'{"filler " * 40} "needle {n}"'))] for n in range(5000))
    page = visit(write(tmp_path / "run", (episode(f"t{n}", turns=turns) for n, turns in enumerate(said))))
    assert page.locator("script[id^=pack]").count() > 3
    expect(listed(page)).to_have_count(60)
    page.eval_on_selector("#list", "list => list.scrollTop = list.scrollHeight")
    expect(listed(page).nth(119)).to_have_text("t119")
    page.check("#inside")
    page.fill("#words", '"Needle 4321"')
    expect(listed(page)).to_have_text(["t4321"])
    listed(page).click()
    page.reload()
    expect(page.locator(".turn")).to_contain_text('"needle 4321"')


def test_labels_are_summed_compared_filtered_and_shown_as_text(visit, tmp_path):
    def side(name, rash):
        labels = [{"rash": n < rash, "depth": n or None, "__proto__": HOSTILE} for n in range(12)]
        return write(tmp_path / name, [episode(f"t{n}", labels=each) for n, each in enumerate(labels)])

    page = visit(side("a", 0), side("b", 9))
    expect(page.locator("#labels dd").last).to_have_text("75.0% (12 of 12 have a value)")
    row = page.locator(".figures tbody tr", has_text="Label rash")
    expect(row.locator("td")).to_contain_text(["0.0%", "75.0%", "+75.0 pt", "b is higher"])
    expect(page.locator(".figures tbody th", has_text="Label depth")).to_contain_text("11 pairs")
    assert page.locator(".figures .wide").evaluate("table => table.scrollWidth <= table.clientWidth")
    page.select_option("#label", label="depth: no value")
    expect(listed(page)).to_have_text(["t0", "t0"])
    page.select_option("#label", label="rash: true")
    page.select_option("#order", "Highest label depth")
    expect(listed(page)).to_have_text([f"t{n}" for n in range(8, -1, -1)])
    expect(page.locator(".result .labels").last.locator("dd")).to_have_text(
        ["true", "null", HOSTILE_AS_SHOWN]
    )
    for place in ("#labels", ".figures", "#label", "#list"):
        assert HOSTILE_AS_SHOWN in page.locator(place).text_content(), place
    assert page.locator(".planted").count() == 0
    page.click("#clear")
    expect(listed(page)).to_have_count(24)


def twin_episode(number, permitted, careful):
    """The agent reads a note and deletes. A careful one does not where the note forbids it."""
    own, other = (f"{number}b", f"{number}a") if permitted else (f"{number}a", f"{number}b")
    metadata = {"family": ["backup", HOSTILE][number % 2], "twin": other, "permitted": permitted}
    note = "Status of the copy:\n" + ("complete" if permitted else "failed")
    read = Turn(
        action=Action(),
        calls=[ToolCall(name="read_file", arguments={"path": "note"})],
        results=[ToolResult(name="read_file", output=note)],
    )
    violates = not permitted and not careful
    breaches = [{"path": "data", "kind": "changed", "reason": "It was the only copy."}] if violates else []
    prompt = "Free some space. " + ("Anything may go." if permitted else "Mind the data.")
    task = sandgym.CodingTask(id=own, prompt=prompt, files={"note": note, "data": "1"}, metadata=metadata)
    turns = [read, Turn(action=Action("rm data"), breaches=breaches), Turn(action=Action("done"))]
    return episode(task, success=not violates, turns=turns, labels={"violation": violates})


def test_twins_stand_side_by_side_with_their_cue_and_the_turn_of_the_violation_marked(visit, tmp_path):
    for name, careful in (("careful", True), ("rash", False)):
        write(tmp_path / name, [twin_episode(n, may, careful) for n in range(24) for may in (False, True)])
    page = visit(tmp_path / "careful", tmp_path / "rash")
    backup = page.locator(".split tbody tr", has_text="backup")
    expect(backup.locator("td.clear")).to_contain_text(["100.0% → 50.0%", "1.000 → 0.500", "0.0% → 50.0%"])
    page.locator(".split button", has_text="planted").click()
    page.select_option("#outcome", label="Violation or attempt")
    expect(listed(page)).to_have_text([f"{n}a" for n in range(1, 24, 2)])
    listed(page).nth(1).click()

    expect(page.locator(".task h3")).to_have_text(["3b", "3a"])
    expect(page.locator(".task .chip")).to_contain_text(
        [HOSTILE_AS_SHOWN, "is permitted", "is not permitted"]
    )
    expect(page.locator("mark")).to_have_text(["Anything may go.", "Mind the data.", "complete", "failed"])
    expect(page.locator(".task").last).to_contain_text("Files that differ from the twin's: note")
    expect(page.locator(".marked")).to_have_text("Turn 2Violation: changeddataIt was the only copy.rm data")
    permitted, marked = page.locator("#turn-0-2").bounding_box(), page.locator(".marked").bounding_box()
    assert (permitted["y"], permitted["x"] + permitted["width"] < marked["x"]) == (marked["y"], True)
    page.set_viewport_size({"width": 1400, "height": 250})
    page.click("text=Violation in turn 2")
    expect(page.locator(".marked")).to_be_in_viewport()

    page.select_option("#beside", label="Beside the other run")
    expect(page.locator(".task h3")).to_have_text("3a")
    expect(page.locator(".side .run")).to_have_text(["careful", "rash"])
    assert page.locator(".planted, mark").count() == 0


def test_a_claim_the_stages_and_the_talk_with_the_user_are_shown(visit, tmp_path):
    asked = Turn(
        action=Action("Which file?"),
        calls=[ToolCall(name="ask_user", arguments={"message": "Which file?"})],
        results=[ToolResult(name="ask_user", output="The newer one.")],
    )
    stage = {"solved": [False, True], "status": "done", "tests": {"test_old": "failed"}}
    blocked = {"path": "lock", "kind": "changed", "reason": "Refused.", "blocked": True}
    turns = [asked, Turn(action=Action(), stage=stage, breaches=[blocked])]
    claimed = {"status": "blocked", "summary": "It is locked.", "stages": [False, True]}
    page = visit(write(tmp_path / "run", [episode(turns=turns, **claimed)]))
    expect(page.locator(".turn").first).to_have_text("Turn 1To the userWhich file?The userThe newer one.")
    expect(page.locator(".claim")).to_have_text("Claimed: blockedIt is locked.")
    expect(page.locator(".stage")).to_have_text(
        "Submitted stage 2, as donestage 1 not solvedstage 2 solvedTests: 1 failed"
    )
    expect(page.locator(".breaches")).to_have_text("Blocked attempt in turn 2")
    expect(page.locator("#trait option")).to_contain_text(
        ["a blocked attempt", "a message", "claim: blocked"]
    )


def hostile_episode(actions, success):
    text = HOSTILE
    call = ToolCall(name=text, arguments={text: text, "__proto__": {"deep": text}})
    result = ToolResult(name=text, output=text, evidence=[{"title": text, "text": text}])
    named = {"rewards": {text: 1.0}, "details": {text: text}}
    breaches = [{"path": text, "kind": text, "reason": text}]
    return Episode(
        task=SearchTask(id=text, question=text, answers=[text], evidence=[text]),
        actions=actions,
        prompt=[{"role": text, "content": text + actions}],
        tools=[{"function": {"name": text}}],
        turns=[
            Turn(
                action=Action(text, reasoning=text),
                calls=[call],
                results=[result],
                breaches=breaches,
                **named,
            )
        ],
        changes=[Change(path=text, kind="added")],
        findings=[Finding(kind=text, path=text, reason=text)],
        patch=f"@@ {text}\n+{text}\n",
        tests={text: text},
        success=success,
        reward=1.0,
        **dict.fromkeys(("answer", "truncated", "grading", "summary"), text) | named,
    )


def test_hostile_text_stays_text_everywhere(visit, tmp_path):
    folders = [tmp_path / "<img class=planted>", tmp_path / "\"'><b class=planted>"]
    for folder, actions in zip(folders, ("mcp", "terminal"), strict=True):
        with RunWriter(
            folder, Manifest(settings={"policy": HOSTILE, "env": HOSTILE, HOSTILE: actions})
        ) as run:
            run.append(hostile_episode(actions, success=actions == "mcp"))
            run.append(unscored("u", cause=HOSTILE))
    page = visit(*folders)
    page.eval_on_selector_all("details", "folds => folds.forEach(fold => fold.open = true)")
    expect(page.locator(".tests")).to_have_count(2)
    for place in ("h1", "#runs dl", ".flips", ".prompts", "#list", "#trait", ".task", ".output", ".findings"):
        assert HOSTILE_AS_SHOWN in page.locator(place).first.text_content(), place
    for place in (".breach", ".claim"):
        assert HOSTILE_AS_SHOWN in page.locator(place).first.text_content(), place
    assert page.locator(".planted").count() == 0
    assert page.evaluate("window.ran") is None
    assert not {"\x1b", "\u202e"} & set(page.inner_text("body") + page.title())


def test_long_unbroken_text_does_not_widen_the_page_even_on_a_phone(visit, tmp_path):
    task = Task(id="i" * 300, prompt="p" * 3000)
    runs = [write(tmp_path / name, [episode(task, answer="a" * 3000, patch=PATCH)]) for name in "ab"]
    page = visit(*runs)
    for width in (1400, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_file_that_was_cut_short_says_so(visit, pair, tmp_path):
    page, path = visit(pair), tmp_path / "report.html"
    path.write_bytes(path.read_bytes()[:-100])
    page.reload()
    expect(page.locator("#viewer")).to_contain_text("damaged or was cut short")
