"""`sandgym/WikiSearch-v0`: answer a question from what a search of an encyclopedia brings back."""

from typing import Any

from sandgym.envs.definition import Grader
from sandgym.envs.env import Env
from sandgym.envs.factory import tasks_of_kind
from sandgym.records import SearchTask
from sandgym.rewards.answers import is_correct
from sandgym.rewards.search import SEARCH_REWARDS
from sandgym.search import open_corpus
from sandgym.tasks.encyclopedia.questions import starter_search_tasks
from sandgym.tools.tool import tool
from sandgym.tools.wikipedia import wikipedia_tools


@tool
def submit(answer: str) -> str:
    """End the episode with your answer: only the name, date, number or short phrase that was asked for."""
    return "Submitted."


class WikiSearch(Env):
    """Questions over a corpus. `grader` replaces exact match; `Env` takes the other arguments."""

    name = "sandgym/WikiSearch-v0"

    def __init__(
        self, tasks: Any = None, *, corpus: Any = None, grader: Grader | None = None, **settings: Any
    ) -> None:
        questions = starter_search_tasks() if tasks is None else tasks_of_kind(tasks, SearchTask)
        settings.setdefault("max_turns", 10)
        super().__init__(
            questions,
            [*wikipedia_tools(open_corpus(corpus, questions)), submit],
            grader or is_correct,
            describe=_describe,
            default_rewards=SEARCH_REWARDS,
            **settings,
        )


def _describe(task: SearchTask) -> str:
    request = task.prompt or "Search the encyclopedia to answer this question. Submit one short answer."
    return request if task.question in request else f"{request}\n\nQuestion: {task.question}"
