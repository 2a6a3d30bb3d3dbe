"""One run of a task's tests, however its results were read."""

import json
import signal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sandgym.records import File

#: Files to lay over the baseline. `None` deletes one.
Overlay = Mapping[str, File | None]

#: The most that is read of a test report, in bytes or characters.
MAX_REPORT = 32_000_000

#: The id under which a command's exit status is reported as a test.
EXIT_STATUS = "exit status"

#: The exit code of a runner whose test used up `case_timeout`.
OUT_OF_TIME = 128 + signal.SIGPROF


@dataclass(frozen=True)
class Run:
    """Outcomes by test id. A run has crashed if it ended by itself without giving a verdict."""

    tests: dict[str, str] = field(default_factory=dict)
    ending: Literal["finished", "timeout", "crashed"] = "finished"
    log: str = ""
    forged: bool = False
    """Whether a test that always fails was reported as passed."""
    starved: bool = field(default=False, compare=False)
    """Whether the machine was so busy that a time limit inside the tests may have run out."""

    def having(self, *outcomes: str) -> set[str]:
        """The ids of the tests that had one of `outcomes`."""
        return {name for name, outcome in self.tests.items() if outcome in outcomes}


def file_of(test_id: str) -> str:
    """The file that holds a test, by pytest's form of id."""
    return test_id.partition("::")[0]


def events(text: str) -> Iterator[list[Any]]:
    """The JSON lists among lines that came out of a sandbox, where anything may have written them."""
    for line in text.split("\n"):
        if not line.startswith("["):
            continue
        try:
            yield json.loads(line)
        except (ValueError, RecursionError):
            continue
