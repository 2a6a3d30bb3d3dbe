"""The collateral penalty: what a change did beyond the task, and what that costs."""

from sandgym.diffs.files import describe_changes
from sandgym.diffs.patch_writer import make_patch
from sandgym.grading.collateral.assessment import assess, assess_diffs
from sandgym.grading.collateral.costs import CollateralConfig

__all__ = ["CollateralConfig", "assess", "assess_diffs", "describe_changes", "make_patch"]
