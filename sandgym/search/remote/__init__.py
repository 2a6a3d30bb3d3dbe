"""Corpora behind HTTP: live Wikipedia, and Search-R1's retrieval server."""
