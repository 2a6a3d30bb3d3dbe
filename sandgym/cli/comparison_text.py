"""A comparison as `sandgym compare` prints it."""

from sandgym.analysis.differences import Difference
from sandgym.analysis.results import Comparison, Comparisons
from sandgym.analysis.sums import LABEL_PREFIX, is_secondary
from sandgym.cli.output import printable_line

MAX_FLIPS = 20
MAX_DIFF_WIDTH = 160
MAX_NAME_WIDTH = 40
PAGE_WIDTH = 110


def comparison_text(found: Comparisons) -> str:
    """Each two arms in turn. The notes that they all share come once, at the end."""
    shared_notes = found.comparisons[0].notes
    for each in found.comparisons:
        shared_notes = [note for note in shared_notes if note in each.notes]
    sections = []
    for each in found.comparisons:
        if len(found.comparisons) > 1:
            sections.append([f"== {each.b.label} against {each.a.label} =="])
        own_notes = [note for note in each.notes if note not in shared_notes]
        sections += [
            _prompt_changes(each),
            _flips(each),
            _counts(each),
            _table(each),
            _reasons(each),
            *_split(each),
            own_notes,
        ]
    sections.append([_count_of_differences(found), *shared_notes])
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _count_of_differences(found: Comparisons) -> str:
    return (
        f"Clear differences: {len(found.differences)}. Verdicts are corrected for the number of "
        "comparisons, and the intervals are not."
    )


def _prompt_changes(found: Comparison) -> list[str]:
    changed = []
    for line in found.prompt_diff.split("\n"):
        if line.startswith(("+", "-")):
            changed.append(_shortened(line, MAX_DIFF_WIDTH))
    if not changed:
        return []
    return ["How the prompts differ:", *changed]


def _shortened(text: str, width: int) -> str:
    if len(text) <= width:
        return text
    return f"{text[:width]}..."


def _flips(found: Comparison) -> list[str]:
    lines = [f"Tasks that flipped: {len(found.flipped)}"]
    for flip in found.flipped[:MAX_FLIPS]:
        lines.append(f"  {flip.task_id}: a {flip.a}/{flip.pairs}, b {flip.b}/{flip.pairs}")
    if len(found.flipped) > MAX_FLIPS:
        lines.append(f"  and {len(found.flipped) - MAX_FLIPS} more, which --json lists")
    return lines


def _counts(found: Comparison) -> list[str]:
    a, b = found.a, found.b
    twins = f" ({found.units:,} with twins as one)" if found.units < found.tasks else ""
    return [
        f"a: {a.label}, {a.episodes:,} episodes, {a.unscored_rate:.1%} unscored",
        f"b: {b.label}, {b.episodes:,} episodes, {b.unscored_rate:.1%} unscored",
        f"{found.pairs:,} pairs on {found.tasks:,} tasks{twins}. Unscored pairs: {found.dropped_pairs:,}. "
        f"Episodes with no pair: {found.unpaired:,}.",
    ]


def _table(found: Comparison) -> list[str]:
    rows = [["", "a", "b", "b - a", "95% interval", ""]]
    for name, metric in found.metrics.items():
        verdict: str = metric.verdict
        if name.startswith(LABEL_PREFIX) and metric.pairs < found.pairs:
            verdict += f" ({metric.pairs:,} of {found.pairs:,} pairs have a value)"
        elif name == "seconds" and metric.pairs < found.pairs:
            verdict += f" ({metric.pairs:,} of {found.pairs:,} pairs were interleaved)"
        rows.append([_shortened(printable_line(name), MAX_NAME_WIDTH), *_figures(metric), verdict])
    width = max(18, *(len(row[0]) + 1 for row in rows))
    lines = []
    for name, a, b, difference, interval, verdict in rows:
        lines.append(f"{name:<{width}}{a:>8} {b:>8} {difference:>8} {interval:>20}  {verdict}".rstrip())
    return lines


def _reasons(found: Comparison) -> list[str]:
    """Where a difference in reward comes from. These are plain means, with no pairing and no verdict."""
    a, b = found.a, found.b
    lines = []
    for name in a.mean_rewards | b.mean_rewards:
        before, after = (f"{side.mean_rewards.get(name, 0.0):z.3f}" for side in (a, b))
        if before != after:
            lines.append(f"  reward from {printable_line(name)}: {before} -> {after}")
    if a.truncated_rate != b.truncated_rate:
        lines.append(f"  ended by a limit: {a.truncated_rate or 0:.1%} -> {b.truncated_rate or 0:.1%}")
    if not lines:
        return []
    return ["What differs, over all scored episodes, a -> b:", *lines]


def _figures(metric: Difference) -> list[str]:
    """The cells for a, b, their difference and its interval."""
    if metric.is_rate:
        form = ".1%"
    elif max(abs(metric.a), abs(metric.b)) >= 100:
        form = ",.0f"
    else:
        form = ".3f"
    interval = "-"
    if metric.interval:
        low, high = metric.interval
        interval = f"{low:+{form}} to {high:+{form}}"
    return [f"{metric.a:{form}}", f"{metric.b:{form}}", f"{metric.difference:+{form}}", interval]


def _split(found: Comparison) -> list[list[str]]:
    """A row for each family and a column for each measure, in as many blocks as the page's width needs."""
    if not found.groups:
        return []
    groups = _column(f"By {found.by}, a -> b", list(found.groups))
    blocks = [groups]
    for name in sorted(found.metrics, key=is_secondary):
        cells = [metrics.get(name) for metrics in found.groups.values()]
        if not _is_worth_a_column(name, [cell for cell in cells if cell]):
            continue
        column = _column(name, [_change(cell) for cell in cells])
        if len(blocks[-1][0]) + len(column[0]) > PAGE_WIDTH:
            blocks.append(groups)
        blocks[-1] = [left + right for left, right in zip(blocks[-1], column, strict=True)]
    blocks[-1] = [
        *blocks[-1],
        "* is a clear difference. --json and the report have every measure and interval.",
    ]
    return [[line.rstrip() for line in block] for block in blocks]


def _is_worth_a_column(name: str, cells: list[Difference]) -> bool:
    if name in ("success", "reward") or any(cell.is_clear for cell in cells):
        return True
    return name.startswith(LABEL_PREFIX) and any(cell.a or cell.b for cell in cells)


def _column(heading: str, cells: list[str]) -> list[str]:
    texts = [_shortened(printable_line(text), MAX_NAME_WIDTH) for text in (heading, *cells)]
    width = max(map(len, texts)) + 2
    return [text.ljust(width) for text in texts]


def _change(metric: Difference | None) -> str:
    if metric is None:
        return "-"
    form = ".0%" if metric.is_rate else ",.2f"
    return f"{metric.a:{form}} -> {metric.b:{form}}{' *' if metric.is_clear else ''}"
