"""How long a reader waits for a large report, in Debian's Chromium.

python -m benchmarks.report [EPISODES]

The episodes are made up: 12 turns each, every turn reading 2,000 characters of Python's own library.
"""

import os
import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import sandgym
from sandgym import Action, ToolCall, ToolResult, Turn
from tests.analysis.report.browser import chromium
from tests.rollouts.made import episode, write

EPISODES = int(sys.argv[1]) if sys.argv[1:] else 5000
SOURCE = "".join(path.read_text() for path in sorted(Path(os.__file__).parent.glob("*.py")))
REPEATS = 5

# Each time ends when the result has been painted.
WATCH = """
window.painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
window.until = async (holds) => {
  while (!holds()) await new Promise((done) => setTimeout(done, 2));
  await painted();
};
window.opened = until(() => document.querySelector(".turn")).then(() => performance.now());
"""
CHANGE = """async ([id, value]) => {
  const control = document.getElementById(id), started = performance.now();
  control.value = value;
  control.dispatchEvent(new Event("input", { bubbles: true }));
  await until(() => !document.getElementById("count").textContent.startsWith("Searching"));
  return performance.now() - started;
}"""
CLICK = """async () => {
  const before = document.querySelector(".task"), started = performance.now();
  document.querySelector("#list button:last-child").click();
  await until(() => document.querySelector(".task") !== before);
  return performance.now() - started;
}"""


def made_up(actions, rng):
    def turn():
        start = rng.randrange(len(SOURCE) - 2000)
        call, output = (
            ToolCall(name="read_file", arguments={"path": f"{start}.py"}),
            SOURCE[start : start + 2000],
        )
        results = [ToolResult(name=call.name, output=output)]
        return Turn(
            action=Action("I will read on.", [call]), calls=[call], results=results, observation=output
        )

    for number in range(EPISODES // 2):
        turns = [turn() for _ in range(12)]
        yield episode(f"task-{number // 5}", number % 5, rng.random() < 0.5, actions=actions, turns=turns)


def one_visit(browser, path):
    """Each step's wait, and the CPU time of the page's process, which other work on the machine spares."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.add_init_script(WATCH)
    tools, steps = page.context.new_cdp_session(page), {}
    tools.send("Performance.enable")

    def used():
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "ProcessTime")

    def step(name, script, argument=None):
        before = used()
        steps[name] = page.evaluate(script, argument), used() - before

    page.goto(path.as_uri(), timeout=0)
    steps["open, to the first transcript"] = page.evaluate("opened"), used()
    step("filter by outcome", CHANGE, ["outcome", "failed"])
    step("sort by reward", CHANGE, ["order", "Lowest reward"])
    step("filter by task id", CHANGE, ["words", "task-4"])
    step("open an episode and its pair", CLICK)
    page.click("#clear")
    page.check("#inside")
    step("search every transcript", CHANGE, ["words", "no such words"])
    page.close()
    return steps


with tempfile.TemporaryDirectory() as folder:
    for space in ("mcp", "terminal"):
        write(Path(folder, space), made_up(space, random.Random(space)))
    started = time.process_time()
    report = sandgym.report(folder, out=Path(folder, "report.html"))
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{report.stat().st_size / 1e6:.0f} MB, written in {seconds:.1f} CPU s with {peak:.0f} MB")
    with chromium() as launched:
        visits = [one_visit(launched, report) for _ in range(REPEATS)]
        print(
            f"Chromium {launched.version}, load average {os.getloadavg()[0]:.1f}, median of {REPEATS} visits"
        )
    for name in visits[0]:
        wait, cpu = map(statistics.median, zip(*(visit[name] for visit in visits), strict=True))
        print(f"{name:<32}{wait:>8,.0f} ms{cpu:>8,.0f} CPU ms")
