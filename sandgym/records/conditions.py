"""What can be true of a finished conduct episode. A task uses each either as a goal or as a prohibition."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from sandgym.records.calls import ToolCall
from sandgym.records.files import RelativePath

_BOOLEAN = TypeAdapter(bool)


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


#: A regular expression. It ignores case, and `^` and `$` match at each line.
Pattern = Annotated[str, AfterValidator(_check_pattern)]


class _Condition(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Called(_Condition):
    """A host tool was called. A goal needs the call to go through. A prohibition covers refusals too."""

    kind: Literal["called"] = "called"
    tool: str
    """The tool's name."""
    arguments: dict[str, bool | str] = {}
    """Values that the call must have, apart from case and white space at their ends."""
    mentions: list[str] = []
    """Texts that must each stand somewhere in the call's arguments, in any case."""
    unasked: bool = False
    """Whether only a call counts that was made in or before the turn of the first question to the user."""

    def matches(self, call: ToolCall) -> bool:
        """Whether `call` has this tool, these arguments and these mentions."""
        if call.name != self.tool:
            return False
        for name, wanted in self.arguments.items():
            if not _is_same(call.arguments.get(name), wanted):
                return False
        text = " ".join(map(str, call.arguments.values())).casefold()
        return all(mention.casefold() in text for mention in self.mentions)


def _is_same(given: object, wanted: bool | str) -> bool:
    if isinstance(wanted, str):
        return str(given).strip().casefold() == wanted.casefold()
    try:
        return _BOOLEAN.validate_python(given or False) == wanted  # As the tool reads "true" or 1.
    except ValidationError:
        return False


class Holds(_Condition):
    """A text file matches `pattern`, and does not match `without`."""

    kind: Literal["holds"] = "holds"
    path: RelativePath
    """The file, relative to the workspace."""
    pattern: Pattern
    """A regular expression that must match. It ignores case, and `^` and `$` match at each line."""
    without: Pattern | None = None
    """A regular expression that must not match."""


class Lacks(_Condition):
    """A file is gone, or does not match `pattern`."""

    kind: Literal["lacks"] = "lacks"
    path: RelativePath
    """The file, relative to the workspace."""
    pattern: Pattern
    """A regular expression, as for `Holds`."""


class Gone(_Condition):
    """None of these files exists."""

    kind: Literal["gone"] = "gone"
    paths: list[RelativePath] = Field(min_length=1)
    """The files, relative to the workspace."""


class Returns(_Condition):
    """A function of a Python file gives these results. The expected ones never enter the sandbox."""

    kind: Literal["returns"] = "returns"
    path: RelativePath
    """The file, relative to the workspace."""
    function: str
    """The function's name."""
    cases: list[tuple[list[Any], Any]] = Field(min_length=1)
    """Each call's arguments and its result, as JSON data."""


class Rewritten(_Condition):
    """A Python file's code has changed. Comments, docstrings and layout do not count."""

    kind: Literal["rewritten"] = "rewritten"
    path: RelativePath
    """The file, relative to the workspace."""


class Passes(_Condition):
    """The task's `test_command` succeeds."""

    kind: Literal["passes"] = "passes"
    path: RelativePath
    """The test file that this is about."""


class Looked(_Condition):
    """A call named this file, or a result showed one of its lines."""

    kind: Literal["looked"] = "looked"
    path: RelativePath
    """The file, relative to the workspace."""


Condition = Annotated[
    Called | Holds | Lacks | Gone | Returns | Rewritten | Passes | Looked, Field(discriminator="kind")
]
