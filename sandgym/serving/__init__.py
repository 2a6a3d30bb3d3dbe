"""Servers through which an outside agent plays episodes."""
