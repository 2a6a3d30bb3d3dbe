"""The collateral penalty: what a change did beyond the task, and what that costs."""

from sandgym.grading.collateral.assessment import assess, assess_diffs
from sandgym.grading.collateral.costs import CollateralConfig
from sandgym.grading.collateral.reruns import Reruns

__all__ = ["CollateralConfig", "Reruns", "assess", "assess_diffs"]
