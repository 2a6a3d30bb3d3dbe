"""Rewards as functions of the record, and advantages."""
