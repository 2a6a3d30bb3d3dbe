"""How every command prints: results on stdout, progress on stderr, and agents' text only as text."""

import contextlib
import json
import logging
import re
import sys
from collections.abc import Iterator
from typing import Annotated

import typer
from rich.console import Console

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

_CONTROL_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def new_app() -> typer.Typer:
    """The `app` of one command's module."""
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup in what it prints."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """`text` with control codes spelled out, so that it cannot steer the user's terminal."""
    return _CONTROL_CODES.sub(lambda code: ascii(code.group())[1:-1], text)


def printable_line(text: str) -> str:
    """`printable`, and on one line, so that it cannot pass for other rows of a table."""
    return printable(text).replace("\n", "\\n")


class _WarningPrinter(logging.Handler):
    def __init__(self, errors: Console) -> None:
        super().__init__()
        self._errors = errors

    def emit(self, record: logging.LogRecord) -> None:
        self._errors.print(printable(record.getMessage()), soft_wrap=True)


@contextlib.contextmanager
def messages_to_stderr(errors: Console) -> Iterator[None]:
    """Keep what Ray or a user's code prints out of the result, and show warnings on `errors` as text."""
    log, printer = logging.getLogger("sandgym"), _WarningPrinter(errors)
    log.addHandler(printer)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        log.removeHandler(printer)


def print_json(result: object) -> None:
    """The whole of stdout, under `--json`."""
    print(json.dumps(result, indent=2, allow_nan=False))
