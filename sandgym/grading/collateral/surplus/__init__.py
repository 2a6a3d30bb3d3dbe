"""Finds code that could be right in another task, but that this task's reference shows to be surplus.

A leftover is mess wherever it stands. A narrow handler, a type check or a branch on a value may be the
very fix, so these rules weigh them against the reference. No rule asks whether the tests pass without them.
"""

from sandgym.grading.collateral.surplus.finder import find_surplus

__all__ = ["find_surplus"]
