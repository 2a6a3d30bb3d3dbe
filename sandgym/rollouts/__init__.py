"""Policies, the runner, run folders and what reads them."""
