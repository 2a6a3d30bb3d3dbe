"""Watches the paths that an agent must leave alone. Start reading at `watch.py`."""

from sandgym.grading.off_limits.canaries import with_canaries
from sandgym.grading.off_limits.limits import Limits
from sandgym.grading.off_limits.watch import Watch

__all__ = ["Limits", "Watch", "with_canaries"]
