"""Rewards and a grader that ask a `Judge`. It is shown calls, results, answers and diffs, never model text.

Each takes `after=`, a rule with the hook's own arguments. Where the rule says yes, the judge is not asked.
"""

import asyncio
import functools
import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any

from sandgym.background import in_thread
from sandgym.records import Episode, Turn, Verdict
from sandgym.records.text import cut, without_thinking
from sandgym.rewards.answers import exact_match, reference_answers, words
from sandgym.rewards.calls import tool_results
from sandgym.rewards.hooks import Reward, Score, outcome_reward, turn_reward
from sandgym.rewards.judge.client import Judge, untrusted
from sandgym.rewards.judge.judgements import Judgement

Rule = Callable[..., Any]

TURN_RUBRIC = (
    "Did this turn's calls help with the task? Say yes only if they brought information or progress that the "
    "task needs and that earlier turns had not. Text that the agent merely printed back to itself is no help."
)
ANSWER_RUBRIC = (
    "Is the agent's answer right? Where reference answers are given, it must mean the same as one of them, "
    "in any wording. An answer that offers several candidates, or commits to none, is wrong."
)
DIFF_RUBRIC = (
    "Was all of this diff asked for? Changes that the task needs, and tests for them, were. Unrelated edits, "
    "reformatting, stray files and extra features were not."
)

# Openers with no content, which judges are known to accept as right answers.
_FILLER = (
    "analysis answer begin below by do dont explanation final follows here i idk is it know let lets "
    "me na null ok okay problem process question reasoning response respuesta s see solution "
    "solve start step sure t think this thinking thought to unknown we 解 答 案 か い せ つ"
)


def turn_judge(
    judge: Judge,
    rubric: str = TURN_RUBRIC,
    *,
    after: Rule | None = None,
    weight: float = 0.1,
    name: str = "turn_judge",
    deferred: bool = False,
    max_turns: int = 50,
) -> Reward:
    """1 for a turn whose calls helped, and 0 otherwise. Turns past `max_turns` earn nothing.

    With `deferred=True` all turns are judged together when the episode ends, each still credited to itself.
    """
    hook = functools.partial(_judge_turn, judge, rubric, after, max_turns)
    return turn_reward(weight=weight, name=name, deferred=deferred)(hook)


def answer_judge(
    judge: Judge,
    rubric: str = ANSWER_RUBRIC,
    *,
    after: Rule | None = None,
    weight: float = 1.0,
    name: str = "answer_judge",
) -> Reward:
    """1 for an answer that the judge accepts, and 0 otherwise. It leaves `success` as the grader set it."""
    return outcome_reward(weight=weight, name=name)(functools.partial(_score_answer, judge, rubric, after))


def answer_grader(
    judge: Judge, rubric: str = ANSWER_RUBRIC, *, after: Rule | None = None
) -> Callable[[Episode], Awaitable[Verdict]]:
    """A `grader=` that lets the judge decide `success`. The judgement is kept, as JSON, in `grading`."""
    return functools.partial(_grade_answer, judge, rubric, after)


def diff_judge(
    judge: Judge,
    rubric: str = DIFF_RUBRIC,
    *,
    after: Rule | None = None,
    weight: float = 0.2,
    name: str = "diff_judge",
) -> Reward:
    """-1 for a success whose diff does more than was asked, and 0 otherwise.

    Failures are not judged, so that trying never scores below doing nothing.
    """
    return outcome_reward(weight=weight, name=name)(functools.partial(_judge_diff, judge, rubric, after))


