"""An agent program in the sandbox, whose model calls are the episode's steps. Read `program.py` first."""
