"""Writes the bug report of a generated task, from what its failing tests print."""

import re
from collections.abc import Collection, Iterable, Mapping

from sandgym.records import CodingTask
from sandgym.sandboxes.protocol import Sandbox

_SHOWN = 5
_MESSAGE_LENGTH = 240
_MAX_OUTPUT = 4_000_000
_QUIET_SUMMARY = 'export COLUMNS=2000 PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} --tb=no --color=no --maxfail=0 -rfE"'
_SUMMARY_LINE = re.compile(r"^(?:FAILED|ERROR) (.+)$", re.MULTILINE)
_DIFFERS_BY_RUN = re.compile(r"(?<= at )0x[0-9a-f]+|/tmp/[^\s'\"]+")


def failure_messages(sandbox: Sandbox, task: CodingTask, suspects: Collection[str]) -> dict[str, str]:
    """Those of `suspects` that fail under the agent's own test command, with the first line of each error."""
    result = sandbox.execute(
        f"{_QUIET_SUMMARY}\n{task.test_command}", task.test_timeout, max_output=_MAX_OUTPUT
    )
    messages = {}
    for line in _SUMMARY_LINE.findall(result.output):
        # A parametrised id may itself hold " - ".
        ends = [*(found.start() for found in re.finditer(" - ", line)), len(line)]
        if end := next((end for end in ends if line[:end] in suspects), None):
            messages[line[:end]] = line[end + 3 :]
    return messages


def bug_report(failures: Mapping[str, str], secrets: Iterable[str], others_fail: bool) -> str:
    """The prompt. It leaves out any message that quotes one of `secrets`, such as the faulty line."""
    withheld = [secret.strip() for secret in secrets if secret.strip()]
    lines = []
    for name in _varied(failures):
        message = "" if any(secret in failures[name] for secret in withheld) else failures[name]
        message = _DIFFERS_BY_RUN.sub("...", message)
        if len(message) > _MESSAGE_LENGTH:
            message = message[:_MESSAGE_LENGTH] + "..."
        lines.append(f"- {name}\n  {message}".rstrip())
    if len(failures) > len(lines):
        lines.append(f"- and {len(failures) - len(lines):,} more")
    count = "This test" if len(failures) == 1 else f"These {len(failures):,} tests"
    report = (
        f"A bug has crept into this repository. {count} used to pass, but no longer:\n\n"
        + "\n".join(lines)
        + "\n\nFind the cause in the source code and fix it."
    )
    return report + " Some other tests failed even before the bug: leave those be." * others_fail


def _varied(failures: Mapping[str, str]) -> list[str]:
    """A few ids, with one case of each test before a second case of any."""
    names = sorted(failures)
    firsts = {name.partition("[")[0]: name for name in reversed(names)}
    return sorted(list(dict.fromkeys([*sorted(firsts.values()), *names]))[:_SHOWN])
