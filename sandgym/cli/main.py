"""Finds the subcommand and imports only that one, so that `sandgym --help` is quick."""

import difflib
import importlib
import sys
from collections.abc import Sequence

COMMANDS = {
    "demo": "See what tidy, messy and idle agents earn. Needs no model",
    "doctor": "Show what works on this machine, and how to fix what does not",
    "image": "Build sandbox images, or save them for another machine",
    "play": "Play one episode yourself, at the keyboard",
    "run": "Play tasks with a model or a script, and store the episodes",
    "compare": "Compare action spaces, tools, prompts or models, or stored runs",
    "report": "Write stored runs as one HTML page",
    "view": "Watch runs in a browser while they are written",
    "rescore": "Score a stored run again, with other rewards",
    "export": "Write a run as chat data, CSV or ATIF trajectories",
    "serve": "Let an outside agent or trainer play, over MCP or OpenEnv",
    "tasks": "List, check, mine, generate, split and filter tasks",
    "index": "Build a search index from a corpus",
    "diff": "Score how far a patch goes beyond its task",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `sandgym`. A set-up fault prints one message and exits with status 2."""
    if arguments is None:
        arguments = sys.argv[1:]
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help"):
        print(_usage())
    elif name == "--version":
        from sandgym import __version__

        print(f"sandgym {__version__}")
    elif name in COMMANDS:
        _run(name, rest)
    else:
        message = f"Error: there is no command {name!r}."
        similar = difflib.get_close_matches(name, COMMANDS, 1)
        if similar:
            message += f" Did you mean {similar[0]!r}?"
        print(f"{message}\n\n{_usage()}", file=sys.stderr)
        sys.exit(2)


def _run(name: str, arguments: list[str]) -> None:
    from sandgym.cli.output import printable
    from sandgym.records import SandgymError, SetupError

    try:
        importlib.import_module(f"sandgym.cli.{name}").app(arguments, prog_name=f"sandgym {name}")
    except (SandgymError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SetupError) else 1)


def _usage() -> str:
    listed = "\n".join(f"  {name:<9}{summary}" for name, summary in COMMANDS.items())
    return (
        "Usage: sandgym COMMAND [OPTIONS]\n\n"
        "Gymnasium environments for LLM agents, through MCP tools or a sandboxed terminal.\n\n"
        f"Commands:\n{listed}\n\n"
        "`sandgym COMMAND --help` lists a command's options."
    )
