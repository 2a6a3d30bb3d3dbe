"""What an agent is asked to do."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field


class Task(BaseModel):
    """A prompt with an id. Subclass it to add what your tools and grader need.

    Args:
        *values: The first fields may be given by position: `id` and `prompt`. A `CodingTask` goes on with
            `files`, `hidden_files`, `solution` and `scope`. A `SearchTask` takes `id`, `question`, `answers`
            and `evidence`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: str = "task"
    """Which class a stored task is read back as. Leave it as it is."""
    id: str = Field(min_length=1)
    """The task's name, which no other task of the environment has."""
    prompt: str = ""
    """What the agent is asked to do."""
    metadata: dict[str, Any] = {}
    """Your own JSON data, for graders and hooks to read, and to split, filter and compare by."""

    #: The fields that may be given by position.
    _leading: ClassVar[tuple[str, ...]] = ("id", "prompt")

    if not TYPE_CHECKING:

        def __init__(self, /, *values: Any, **fields: Any) -> None:
            if len(values) > len(self._leading):
                raise TypeError(f"Only {', '.join(self._leading)} may be given by position.")
            super().__init__(**dict(zip(self._leading, values, strict=False)), **fields)

        __init__.__pydantic_base_init__ = True  # Reading stored tasks need not come through here.


class Passage(BaseModel):
    """A piece of a page's text."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    title: str
    """The title of the page."""
    text: str
    """The passage itself."""


class SearchTask(Task):
    """A question to answer from a corpus."""

    kind: Literal["search"] = "search"
    question: str = Field(min_length=1)
    """What the agent is asked."""
    answers: list[str]
    """Any one of these is right. With none, the question has no answer, and an empty one is right."""
    evidence: list[str] = []
    """The titles of the pages that support the answer, where they are known."""
    passages: list[Passage] = []
    """Passages that come with the question. Those of all tasks together are the default corpus."""

    _leading: ClassVar[tuple[str, ...]] = ("id", "question", "answers", "evidence")
