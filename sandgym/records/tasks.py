"""What an agent is asked to do."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field


class Task(BaseModel):
    """A prompt with an id. Subclass it to add what your tools and grader need."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: str = "task"
    id: str = Field(min_length=1)
    prompt: str = ""
    metadata: dict[str, Any] = {}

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
    text: str


class SearchTask(Task):
    """A question to answer from a corpus.

    Any one of `answers` is right; with none, the question cannot be answered and an empty answer is
    right. `evidence` lists the titles of the supporting pages, where known. `passages` come with the
    question, and the passages of all tasks together are the default corpus.
    """

    kind: Literal["search"] = "search"
    question: str = Field(min_length=1)
    answers: list[str]
    evidence: list[str] = []
    passages: list[Passage] = []

    _leading: ClassVar[tuple[str, ...]] = ("id", "question", "answers", "evidence")
