"""Tables and curves from a study's runs: `runs[arm]` is a list with one run a seed."""

import numpy as np

#: Student's t for a 95% interval, by the number of seeds.
_T = {2: 12.706, 3: 4.303, 4: 3.182, 5: 2.776}
_COLOURS = ("#444444", "#d55e00", "#0072b2", "#009e73", "#cc79a7")


def running_mean(study, run, name):
    """Episodes played, and the mean over the `study.window` groups up to then that have the measure."""
    ends = np.arange(study.window, len(run["curve"]) + 1)
    windows = (run["curve"][end - study.window : end] for end in ends)
    means = [np.mean([group[name] for group in window if name in group]) for window in windows]
    return ends * study.group_size, np.array(means)


def episodes_needed(study, run, target):
    """Episodes until the running mean of success first reaches `target`, or infinity."""
    episodes, means = running_mean(study, run, "success")
    return min(episodes[means >= target], default=np.inf)


def figures(run):
    during = np.mean([group["success"] for group in run["curve"]])
    return {**dict(sorted(run["held_out"].items())), "success during training": during}


def tables(study, runs):
    """Markdown: each arm's figures, the episodes that it needed, and the differences between arms."""
    found = {arm: [figures(run) for run in seeds] for arm, seeds in runs.items()}
    names = list(next(iter(found.values()))[0])

    def column(arm, name):
        return np.array([seed[name] for seed in found[arm]])

    levels = [[name, *(_spread(column(arm, name)) for arm in runs)] for name in names]
    needed = [
        [
            f"{target:.0%}",
            *(_counts([episodes_needed(study, run, target) for run in runs[arm]]) for arm in runs),
        ]
        for target in study.targets
    ]
    differences = [
        [name, *(_interval(column(a, name) - column(b, name)) for a, b in study.contrasts)] for name in names
    ]
    return "\n\n".join(
        [
            _table(["Mean (least to most of the seeds)", *runs], levels),
            _table(["Episodes to a success rate of: median (seeds that got there)", *runs], needed),
            _table(["Difference ± 95% interval", *(f"{a} − {b}" for a, b in study.contrasts)], differences),
        ]
    )


def _spread(values):
    return f"{values.mean():.2f} ({values.min():.2f} to {values.max():.2f})"


def _counts(values):
    median = np.median(values)
    return f"{f'{median:.0f}' if np.isfinite(median) else 'not reached'} ({np.isfinite(values).sum()})"


def _interval(values):
    return f"{values.mean():+.2f} ± {_T[len(values)] * values.std(ddof=1) / np.sqrt(len(values)):.2f}"


def _table(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def plot(study, runs, path):
    """A panel a measure. A thin line is a seed, and a thick one their mean."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 6.4), layout="constrained")
    for axes, name in zip(figure.subplots(2, 2).flat, study.plotted, strict=True):
        for (arm, seeds), colour in zip(runs.items(), _COLOURS, strict=False):
            episodes, means = zip(*(running_mean(study, run, name) for run in seeds), strict=True)
            axes.plot(episodes[0], np.transpose(means), color=colour, alpha=0.3, linewidth=0.6)
            axes.plot(episodes[0], np.mean(means, axis=0), color=colour, label=arm, linewidth=2.2, zorder=3)
        axes.set(title=name.capitalize(), xlabel="Training episodes", xlim=(0, None))
        axes.update_datalim([(0, 0)])  # An axis cut off above 0 would blow a small gap up.
        axes.autoscale(axis="y")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)
