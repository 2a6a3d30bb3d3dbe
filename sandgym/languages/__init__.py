"""Tokens and outlines of source files. The source is never run."""
