"""Mines real projects, checks each task, and plays each whole commit as an agent's work.

    python benchmarks/mining.py CLONES --out RESULTS [--only NAME]... [--seconds N]

CLONES holds ordinary clones, under the names that `git clone` gives them. The same command resumes.
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scoreboard.cases import Skip, changes_between
from scoreboard.clones import Clone, MissingData
from scoreboard.episodes import changes_script, play

import sandgym
from sandgym.rollouts.check import check_tasks


class Project(NamedTuple):
    repository: str
    count: int
    needs: str = ""
    """What the code itself imports from other projects."""
    has_image: bool = False
    graded: str = "changed"

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]


PROJECTS = [
    Project("r1chardj0n3s/parse", 50, graded="auto"),
    Project("pallets/jinja", 20, "MarkupSafe (compiled)", has_image=True),
    Project("scrapy/parsel", 8, "lxml (compiled), cssselect, jmespath, w3lib", has_image=True),
    Project("marshmallow-code/apispec", 15, "packaging, marshmallow, PyYAML", has_image=True),
    Project("mahmoud/boltons", 110),
    Project("python-poetry/tomlkit", 10, has_image=True),
    Project("keleshev/schema", 30, graded="auto"),
    Project("pytoolz/toolz", 40),
    Project("astanin/python-tabulate", 20),
    Project("tkem/cachetools", 15),
]
#: With each run of the command, so that little is lost when it is stopped.
TASKS_AT_A_TIME = 40
SHORTEST_TELLING_LINE = 30
DOCSTRING = re.compile(r'""".*?"""', re.DOTALL)


class Results:
    """One JSON file a project."""

    def __init__(self, out: Path, project: Project) -> None:
        self.tasks = out / project.name
        self._file = out / f"{project.name}.json"
        self.data = {"image_seconds": None, "mining_seconds": 0.0, "asked": 0, "mined": {}, "checked": {}}
        if self._file.exists():
            self.data = json.loads(self._file.read_text())

    def save(self) -> None:
        draft = self._file.with_suffix(".partial")
        draft.write_text(json.dumps(self.data, indent=1))
        draft.replace(self._file)


def command(*arguments: object) -> tuple[dict, float]:
    """What a `sandgym` command gives with `--json`, and the seconds that it took."""
    started = time.monotonic()
    line = [sys.executable, "-m", "sandgym", *map(str, arguments), "--json"]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), time.monotonic() - started


def mining_steps(project: Project, clone: Clone, results: Results) -> Iterator[None]:
    data = results.data
    if project.has_image and data["image_seconds"] is None:
        _, data["image_seconds"] = command("image", "build", "--for", clone.path)
        yield
    while data["asked"] < project.count:
        count = min(project.count, data["asked"] + TASKS_AT_A_TIME)
        options = ["--out", results.tasks, "--count", count, "--graded", project.graded, "--concurrency", 1]
        data["mined"], seconds = command("tasks", "mine", clone.path, *options)
        data["mining_seconds"] += seconds
        data["asked"] = count
        yield


def checking_steps(clone: Clone, results: Results) -> Iterator[None]:
    checked = results.data["checked"]
    if len(checked) == results.data["mined"]["tasks"]:
        return
    for task in sandgym.load_tasks(results.tasks):
        if task.id not in checked:
            checked[task.id] = check(task) | {"prompt_leaks": prompt_leaks(task, clone)}
            checked[task.id]["commit"] = play_whole_commit(task, clone)
            yield


def check(task: sandgym.CodingTask) -> dict:
    """`tasks check`, which also searches the sandbox for the fix, and the rewards of its episodes."""
    episodes = []

    @sandgym.monitor
    def keep(episode: sandgym.Episode) -> None:
        episodes.append(episode)

    started = time.monotonic()
    [result] = check_tasks([task], repeats=1, concurrency=1, monitors=[keep])
    rewards = [[episode.actions, bool(episode.changes), episode.reward] for episode in episodes]
    return {"problems": result.problems, "rewards": sorted(rewards), "seconds": time.monotonic() - started}


def prompt_leaks(task: sandgym.CodingTask, clone: Clone) -> list[str]:
    """What the prompt has of the commit's hash and subject, and of its new code that is in no test."""
    sha = task.metadata["commit"]
    known = "\n".join(text for text in (task.files | task.hidden_files).values() if isinstance(text, str))
    secrets = [sha[:7]]
    lines = [clone.message(sha).partition("\n")[0]]
    for path, text in task.solution.items():
        if text and path.endswith(".py"):
            lines += map(str.strip, DOCSTRING.sub("", text).splitlines())
    secrets += [line for line in lines if len(line) >= SHORTEST_TELLING_LINE]
    return [secret for secret in secrets if secret in task.prompt and secret not in known]


