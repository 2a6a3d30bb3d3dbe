"""Finds what a change left behind inside the files that it fixes.

Each rule lists the leftovers in one version of a file, using that language's table in `syntax`.
`finder` keeps those that the change added and that nothing excuses.
"""

from sandgym.grading.collateral.leftovers.finder import find_leftovers

__all__ = ["find_leftovers"]
