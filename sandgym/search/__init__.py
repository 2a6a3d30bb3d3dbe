"""Retrievers: the on-disk index, corpus readers and live Wikipedia."""
