"""The page's markup, for a file and for a live server alike."""

import base64
import functools
import gzip
import hashlib
import importlib.resources
import json
import re
from typing import Any

import jinja2

from sandgym.analysis.report import views
from sandgym.analysis.report.figures import figure, split
from sandgym.analysis.report.runs import Compared, ShownRun
from sandgym.analysis.report.trends import trends
from sandgym.records import Episode
from sandgym.records.text import well_formed
from sandgym.runs.format import encode, plain
from sandgym.runs.reader import RECORDED, SCRIPTED_NOTE, SERVED

Row = dict[str, Any]

_SCRIPTS = ("parts.js", "transcript.js", "viewer.js", "list.js", "start.js")


def packed(data: bytes) -> str:
    """Base64 holds no character that means anything in markup."""
    return base64.b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()


def list_row(episode: Episode, run: int, number: int) -> Row:
    """The row of a page's `number`th episode. `order` keeps a task's together, and task 9 before task 10."""
    padded = re.sub(r"\d+", lambda digits: digits.group().zfill(20), episode.task.id)
    order = f"{padded}\0{episode.task.id}\0{episode.seed or 0:020}{run:02}"
    return views.row(episode) | {"id": number, "run": run, "order": order}


def figures_markup(runs: list[ShownRun], compared: list[Compared], *, live: bool) -> str:
    """The table of runs, the trends and the comparisons. A live page replaces them as episodes come."""
    has_a_history = live or any(run.policy in (RECORDED, SERVED) for run in runs)
    return _render(
        "figures.html",
        runs=runs,
        compared=compared,
        trends=trends([run.timeline for run in runs]) if has_a_history else [],
        figures_of=lambda found: [figure(name, metric) for name, metric in found.metrics.items()],
        split=split,
        pretty=lambda manifest: json.dumps(plain(manifest), indent=2, ensure_ascii=False),
        outcomes=views.OUTCOMES,
        scripted_note=SCRIPTED_NOTE,
    )


def comparisons_data(runs: list[ShownRun], compared: list[Compared]) -> list[dict[str, Any]]:
    """What the scripts need of each comparison."""
    data = []
    for a, b, found in compared:
        flipped = [flip.task_id for flip in found.flipped]
        data.append(
            {"a": runs.index(a), "b": runs.index(b), "flipped": flipped, "promptDiff": found.prompt_diff}
        )
    return data


def page_markup(runs: list[ShownRun], figures: str, index: dict[str, Any], title: str | None) -> str:
    """The page up to its transcripts. `index` has `rows`, `compared`, and on a live page `live`."""
    script = "\n".join(map(_asset, _SCRIPTS))
    names = {"runs": [run.name for run in runs], "outcomes": views.OUTCOMES}
    return _render(
        "page.html",
        title=title or _title(runs),
        runs=runs,
        live="live" in index,
        figures=figures,
        scripted_note=SCRIPTED_NOTE,
        index=packed(encode(names | index)),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return (importlib.resources.files(__package__) / "assets" / name).read_text("utf-8")


@functools.cache
def _template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return templates.from_string(_asset(name))


def _render(name: str, **values: object) -> str:
    # The title and the folders' names come from the command line, unchecked.
    return well_formed(_template(name).render(**values))


def _title(runs: list[ShownRun]) -> str:
    policies: list[str] = []
    envs: list[str] = []
    for run in runs:
        policy = f"{run.policy} (scripted)" if run.manifest.scripted else run.policy
        if policy not in policies:
            policies.append(policy)
        env = str(run.manifest.settings.get("env", ""))
        if env and env not in envs:
            envs.append(env)
    if len(policies) + len(envs) > 5:
        return f"{len(runs)} runs"
    if not envs:
        return ", ".join(policies)
    return f"{', '.join(policies)} on {', '.join(envs)}"
