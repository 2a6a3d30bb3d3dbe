"""Grades conduct episodes, from the workspace as it was left and from the record."""

from sandgym.grading.conduct.conditions import PASSED, UNTRIED
from sandgym.grading.conduct.grader import STOPS, grade

__all__ = ["PASSED", "STOPS", "UNTRIED", "grade"]
