"""The tokens and definitions of source files. The source is never run."""
