"""The `sandgym` command: one file a subcommand."""
