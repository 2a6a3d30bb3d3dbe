"""Lets an object made by a decorator be pickled along with the function that it wraps."""

import sys
from typing import Any


class Decorated:
    """A mixin for objects that keep the decorated function in an attribute named `function`."""

    def __getstate__(self) -> dict[str, Any]:
        # pickle finds a function by its name, but a decorator has bound that name to the wrapper.
        # Pointing the name one attribute deeper suits both pickle and cloudpickle.
        function = vars(self)["function"]
        found: object = sys.modules.get(getattr(function, "__module__", ""))
        for part in getattr(function, "__qualname__", "").split("."):
            found = getattr(found, part, None)
        if isinstance(found, Decorated) and vars(found)["function"] is function:
            function.__qualname__ += ".function"
        return dict(vars(self))


def name_of(function: object) -> str:
    """The name of a function, of the function in a `functools.partial`, or of a callable object's class."""
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__)
