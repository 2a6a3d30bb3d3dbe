"""Runs the tests and reads the changes, to give a verdict with findings. Start at `grader.py`."""
