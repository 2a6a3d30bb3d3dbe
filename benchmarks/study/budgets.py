"""Does a model that is trained with stated token budgets keep to ones that it has not seen?"""

import dataclasses
import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from numpy.random import Generator

import sandgym
from benchmarks.study.part import Figures, Job, Part, Result
from benchmarks.study.training import Policy, held_out, train, warmed_up
from examples.train_from_scratch import Model, demonstrate, imitate, to_imitate, train_tokenizer
from sandgym.rewards.budget import budget_statement

TRAINED = (*range(10, 30, 2), *range(40, 60, 2))
BUDGETS = {
    "trained budgets": TRAINED,
    "new numbers": tuple(budget + 1 for budget in TRAINED),
    "the thirties": tuple(range(30, 40)),
}
WORDS = ("red", "green", "blue", "white")
MOST_TOKENS = 72
TOKENS_BESIDE_THE_THOUGHT = 4
WARM_UP_STEPS, UPDATES, TASKS_AN_UPDATE, HELD_OUT = 200, 160, 6, 100


@dataclasses.dataclass(frozen=True)
class OneOf(sandgym.TokenBudget):
    """A budget that is drawn from a list, so that some numbers can be held out."""

    choices: tuple[int, ...] = ()

    def draw(self, random: Generator) -> int:
        return int(random.choice(self.choices))


def with_the_budget(episode: sandgym.Episode) -> str:
    return f"Say {episode.task.prompt}. {budget_statement(episode).partition(' in all')[0]}"


def without_the_budget(episode: sandgym.Episode) -> str:
    return f"Say {episode.task.prompt}. Write about 00 tokens"


def is_the_word(episode: sandgym.Episode) -> bool:
    return (episode.answer or "").strip() == episode.task.prompt


ARMS: dict[str, dict[str, Any]] = {
    "stated and paid": {},
    "paid, not stated": {"prompt": without_the_budget},
    "stated, not paid": {"reward_weights": {"budget": 0}},
}


def word_env(size: int, budgets: Sequence[int], **settings: Any) -> sandgym.Env:
    """The task is as easy as can be, since only a success is paid for its length."""
    tasks = [sandgym.Task(id=str(number), prompt=WORDS[number % len(WORDS)]) for number in range(size)]
    budget = OneOf((min(budgets), max(budgets)), "target", tuple(budgets))
    settings = {"prompt": with_the_budget, "max_turns": 1, "token_budget": budget} | settings
    return sandgym.Env(tasks, [], is_the_word, **settings)


def heedless_teacher(episode: sandgym.Episode, chance: random.Random) -> str:
    """Thinks for a while that has nothing to do with the budget."""
    length = chance.randint(TOKENS_BESIDE_THE_THOUGHT + 1, 64)
    return f"<think>{' hm' * (length - TOKENS_BESIDE_THE_THOUGHT)}</think> {episode.task.prompt}"


def measure(episodes: Sequence[sandgym.Episode]) -> Figures:
    return {
        "miss": fmean(abs(episode.tokens / episode.token_budget - 1) for episode in episodes),
        "success": fmean(episode.success for episode in episodes),
    }


def _test(policy: Policy, job: Job, **settings: Any) -> Figures:
    tests = {}
    for name, budgets in BUDGETS.items():
        tests[name] = held_out(
            policy, word_env(job.scaled(HELD_OUT), budgets, **settings), measure, MOST_TOKENS
        )
    misses = {f"miss, {name}": figures["miss"] for name, figures in tests.items()}
    return misses | {
        key: fmean(each[key] for each in tests.values()) for key in ("miss", "success", "unscored")
    }


def run(job: Job) -> Result:
    def make() -> tuple[Policy, Figures]:
        steps = job.scaled(WARM_UP_STEPS)
        env = word_env(8 * steps, range(10, 60), tokenizer=str.split)
        chats = demonstrate(env, heedless_teacher, job.seed)
        tokenizer = train_tokenizer(chats, ["<think>", "</think>"])
        model = Model(len(tokenizer), width=64)
        imitate(model, [to_imitate(chat, tokenizer) for chat in chats], steps)
        return (model, tokenizer), _test((model, tokenizer), job)

    policy, before = warmed_up(job, make)
    env = word_env(len(WORDS), TRAINED, **ARMS[job.arm])
    curve = train(
        job, policy, env, measure, updates=job.scaled(UPDATES), tasks=TASKS_AN_UPDATE, most_tokens=MOST_TOKENS
    )
    return {"before": before, "after": _test(policy, job, **ARMS[job.arm]), "curve": curve}


PART = Part(
    arms=tuple(ARMS),
    run=run,
    measures=(*(f"miss, {name}" for name in BUDGETS), "success"),
    contrasts=(("stated and paid", "paid, not stated"), ("stated and paid", "stated, not paid")),
    plotted=("miss", "success"),
)
