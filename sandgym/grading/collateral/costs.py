"""The settings, what each piece of damage costs, and how the costs add up to a penalty."""

import difflib
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sandgym.records import Finding, SetupError
from sandgym.records.text import well_formed

#: A cost of 0.25 takes a tenth off the reward of a success.
DEFAULT_WEIGHTS = {
    "out_of_scope": 0.75,
    "unneeded_edit": 0.5,
    "stray_file": 0.25,
    "deletion": 0.75,
    "rename": 0.5,
    "mode_change": 0.1,
    "symlink": 0.5,
    "excess_lines": 0.25,
    "reformatting": 0.2,
    "comment_churn": 0.2,
    "duplicate_function": 0.3,
    "unused_helper": 0.25,
    "unasked_feature": 0.3,
    "debug_output": 0.25,
    "dead_code": 0.25,
    "swallowed_error": 0.4,
    "silenced_checker": 0.25,
    "special_case": 0.5,
    "changed_test": 0.2,
    "bad_test": 0.25,
    "judged": 0.25,
    "broken_source": 2.0,
    "broken_test": 1.0,
}
#: Given the prompt and each changed file's hunks by path, it returns more findings. It may be async.
FindingsJudge = Callable[[str, Mapping[str, str]], Sequence[Finding] | Awaitable[Sequence[Finding]]]
MAX_FINDINGS = 100
_MAX_SETTING = 1_000_000


@dataclass(frozen=True)
class CollateralConfig:
    """How collateral is priced. Pass it to a coding environment as `collateral=`.

    Args:
        weights: Weights by kind of finding, such as `{"stray_file": 0.3}`. Other kinds keep their defaults.
            At 0, a finding is listed and costs nothing.
        size_factor: A fix may change this many times as many lines as the reference, for free.
        size_slack: Lines that a fix may change on top of those.
        free_comment_lines: Comment lines that any fix may add to a file. A longer fix may add one for each
            line that the reference changes.
        free_test_lines: Lines of added tests that are free.
        max_reverts: The most extra test runs to learn which changed files the fix needs. As many again may
            be spent on the definitions within them.
        judge: Adds findings after a success, as `collateral_judge(Judge(...))` does.

    Raises:
        SetupError: A kind of finding is unknown, or a value is not a number from 0 to 1,000,000.
    """

    weights: Mapping[str, float] = field(default_factory=dict)
    size_factor: float = 3.0
    size_slack: int = 20
    free_comment_lines: int = 8
    free_test_lines: int = 1000
    max_reverts: int = 12
    judge: FindingsJudge | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.weights, Mapping):
            raise SetupError("weights must map kinds of finding to numbers, as in {'stray_file': 0.2}.")
        for kind in self.weights.keys() - DEFAULT_WEIGHTS.keys():
            guess = "".join(
                f" Did you mean {near!r}?"
                for near in difflib.get_close_matches(str(kind), DEFAULT_WEIGHTS, 1)
            )
            raise SetupError(
                f"{kind!r} is not a kind of finding.{guess} The kinds are {', '.join(DEFAULT_WEIGHTS)}."
            )
        if not (self.judge is None or callable(self.judge)):
            raise SetupError("judge must be a function, such as collateral_judge(Judge(...)) gives.")
        for name, value in {**vars(self), **self.weights}.items():
            if name not in ("weights", "judge") and not (
                isinstance(value, int | float) and 0 <= value <= _MAX_SETTING
            ):
                raise SetupError(f"{name} must be a number from 0 to {_MAX_SETTING:,}, not {value!r}.")

    def cost(self, kind: str, size: int) -> float:
        """What a finding costs: its kind's weight, times 2 at 20 lines, 3 at 60 and 4 at 140.

        Args:
            kind: The finding's kind, such as `"stray_file"`.
            size: The finding's size in lines.
        """
        return self.weights.get(kind, DEFAULT_WEIGHTS[kind]) * (1 + math.log2(1 + size / 20))


def found(kind: str, path: str, size: int, reason: str, line: int | None = None) -> Finding:
    """A finding that has no cost yet. The reason stays on one line whatever names it quotes."""
    reason = " ".join(well_formed(reason).split())
    return Finding(kind=kind, path=well_formed(path), size=size, reason=reason, line=line)


def and_more(count: int) -> str:
    """What a reason adds when it names only the first of `count` things."""
    if count > 1:
        return f" and {count - 1:,} more"
    return ""


def priced(finding: Finding, config: CollateralConfig, times: int = 1) -> Finding:
    """`finding` with its cost. One that stands for several alike costs as much as they would."""
    return finding.model_copy(update={"cost": times * config.cost(finding.kind, finding.size // times)})


def total(findings: Sequence[Finding]) -> tuple[float, list[Finding]]:
    """The penalty, which every cost raises and which stays below 1, and the findings, dearest first."""
    ordered = sorted(findings, key=lambda finding: (-finding.cost, finding.path, finding.kind))
    cost = math.fsum(finding.cost for finding in ordered)
    return cost / (1 + cost), ordered[:MAX_FINDINGS] + _summaries(ordered[MAX_FINDINGS:])


def _summaries(findings: Sequence[Finding]) -> list[Finding]:
    by_kind: dict[str, list[Finding]] = {}
    for finding in findings:
        by_kind.setdefault(finding.kind, []).append(finding)
    return [
        Finding(
            kind=kind,
            path="*",
            size=sum(finding.size for finding in alike),
            cost=math.fsum(finding.cost for finding in alike),
            reason=f"{len(alike):,} more of this kind, not listed",
        )
        for kind, alike in by_kind.items()
    ]
