"""Run folders as one HTML file that needs no server and loads nothing."""

from sandgym.rollouts.report.page import report

__all__ = ["report"]
