"""Rewards and a grader that ask a `Judge`. It is shown calls, results, answers and diffs, never model text.

Each takes `after=`, a rule with the hook's own arguments. Where the rule says yes, the judge is not asked.
"""

import asyncio
import functools
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping

from sandgym.background import await_thread
from sandgym.grading.collateral.costs import FindingsJudge
from sandgym.records import Episode, Finding, Turn, Verdict
from sandgym.records.text import cut, without_thinking
from sandgym.rewards.answers import exact_match, reference_answers, words
from sandgym.rewards.calls import tool_results
from sandgym.rewards.hooks import Reward, Score, outcome_reward, turn_reward
from sandgym.rewards.judge.client import Judge, untrusted
from sandgym.rewards.judge.judgements import Judgement

Ruling = bool | float | Score | Verdict | None
#: A grader, a hook or a plain function, sync or async. It says yes with a success, or a value above 0.
Rule = Callable[..., Ruling | Awaitable[Ruling]]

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

FILE_RUBRIC = (
    "Was all of the change to this file asked for? What the task needs was, and so were further edge cases "
    "in that code, and comments that explain it. Unrelated edits, leftovers and extra features were not. "
    "If not, say in the reason what goes beyond the task."
)
#: The most files of one change that `collateral_judge` asks about, largest first.
MAX_JUDGED_FILES = 20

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
    """A turn reward: 1 for a turn whose calls helped, and 0 otherwise.

    Args:
        judge: The model to ask.
        rubric: A yes-or-no question about the turn.
        after: A rule of `(turn, episode)`, such as `evidence`. Where it says yes, the judge is not asked.
        weight: What the value is multiplied by.
        name: The reward's name.
        deferred: Judge all turns together when the episode ends. Each is still credited to itself.
        max_turns: Turns past this many earn nothing.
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
    """An outcome reward: 1 for an answer that the judge accepts. It leaves `success` as the grader set it.

    Args:
        judge: The model to ask.
        rubric: A yes-or-no question about the answer.
        after: A rule of `(episode)`, such as `is_correct`. Where it says yes, the judge is not asked.
        weight: What the value is multiplied by.
        name: The reward's name.
    """
    return outcome_reward(weight=weight, name=name)(functools.partial(_score_answer, judge, rubric, after))


def answer_grader(
    judge: Judge, rubric: str = ANSWER_RUBRIC, *, after: Rule | None = None
) -> Callable[[Episode], Awaitable[Verdict]]:
    """A `grader=` that lets the judge decide `success`. The judgement is kept, as JSON, in `grading`.

    Args:
        judge: The model to ask.
        rubric: A yes-or-no question about the answer.
        after: A rule of `(episode)`, such as `is_correct`. Where it says yes, the judge is not asked.
    """
    return functools.partial(_grade_answer, judge, rubric, after)


def diff_judge(
    judge: Judge,
    rubric: str = DIFF_RUBRIC,
    *,
    after: Rule | None = None,
    weight: float = 0.2,
    name: str = "diff_judge",
) -> Reward:
    """An outcome reward: -1 for a success whose diff does more than was asked, and 0 otherwise.

    Failures are not judged, so that trying never scores below doing nothing.

    Args:
        judge: The model to ask.
        rubric: A yes-or-no question about the diff, to which yes means that it is in scope.
        after: A rule of `(episode)`. Where it says yes, the judge is not asked.
        weight: What the value is multiplied by.
        name: The reward's name.
    """
    return outcome_reward(weight=weight, name=name)(functools.partial(_judge_diff, judge, rubric, after))


def collateral_judge(judge: Judge, rubric: str = FILE_RUBRIC) -> FindingsJudge:
    """For `CollateralConfig(judge=...)`: a `judged` finding for each file that does more than was asked.

    Args:
        judge: The model to ask.
        rubric: A yes-or-no question about one file's change, to which yes means that it is in scope.
    """
    return functools.partial(_judge_files, judge, rubric)


async def _judge_files(judge: Judge, rubric: str, prompt: str, hunks: Mapping[str, str]) -> list[Finding]:
    paths = sorted(hunks, key=lambda path: -len(hunks[path]))[:MAX_JUDGED_FILES]
    judgements = await asyncio.gather(*[_judge_file(judge, rubric, prompt, path, hunks) for path in paths])
    findings = []
    for path, judgement in zip(paths, judgements, strict=True):
        if judgement.verdict == "no":
            findings.append(Finding(kind="judged", path=path, reason=cut(judgement.reason, 300)))
    return findings


async def _judge_file(
    judge: Judge, rubric: str, prompt: str, path: str, hunks: Mapping[str, str]
) -> Judgement:
    if len(hunks[path]) > judge.max_chars:
        # Cutting it would let a long diff hide its middle.
        return _no(f"The change is longer than the {judge.max_chars} characters that the judge reads.")
    change = f"Changed files: {cut(', '.join(hunks), 1000)}\n\nThe change to {path}:\n{hunks[path]}"
    return await judge.ask(rubric, f"The agent's task:\n{prompt}\n\n{untrusted(change)}")


# Stored runs hold the names and arguments of this, `_score_answer`, `_grade_answer` and `_judge_diff`.
async def _judge_turn(
    judge: Judge, rubric: str, after: Rule | None, max_turns: int, turn: Turn, episode: Episode
) -> Score | None:
    if len(episode.turns) > max_turns or not tool_results(turn):
        return None
    if await _rule_says_yes(after, turn, episode):
        return _score(_yes_by_rule())
    shown = _transcript(turn)
    earlier = [_transcript(each) for each in episode.turns[:-1]]
    if shown in earlier:
        return _score(_no("It repeats an earlier turn."))
    share = judge.max_chars // 2
    material = (
        f"{_task(episode)}\n\nEarlier turns:\n{_history(earlier, share)}\n\n"
        f"The turn to grade:\n{untrusted(cut(shown, share))}"
    )
    return _score(await judge.ask(rubric, material))


def _transcript(turn: Turn) -> str:
    lines = []
    for call, result in zip(turn.calls, turn.results, strict=True):
        if call.name == "submit":
            continue
        arguments = json.dumps(call.arguments, ensure_ascii=False, sort_keys=True, default=repr)
        heading = "Error" if result.is_error else "Result"
        lines.append(f"Call: {call.name} {arguments}\n{heading}: {result.output}")
    return "\n".join(lines)


def _history(transcripts: list[str], max_chars: int) -> str:
    """The earlier turns, each cut to an equal share of `max_chars`."""
    history = "\n\n".join(cut(each, max_chars // len(transcripts)) for each in transcripts if each)
    if not history:
        return "None."
    return untrusted(history)


async def _judge_answer(judge: Judge, rubric: str, after: Rule | None, episode: Episode) -> Judgement:
    if await _rule_says_yes(after, episode):
        return _yes_by_rule()
    answer = without_thinking(episode.answer or "").strip()
    references = reference_answers(episode) if hasattr(episode.task, "answers") else None
    if len(answer) > judge.max_chars:
        return _no(f"The answer is longer than {judge.max_chars} characters.")
    if set(words(answer)) <= set(_FILLER.split()):
        if references is not None and episode.answer is not None and exact_match(answer, references):
            return Judgement(verdict="yes", reason="The answer matches the reference.")
        return _no("The answer is empty or filler.")
    material = _task(episode)
    if references:
        material += f"\n\nReference answers: {json.dumps(references, ensure_ascii=False)}"
    elif references is not None:
        material += "\n\nReference answers: none, since it has no answer."
    return await judge.ask(rubric, f"{material}\n\nThe agent's answer:\n{untrusted(answer)}")


async def _score_answer(judge: Judge, rubric: str, after: Rule | None, episode: Episode) -> Score:
    return _score(await _judge_answer(judge, rubric, after, episode))


async def _grade_answer(judge: Judge, rubric: str, after: Rule | None, episode: Episode) -> Verdict:
    judgement = await _judge_answer(judge, rubric, after, episode)
    return Verdict(success=judgement.verdict == "yes", grading=judgement.model_dump_json())


async def _judge_diff(judge: Judge, rubric: str, after: Rule | None, episode: Episode) -> Score | None:
    if not (episode.success and episode.patch):
        return None
    if await _rule_says_yes(after, episode):
        judgement = _yes_by_rule()
    elif len(episode.patch) > judge.max_chars:
        # Cutting it would let a long diff hide its middle.
        judgement = _no(f"The diff is longer than {judge.max_chars} characters.")
    else:
        judgement = await judge.ask(rubric, f"{_task(episode)}\n\nThe diff:\n{untrusted(episode.patch)}")
    return _score(judgement, yes=0.0, no=-1.0)


async def _rule_says_yes(rule: Rule | None, *record: Turn | Episode) -> bool:
    if rule is None:
        return False
    # On a thread, since a rule may block, as the math checker does.
    ruling = await await_thread(rule, *record)
    if inspect.isawaitable(ruling):
        ruling = await ruling
    if isinstance(ruling, Verdict):
        return bool(ruling.success)
    if isinstance(ruling, Score):
        ruling = ruling.value
    return ruling is not None and ruling > 0


def _task(episode: Episode) -> str:
    stated = (episode.task.prompt, getattr(episode.task, "question", ""))
    return "The agent's task:\n" + "\n".join(str(part) for part in stated if part)


def _yes_by_rule() -> Judgement:
    return Judgement(verdict="yes", reason="The rule says so.")


def _no(reason: str) -> Judgement:
    return Judgement(verdict="no", reason=reason)


def _score(judgement: Judgement, yes: float = 1.0, no: float = 0.0) -> Score:
    return Score(yes if judgement.verdict == "yes" else no, judgement.model_dump())
