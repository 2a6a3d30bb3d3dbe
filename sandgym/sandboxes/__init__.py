"""Isolated places to run an agent's commands."""
