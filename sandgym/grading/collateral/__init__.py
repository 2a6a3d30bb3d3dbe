"""The collateral penalty: what a change did beyond the task, and what that costs."""

from sandgym.grading.collateral.assessment import assess, assess_diffs
from sandgym.grading.collateral.costs import CollateralConfig
from sandgym.grading.collateral.diffs import describe_changes
from sandgym.grading.collateral.patch_writer import make_patch

__all__ = ["CollateralConfig", "assess", "assess_diffs", "describe_changes", "make_patch"]
