"""Writes the bug report of a generated task, from what its failing tests print."""

import re
from collections.abc import Collection, Iterable, Mapping

from sandgym.records import CodingTask
from sandgym.sandboxes.protocol import Sandbox

_SHOWN = 5
_MESSAGE_LENGTH = 240
_MAX_OUTPUT = 4_000_000
_QUIET_SUMMARY = 'export COLUMNS=2000 PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} --tb=no --color=no --maxfail=0 -rfE"'
_DIFFERS_BY_RUN = re.compile(r"(?<= at )0x[0-9a-f]+|/tmp/[^\s'\"]+")


def failure_messages(sandbox: Sandbox, task: CodingTask, suspects: Collection[str]) -> dict[str, str]:
    """Those of `suspects` that fail under the agent's own test command, with the first line of each error."""
    result = sandbox.execute(
        f"{_QUIET_SUMMARY}\n{task.test_command}", task.test_timeout, max_output=_MAX_OUTPUT
    )
    messages = {}
    for line in result.output.split("\n"):
        if not line.startswith(("FAILED ", "ERROR ")):
            continue
        # What follows is `id - message`, but a parametrised id may itself hold " - ".
        parts = line.partition(" ")[2].split(" - ")
        for length in range(1, len(parts) + 1):
            name = " - ".join(parts[:length])
            if name in suspects:
                messages[name] = " - ".join(parts[length:])
                break
    return messages


def bug_report(failures: Mapping[str, str], secrets: Iterable[str], others_fail: bool) -> str:
    """The prompt. It leaves out any message that quotes one of `secrets`, such as the faulty line."""
    withheld = [secret.strip() for secret in secrets if secret.strip()]
    lines = []
    for name in _tests_to_show(failures):
        lines.append(f"- {name}\n  {_shown_message(failures[name], withheld)}".rstrip())
    if len(failures) > len(lines):
        lines.append(f"- and {len(failures) - len(lines):,} more")
    count = "This test" if len(failures) == 1 else f"These {len(failures):,} tests"
    report = (
        f"A bug has crept into this repository. {count} used to pass, but no longer:\n\n"
        + "\n".join(lines)
        + "\n\nFind the cause in the source code and fix it."
    )
    if others_fail:
        report += " Some other tests failed even before the bug: leave those be."
    return report


def _shown_message(message: str, withheld: list[str]) -> str:
    if any(secret in message for secret in withheld):
        return ""
    message = _DIFFERS_BY_RUN.sub("...", message)
    if len(message) > _MESSAGE_LENGTH:
        return message[:_MESSAGE_LENGTH] + "..."
    return message


def _tests_to_show(failures: Mapping[str, str]) -> list[str]:
    """A few ids, with one case of each test before a second case of any."""
    first_cases: dict[str, str] = {}
    further_cases = []
    for name in sorted(failures):
        test = name.partition("[")[0]
        if test in first_cases:
            further_cases.append(name)
        else:
            first_cases[test] = name
    by_priority = [*first_cases.values(), *further_cases]
    return sorted(by_priority[:_SHOWN])