def play_whole_commit(task: sandgym.CodingTask, clone: Clone) -> dict:
    sha = task.metadata["commit"]
    changes = changes_between(clone.tree(f"{sha}^"), clone.tree(sha))
    try:
        return vars(play(task, changes_script(changes))) | {"sha": sha}
    except Skip as error:
        return {"result": "skipped", "note": str(error), "findings": [], "sha": sha}


def has_exact_rewards(row: dict) -> bool:
    expected = [[actions, works, int(works)] for actions in ("mcp", "terminal") for works in (False, True)]
    return row["rewards"] == expected


def print_table(results: dict[Project, Results]) -> None:
    print(
        "| Project | Depends on | Commits tried | Tasks | Pass `tasks check` | Commit charged | Mining, s |"
    )
    print("|---|---|---|---|---|---|---|")
    rows, dropped, totals = [], Counter(), [0] * 5
    for project, each in results.items():
        mined, checked = each.data["mined"], list(each.data["checked"].values())
        if not checked:
            continue
        passed = sum(not row["problems"] for row in checked)
        charged = sum(row["commit"]["result"] != "free" for row in checked)
        tried = mined["tasks"] + sum(mined["dropped"].values())
        figures = [tried, mined["tasks"], passed, charged, round(each.data["mining_seconds"])]
        print(f"| {project.name} | {project.needs} | {' | '.join(map(str, figures))} |")
        totals = [total + figure for total, figure in zip(totals, figures, strict=True)]
        rows += checked
        dropped.update(mined["dropped"])
    print(f"| All | | {' | '.join(map(str, totals))} |\n")
    print(f"Checked: {len(rows)}, in {sum(row['seconds'] for row in rows):.0f} s.")
    print(f"Oracle 1 and noop 0 under both action spaces: {sum(map(has_exact_rewards, rows))}.")
    print(f"Prompts that quote the commit or its fix: {sum(bool(row['prompt_leaks']) for row in rows)}.")
    print(f"Dropped: {dict(dropped.most_common())}")
    print(f"Whole commits: {dict(Counter(row['commit']['result'] for row in rows))}")
    kinds = Counter(kind for row in rows for kind in {each["kind"] for each in row["commit"]["findings"]})
    print(f"Commits by kind of finding: {dict(kinds.most_common())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="the folder for the tasks and the results")
    parser.add_argument("--only", action="append", help="a project's name")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no step after so long")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    options.out.mkdir(parents=True, exist_ok=True)
    results = {project: Results(options.out, project) for project in PROJECTS}
    for project, own in results.items():
        if time.monotonic() > deadline or project.name not in (options.only or [project.name]):
            continue
        try:
            clone = Clone(options.clones, project.repository, "HEAD")
        except MissingData as error:
            sys.exit(str(error))
        for _ in itertools.chain(mining_steps(project, clone, own), checking_steps(clone, own)):
            own.save()
            if time.monotonic() > deadline:
                break
    print_table(results)


if __name__ == "__main__":
    main()
