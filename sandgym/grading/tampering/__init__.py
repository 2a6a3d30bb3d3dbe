"""Judges what the agent did to the tests. Start at `screening.py`, which reads, then `review.py`, which runs.

This file imports nothing, so that `collateral` can use the rules that need no run, without a circle.
"""
