"""The process behind `math_equal`: a JSON line in, a 1 or a 0 out."""

import contextlib
import dataclasses
import json
import logging
import re
import resource
import signal
import sys
from typing import Any

MEMORY_BYTES = 2 << 30

# math-verify takes such letters for units and drops them, so that 2t would be 2. "5 m" does hold a unit.
_ENDS_IN_A_VARIABLE = re.compile(r"(?![\d.,]+ [a-z]$).*(?<![A-Za-z])(?:[a-z]|ab|bc)")


def equal(answer: str, reference: str) -> bool:
    from math_verify import verify

    given, wanted = _parse(answer), _parse(reference)
    if _small_and_apart(given, wanted):
        return False
    return bool(verify(wanted, given, allow_set_relation_comp=True, timeout_seconds=None))


def _parse(text: str) -> list[Any]:
    from math_verify import LatexExtractionConfig, parse

    # Outside a box, `2\sqrt{3}` is read as 2. With other extractions allowed, "not 3" is read as 3.
    boxed = f"\\boxed{{{text}}}"
    cleaning = LatexExtractionConfig().normalization_config
    cleaning = dataclasses.replace(cleaning, units=not _ENDS_IN_A_VARIABLE.fullmatch(text))
    only_the_box = [LatexExtractionConfig(boxed_match_priority=0, normalization_config=cleaning)]
    return list(parse(boxed, only_the_box, extraction_mode="first_match", parsing_timeout=None))


def _small_and_apart(given: list[Any], wanted: list[Any]) -> bool:
    """math-verify rounds to six decimal places, which makes all tiny numbers equal."""
    try:
        first, second = float(given[0]), float(wanted[0])
    except (ArithmeticError, IndexError, MemoryError, RecursionError, TypeError, ValueError):
        return False
    return 1e-3 * max(abs(first), abs(second)) < abs(first - second) < 1e-6


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    logging.disable()  # math-verify warns that its own timeout is off.
    if not equal(r"\frac{1}{2}", "0.5"):  # Also loads the parser, before any answer's clock starts.
        sys.exit("math-verify cannot tell that 1/2 is 0.5. Install 'sandgym[math]' again.")
    with contextlib.suppress(ValueError, OSError):  # macOS, or a lower limit is in force.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    # With no handler, the kernel ends the process even in the middle of one huge multiplication.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    for line in sys.stdin:
        answer, reference, timeout = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, timeout)
        verdict = equal(answer, reference)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(int(verdict), file=replies, flush=True)


if __name__ == "__main__":
    main()
