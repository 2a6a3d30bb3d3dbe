"""`sandgym/WikiSearch-v0`: answer a question from what a search of an encyclopedia brings back."""

import functools
from typing import Unpack

from sandgym.envs.components import Grader
from sandgym.envs.env import Env
from sandgym.envs.factory import tasks_of_kind
from sandgym.envs.settings import EnvSettings
from sandgym.records import SearchTask
from sandgym.rewards.answers import is_correct
from sandgym.rewards.search import SEARCH_REWARDS
from sandgym.search import Corpus, open_corpus
from sandgym.tasks import TaskSource
from sandgym.tasks.encyclopedia.questions import starter_search_tasks
from sandgym.tools.tool import tool
from sandgym.tools.wikipedia import DEFAULT_RESULTS, wikipedia_tools


@tool(brief="only the short answer")
def submit(answer: str) -> str:
    """End the episode with your answer: only the name, date, number or short phrase that was asked for."""
    return "Submitted."


class WikiSearch(Env):
    """Answer a question from what a search of a corpus brings back.

    Args:
        tasks: Questions, or whatever `load_tasks` reads them from. The default is the starter questions.
        corpus: A corpus file, an index, `"live"` for Wikipedia, a Search-R1 server's URL, or a `Retriever`.
            The default is the tasks' own passages.
        grader: `grader(episode)` says whether the answer is right. The default is exact match.
        k: How many passages a search gives when the agent names no number: 5 by default, and at most 10.
        **settings: Those of every environment, which `Env` describes. Here `max_turns` is 10 by default.
    """

    name = "sandgym/WikiSearch-v0"
    revision = 2

    def __init__(
        self,
        tasks: TaskSource | None = None,
        *,
        corpus: Corpus | None = None,
        grader: Grader | None = None,
        k: int | None = None,
        **settings: Unpack[EnvSettings],
    ) -> None:
        questions = starter_search_tasks() if tasks is None else tasks_of_kind(tasks, SearchTask)
        settings.setdefault("max_turns", 10)
        super().__init__(
            questions,
            [*wikipedia_tools(open_corpus(corpus, questions), DEFAULT_RESULTS if k is None else k), submit],
            grader or is_correct,
            describe=functools.partial(_describe, any(not task.answers for task in questions)),
            default_rewards=SEARCH_REWARDS,
            **settings,
        )
        self.made_with = {"corpus": corpus, "grader": grader}
        if k is not None:
            self.made_with = {**self.made_with, "k": k}


def _describe(some_are_unanswerable: bool, task: SearchTask) -> str:
    request = task.prompt or "Search the encyclopedia to answer this question. Submit one short answer."
    if some_are_unanswerable and not task.prompt:  # Said of every question, so that it gives none away.
        request += " If it has no answer, submit an empty one."
    if task.question in request:
        return request
    return f"{request}\n\nQuestion: {task.question}"
