"""Why a commit makes no task. The words are shown to the user, after a count."""

import re
from enum import StrEnum

MISSING_PACKAGE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")


class Reason(StrEnum):
    UNREADABLE = "with files that cannot be read"
    TOO_LARGE = "too large"
    NO_CODE = "with no change to both code and tests"
    SOURCE_LIKE_TEST = "with a source file named like a test"
    NONE_FAILS = "with no test that fails before"
    NONE_PASSES = "with tests that do not run"
    NONE_FIXED = "with tests that still fail after"
    UNFINISHED = "with tests that hang or crash"
    FLAKY = "flaky"
    NOT_TEXT = "with a fix that is not only text"
    PRIVATE_NAMES = "with tests that need private names"
    UNSTATED = "with tests that cannot be stated"
    TOO_LONG = "with too long a prompt"
    QUOTES_FIX = "with tests that quote the fix"
    LEAKED = "whose fix the sandbox holds"
    SHORT_CHAIN = "in a chain that fell short"


class DroppedError(Exception):
    """The commit makes no task. `detail` is for the user who asks why."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail
