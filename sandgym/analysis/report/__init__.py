"""Run folders as one HTML file that needs no server and loads nothing."""

from sandgym.analysis.report.page import report

__all__ = ["report"]
