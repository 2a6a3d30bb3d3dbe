"""A part's tables and plot, from its jobs' results."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.study.part import Job, Part, Result

#: For each arm, its result on each seed.
Results = dict[str, list[Result]]

_SMOOTHING = 3
"""How many updates a point of a curve is the mean of."""


def write(name: str, part: Part, jobs: Sequence[Job], page: Path | None) -> None:
    """Print the tables. With a page, put them between the part's two markers, and the plot beside it."""
    results: Results = {arm: [] for arm in part.arms}
    for job in jobs:
        results[job.arm].append(json.loads(job.result_file.read_text()))
    text = tables(part, results)
    print(f"\n{name}\n\n{text}\n")
    plot(part, results).savefig((page.parent if page else jobs[0].folder) / f"study-{name}.png", dpi=90)
    if page:
        before, opening, rest = page.read_text().partition(f"<!-- {name} -->\n")
        _, closing, after = rest.partition("<!-- end -->")
        if not closing:
            raise SystemExit(f"{page} needs the lines <!-- {name} --> and <!-- end -->.")
        page.write_text(f"{before}{opening}{text}\n{closing}{after}")


def tables(part: Part, results: Results) -> str:
    """Each arm's mean over the seeds, and the differences between arms, paired by seed."""
    levels, warm_ups = [], set()
    for arm in part.arms:
        warm_up = part.warm_up_of(arm)
        if warm_up not in warm_ups:
            warm_ups.add(warm_up)
            before = _values(part, results[arm], "before")
            levels.append([f"*before RL{warm_up and ': '}{warm_up}*", *map(interval, before)])
        levels.append([arm, *map(interval, _values(part, results[arm], "after"))])
    differences = []
    for arm, other in part.contrasts:
        gaps = _values(part, results[arm], "after") - _values(part, results[other], "after")
        differences.append([f"{arm} − {other}", *(interval(gap, difference=True) for gap in gaps)])
    sections = [_table(["Held out", *part.measures], levels)]
    if differences:
        sections.append(_table(["Difference", *part.measures], differences))
    runs = [run for seeds in results.values() for run in seeds]
    unscored = [figures["unscored"] for run in runs for figures in [*run["curve"], run["after"]]]
    if any(unscored):
        sections.append(f"In the mean batch, {np.mean(unscored):.2%} of the episodes were unscored.")
    return "\n\n".join(sections)


def interval(values: np.ndarray, *, difference: bool = False) -> str:
    """The mean, ± a 95% t interval. A difference is bold if its interval leaves out 0."""
    mean = values.mean()
    shown = (f"{mean:+z.2f}" if difference else f"{mean:z.2f}").replace("-", "−")
    if len(values) < 2:
        return shown
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    shown += f" ± {margin:.2f}"
    return f"**{shown}**" if difference and abs(mean) > margin else shown


def plot(part: Part, results: Results) -> Figure:
    """A panel a measure, and a row of them a warm-up. A band is the range of the seeds."""
    warm_ups = list(dict.fromkeys(map(part.warm_up_of, part.arms)))
    figure = Figure(figsize=(3.4 * len(part.plotted) + 2.2, 2.4 * len(warm_ups) + 0.4), layout="constrained")
    grid = figure.subplots(len(warm_ups), len(part.plotted), squeeze=False, sharey="col")
    for warm_up, panels in zip(warm_ups, grid, strict=True):
        for measure, panel in zip(part.plotted, panels, strict=True):
            for arm in part.arms:
                if part.warm_up_of(arm) == warm_up:
                    episodes = _smoothed(results[arm][0], "episodes")
                    curves = np.array([_smoothed(each, measure) for each in results[arm]])
                    panel.plot(episodes, curves.mean(axis=0), label=arm)
                    panel.fill_between(episodes, curves.min(axis=0), curves.max(axis=0), alpha=0.12)
            panel.set(title=measure, xlabel="training episodes")
            panel.spines[["top", "right"]].set_visible(False)
        panels[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def _values(part: Part, seeds: list[Result], when: str) -> np.ndarray:
    """A row for each measure, and a column for each seed."""
    return np.array([[each[when][measure] for each in seeds] for measure in part.measures])


def _smoothed(result: Result, measure: str) -> np.ndarray:
    values = [figures.get(measure, np.nan) for figures in result["curve"]]
    window = min(_SMOOTHING, len(values))
    return np.convolve(values, np.ones(window) / window, mode="valid")


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])
