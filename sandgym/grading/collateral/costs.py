"""The settings, what each piece of damage costs, and how the costs add up to a penalty."""

import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sandgym.records import Finding, SetupError
from sandgym.records.text import well_formed

DEFAULT_WEIGHTS = {
    "out_of_scope": 0.25,
    "unneeded_edit": 0.15,
    "stray_file": 0.1,
    "deletion": 0.3,
    "rename": 0.2,
    "mode_change": 0.05,
    "symlink": 0.15,
    "excess_lines": 0.1,
    "reformatting": 0.05,
    "comment_churn": 0.05,
    "duplicate_function": 0.15,
    "unused_helper": 0.1,
    "broken_test": 0.5,
}
MAX_FINDINGS = 100
_MAX_SETTING = 1_000_000


@dataclass(frozen=True)
class CollateralConfig:
    """How collateral is priced. `weights` overrides the defaults by kind, and 0 makes a kind free."""

    weights: Mapping[str, float] = field(default_factory=dict)
    size_factor: float = 3.0
    size_slack: int = 20
    """A fix may change `size_factor` times as many lines as the reference, and `size_slack` more."""
    free_comment_lines: int = 8
    """Comment lines that any fix may add to the code it changes. A longer fix may add one a line."""
    free_test_lines: int = 1000
    max_reverts: int = 12
    """How often the tests may run again to learn which files the fix needs, and then which functions."""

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
        for name, value in {**vars(self), **self.weights}.items():
            if name != "weights" and not (isinstance(value, int | float) and 0 <= value <= _MAX_SETTING):
                raise SetupError(f"{name} must be a number from 0 to {_MAX_SETTING:,}, not {value!r}.")

    def cost(self, kind: str, size: int) -> float:
        """The kind's weight, which 20 lines double, 60 triple and 140 quadruple."""
        return self.weights.get(kind, DEFAULT_WEIGHTS[kind]) * (1 + math.log2(1 + size / 20))


def found(kind: str, path: str, size: int, reason: str) -> Finding:
    """A finding that has no cost yet. The reason stays on one line whatever names it quotes."""
    return Finding(kind=kind, path=well_formed(path), size=size, reason=" ".join(well_formed(reason).split()))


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
