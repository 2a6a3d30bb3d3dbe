"""The ways to run a task's tests and read their results. `modes.py` has the table of them."""