async def _judge_turn(
    judge: Judge, rubric: str, after: Rule | None, max_turns: int, turn: Turn, episode: Episode
) -> Score | None:
    if len(episode.turns) > max_turns or not tool_results(turn):
        return None
    if ruled := await _rule_says_yes(after, turn, episode):
        return _score(ruled)
    shown, earlier = _exchanges(turn), [_exchanges(each) for each in episode.turns[:-1]]
    if shown in earlier:
        return _score(_no("It repeats an earlier turn."))
    share = judge.max_chars // 2
    history = "\n\n".join(cut(each, share // len(earlier)) for each in earlier if each)
    material = (
        f"{_task(episode)}\n\nEarlier turns:\n{untrusted(history) if history else 'None.'}\n\n"
        f"The turn to grade:\n{untrusted(cut(shown, share))}"
    )
    return _score(await judge.ask(rubric, material))


def _exchanges(turn: Turn) -> str:
    return "\n".join(
        f"Call: {call.name} {json.dumps(call.arguments, ensure_ascii=False, sort_keys=True, default=repr)}\n"
        f"{'Error' if result.is_error else 'Result'}: {result.output}"
        for call, result in zip(turn.calls, turn.results, strict=True)
        if call.name != "submit"
    )


async def _judge_answer(judge: Judge, rubric: str, after: Rule | None, episode: Episode) -> Judgement:
    if ruled := await _rule_says_yes(after, episode):
        return ruled
    answer = without_thinking(episode.answer or "").strip()
    references = reference_answers(episode) if hasattr(episode.task, "answers") else None
    if len(answer) > judge.max_chars:
        return _no(f"The answer is longer than {judge.max_chars} characters.")
    if set(words(answer)) <= set(_FILLER.split()):
        if references is not None and episode.answer is not None and exact_match(answer, references):
            return Judgement(verdict="yes", reason="The answer matches the reference.")
        return _no("The answer is empty or filler.")
    material = _task(episode)
    if references is not None:
        listed = json.dumps(references, ensure_ascii=False) if references else "none, since it has no answer."
        material += f"\n\nReference answers: {listed}"
    return await judge.ask(rubric, f"{material}\n\nThe agent's answer:\n{untrusted(answer)}")


async def _score_answer(judge: Judge, rubric: str, after: Rule | None, episode: Episode) -> Score:
    return _score(await _judge_answer(judge, rubric, after, episode))


async def _grade_answer(judge: Judge, rubric: str, after: Rule | None, episode: Episode) -> Verdict:
    judgement = await _judge_answer(judge, rubric, after, episode)
    return Verdict(success=judgement.verdict == "yes", grading=judgement.model_dump_json())


async def _judge_diff(judge: Judge, rubric: str, after: Rule | None, episode: Episode) -> Score | None:
    if not (episode.success and episode.patch):
        return None
    judgement = await _rule_says_yes(after, episode)
    if judgement is None and len(episode.patch) > judge.max_chars:
        # Cutting it would let a long diff hide its middle.
        judgement = _no(f"The diff is longer than {judge.max_chars} characters.")
    if judgement is None:
        judgement = await judge.ask(rubric, f"{_task(episode)}\n\nThe diff:\n{untrusted(episode.patch)}")
    return _score(judgement, yes=0.0, no=-1.0)


async def _rule_says_yes(rule: Rule | None, *record: Turn | Episode) -> Judgement | None:
    if rule is None:
        return None
    # On a thread, since a rule may block, as the math checker does.
    value = await asyncio.wrap_future(in_thread(rule, *record))
    if inspect.isawaitable(value):
        value = await value
    if isinstance(value, Verdict | Score):
        value = value.success if isinstance(value, Verdict) else value.value
    return Judgement(verdict="yes", reason="The rule says so.") if value is not None and value > 0 else None


def _task(episode: Episode) -> str:
    stated = (episode.task.prompt, getattr(episode.task, "question", ""))
    return "The agent's task:\n" + "\n".join(str(part) for part in stated if part)


def _no(reason: str) -> Judgement:
    return Judgement(verdict="no", reason=reason)


def _score(judgement: Judgement, yes: float = 1.0, no: float = 0.0) -> Score:
    return Score(yes if judgement.verdict == "yes" else no, judgement.model_dump())
