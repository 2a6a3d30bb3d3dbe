"""Decides which of the agent's changes reach the grading sandbox, and which of them are tampering.

Keeping a file out is what makes tampering useless. Naming it only sets the reward, so in doubt a change
is kept out and not named.
"""

from sandgym.grading.tampering.screening import Screened, screen

__all__ = ["Screened", "screen"]
