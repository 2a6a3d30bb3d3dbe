"""Finds the tests that an entry of `must_pass` stands for."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import islice

#: The most folders and classes around a test that can stand for it.
_DEEPEST = 50
#: Older versions of Python printed these parameters of Matplotlib's tests as numbers.
_MOUSE_BUTTONS = {"MouseButton.LEFT": "1", "MouseButton.RIGHT": "3"}


class TestIndex:
    """The ids that one run reported."""

    __test__ = False

    def __init__(self, tests: Collection[str]) -> None:
        self._tests = tests

    def named(self, entry: str) -> list[str]:
        """The tests that `entry` stands for. If there are none, that is the entry itself."""
        if entry in self._tests:
            return [entry]
        return self._by_container.get(entry) or self.shortened_to(entry) or [entry]

    def all_named(self, entries: Iterable[str]) -> set[str]:
        """The tests that any of `entries` stands for."""
        tests = set()
        for entry in entries:
            tests.update(self.named(entry))
        return tests

    def shortened_to(self, entry: str) -> list[str]:
        """The tests that one of SWE-bench's log parsers would call `entry`, if none has that very id."""
        if entry in self._tests:
            return []
        return self._by_logged_id.get(entry, [])

    @cached_property
    def _by_container(self) -> dict[str, list[str]]:
        """A folder, file or class stands for its tests, and a function for its parametrised cases."""
        tests = defaultdict(list)
        for name in self._tests:
            function = name.partition("[")[0]
            tests[function].append(name)
            for separator in islice(re.finditer("::|/", function), _DEEPEST):
                tests[function[: separator.start()]].append(name)
        return tests

    @cached_property
    def _by_logged_id(self) -> dict[str, list[str]]:
        tests = defaultdict(list)
        for name in self._tests:
            if "[" in name:
                for logged in _logged_ids(name):
                    tests[logged].append(name)
        return tests


def _logged_ids(name: str) -> set[str]:
    """What SWE-bench's parsers make of a parametrised test's id."""
    words = name.split()
    ids = {words[0], " ".join(words)}  # Most cut it off at the first space.
    numbered = words[0]
    for button, number in _MOUSE_BUTTONS.items():
        numbered = numbered.replace(button, number)
    ids.add(numbered)
    function, _, rest = words[0].partition("[")
    parameters, bracket, _ = rest.rpartition("]")
    if bracket:
        if parameters.startswith("/") and not parameters.startswith("//") and "*" not in parameters:
            parameters = "/" + parameters.rpartition("/")[2]  # A path keeps only its last part.
        ids.add(f"{function}[{parameters}]")
    return ids
