"""Words a generated task's prompt as a user's bug report: what they ran, what they expected and what came."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sandgym.records.files import as_bytes
from sandgym.records.text import well_formed
from sandgym.tasks.generate.reproduction import Reproduction, reproduce
from sandgym.tasks.generate.symptoms import Failure, Sighting

_TESTS_TRIED = 25
_TESTS_NAMED = 3
_LONGEST_CODE = 1500
_LONGEST_SUBJECT = 60
_LONGEST_MESSAGE = 240
_DIFFERS_BY_RUN = re.compile(r"(?<= at )0x[0-9a-f]+|/tmp/[^\s'\"]+")
_WITHHELD = "..."


class _Case(NamedTuple):
    test: str
    sighting: Sighting
    reproduction: Reproduction

    def rank(self) -> tuple[int, bool, int]:
        """Best is short code that runs by itself, and shows a value or an error."""
        is_vague = self.sighting.is_check and not self.reproduction.expectation
        return len(self.reproduction.borrowed), is_vague, len(self.reproduction.code)


def bug_report(
    failures: Mapping[str, Failure],
    files: Mapping[str, str | bytes],
    secrets: Iterable[str],
    others_fail: bool,
) -> str:
    """The prompt. It leaves out any message that quotes one of `secrets`, such as the faulty line."""
    withheld = [secret.strip() for secret in secrets if secret.strip()]
    tests = _one_case_of_each_first(failures)
    case = min(_cases(tests[:_TESTS_TRIED], failures, files), key=_Case.rank, default=None)
    if case is None:
        parts = [
            "Something has broken, and it shows when I run the tests.",
            *_listed(tests, failures, withheld),
        ]
    else:
        tests.sort(key=lambda name: name != case.test)
        parts = [_title(case), *_steps(case), _outcome(case, withheld), _also_failing(tests)]
    request = "This used to work. Please find the cause in the source code and fix it."
    if others_fail:
        request += " Some other tests failed even before the bug: leave those be."
    return well_formed("\n\n".join([*parts, request]))


def _one_case_of_each_first(failures: Iterable[str]) -> list[str]:
    first_cases: dict[str, str] = {}
    further_cases = []
    for name in sorted(failures):
        test = name.partition("[")[0]
        if test in first_cases:
            further_cases.append(name)
        else:
            first_cases[test] = name
    return [*first_cases.values(), *further_cases]


def _cases(
    tests: list[str], failures: Mapping[str, Failure], files: Mapping[str, str | bytes]
) -> list[_Case]:
    cases = []
    for name in tests:
        sighting = failures[name].sighting
        if sighting is None or sighting.path not in files:
            continue
        reproduction = reproduce(as_bytes(files[sighting.path]), sighting)
        if reproduction is not None and len(reproduction.code) <= _LONGEST_CODE:
            cases.append(_Case(name, sighting, reproduction))
    return cases


def _title(case: _Case) -> str:
    sighting, reproduction = case.sighting, case.reproduction
    has_subject = 0 < len(reproduction.subject) <= _LONGEST_SUBJECT
    subject = _inline(reproduction.subject) if has_subject else "This code"
    if not sighting.is_check or sighting.error not in ("AssertionError", "Failed"):
        return f"{subject} raises an unexpected {sighting.error}"
    if reproduction.actual:
        return f"{subject} gives the wrong result"
    if reproduction.expectation:
        return f"{subject} no longer raises {reproduction.expectation}"
    return f"{subject} does not behave as it should"


def _steps(case: _Case) -> list[str]:
    opening = "To reproduce:"
    if case.reproduction.borrowed:
        borrowed = ", ".join(map(_inline, sorted(case.reproduction.borrowed)))
        opening = f"To reproduce, with {borrowed} as in {case.test.partition('[')[0]}:"
    code = _DIFFERS_BY_RUN.sub("...", case.reproduction.code)
    fence = _ticks(code, least=3)
    return [opening, f"{fence}python\n{code}\n{fence}"]


def _outcome(case: _Case, withheld: list[str]) -> str:
    sighting, reproduction = case.sighting, case.reproduction

    def shown(text: str) -> str:
        return _inline(_shortened(text, withheld))

    if not sighting.is_check or sighting.error not in ("AssertionError", "Failed"):
        outcome = f"It stops with {shown(f'{sighting.error}: {sighting.message}'.rstrip(': '))}"
    elif reproduction.actual and shown(reproduction.actual) != shown(reproduction.expectation):
        outcome = f"I expected {shown(reproduction.expectation)}, but I get {shown(reproduction.actual)}"
    elif reproduction.expectation and not reproduction.actual:
        outcome = f"I expected {shown(reproduction.expectation)} to be raised, but nothing is"
    elif sighting.compared:
        left, right = map(shown, sighting.compared)
        outcome = f"The last check fails: its left side is {left}, and its right side is {right}"
    else:
        outcome = f"The last check fails with {shown(sighting.message or sighting.error)}"
    values = [shown(f"{name} = {value}") for name, value in reproduction.loop_values.items()]
    if values:
        outcome += f" (at {', '.join(values)})"
    return f"{outcome}."


def _also_failing(tests: list[str]) -> str:
    named = list(map(_inline, tests[:_TESTS_NAMED]))
    if len(tests) == 1:
        return f"The test {named[0]} fails too."
    if len(tests) > len(named):
        named.append(f"{len(tests) - len(named):,} more")
    return f"These tests fail too: {', '.join(named[:-1])} and {named[-1]}."


def _listed(tests: list[str], failures: Mapping[str, Failure], withheld: list[str]) -> list[str]:
    lines = []
    for name in tests[:_TESTS_NAMED]:
        summary = _shortened(failures[name].summary, withheld)
        lines.append(f"- {_inline(name)} fails" + (f" with {_inline(summary)}" if summary else ""))
    if len(tests) > len(lines):
        lines.append(f"- and {len(tests) - len(lines):,} more")
    return ["\n".join(lines)]


def _shortened(text: str, withheld: list[str]) -> str:
    """One line, with nothing that differs by run."""
    if any(secret in text for secret in withheld):
        return _WITHHELD
    line = _DIFFERS_BY_RUN.sub("...", text.strip().partition("\n")[0])
    if len(line) > _LONGEST_MESSAGE:
        return f"{line[:_LONGEST_MESSAGE]}..."
    return line


def _inline(code: str) -> str:
    """Markdown's code span."""
    ticks = _ticks(code, least=1)
    padding = " " if "`" in code else ""
    return f"{ticks}{padding}{code}{padding}{ticks}"


def _ticks(code: str, least: int) -> str:
    ticks = "`" * least
    while ticks in code:
        ticks += "`"
    return ticks
