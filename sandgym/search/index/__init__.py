"""The on-disk index: its format, and building and searching it."""
