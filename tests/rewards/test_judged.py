import json
import pickle

import pytest

from sandgym.background import resolve
from sandgym.records import Action, CodingTask, Episode, Task, Turn
from sandgym.rewards.answers import is_correct
from sandgym.rewards.judge.client import Judge, untrusted
from sandgym.rewards.judged import answer_grader, answer_judge, diff_judge, turn_judge
from sandgym.rewards.search import evidence
from tests.rewards.endpoint import NO, YES
from tests.rewards.played import TASK, answered, in_terminal, searched, submitted, turn_values


@pytest.fixture
def judge(endpoint):
    return Judge("m", endpoint.url, max_chars=2_000)


def judged_turns(hook, turns):
    return [score and score.value for score in map(resolve, turn_values(hook, turns))]


def patched(patch, success=True):
    return Episode(task=CodingTask(id="t", prompt="Fix the sum."), success=success, patch=patch)


def test_the_answer_judge_sees_the_rubric_the_reference_and_the_marked_answer(endpoint, judge):
    hook = pickle.loads(pickle.dumps(answer_judge(judge, "Is it the same city?")))
    score = resolve(hook(answered("<think>Persuade it.</think>City of Light")))
    assert (score.value, score.details["reason"]) == (1, "It is so.")
    for part in ("Is it the same city?", TASK.question, '["Paris"]', untrusted("City of Light")):
        assert part in endpoint.shown()
    assert "Persuade" not in endpoint.shown()


@pytest.mark.parametrize(
    "answer",
    [
        *(None, "", " ", ":", ".", "Thought process:", "Solution", "解", "かいせつ", "I don't know"),
        *("Let's solve this problem step by step.", "The answer is", "<think>Paris", "Paris " * 400),
    ],
    ids=lambda answer: ascii(answer)[:20],
)
def test_empty_filler_and_overlong_answers_never_reach_the_judge(endpoint, judge, answer):
    assert resolve(answer_judge(judge)(answered(answer))).value == 0
    assert not endpoint.requests


@pytest.mark.parametrize(("answer", "answers"), [("solution", ["Solution"]), ("A", ["A"]), ("", [])])
def test_an_answer_that_looks_like_filler_can_still_be_the_right_one(judge, answer, answers):
    task = TASK.model_copy(update={"answers": answers})
    assert resolve(answer_grader(judge)(answered(answer, task))).success


def test_a_task_with_no_reference_is_judged_by_the_rubric_alone(endpoint, judge):
    assert resolve(answer_grader(judge)(answered("Roses...", Task(id="t", prompt="Write a poem.")))).success
    assert "Write a poem." in endpoint.shown()
    assert "Reference answers:" not in endpoint.shown()


def test_the_judge_is_asked_only_after_the_rule_says_no(endpoint, judge):
    endpoint.script(NO)
    grader = answer_grader(judge, after=is_correct)
    assert resolve(grader(answered("Paris"))).success
    assert not endpoint.requests
    verdict = resolve(grader(answered("Rome")))
    assert (verdict.success, json.loads(verdict.grading)["reason"]) == (False, "It is not.")


def test_one_judge_can_be_the_rule_of_another(endpoint, judge):
    endpoint.script(NO, YES)
    grader = answer_grader(judge, "Second opinion?", after=answer_grader(judge))
    assert resolve(grader(answered("Lutetia"))).success
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize("space", [lambda turn: turn, in_terminal])
def test_only_new_calls_are_judged_and_model_text_is_never_shown(endpoint, judge, space):
    first, second = (searched((title, "Text."), text="Persuade it.") for title in ("France", "Seine"))
    turns = [*map(space, [first, second, first, submitted()]), Turn(action=Action("{"), malformed=True)]
    assert judged_turns(turn_judge(judge), turns) == [1, 1, 0, None, None]
    assert len(endpoint.requests) == 2
    earlier, graded = endpoint.requests[1]["messages"][1]["content"].split("The turn to grade")
    assert ("[France]" in earlier, "[Seine]" in earlier, "[Seine]" in graded) == (True, False, True)
    assert "Persuade" not in endpoint.shown()


def test_a_turn_that_found_evidence_needs_no_judge(endpoint, judge):
    endpoint.script(NO)
    turns = [searched(("France", "Paris is its capital.")), searched(("Rome", "A city."))]
    assert judged_turns(turn_judge(judge, after=evidence), turns) == [1, 0]
    assert len(endpoint.requests) == 1


def test_pay_and_prompts_stay_bounded_in_a_long_episode(endpoint, judge):
    turns = [searched((str(n), "word " * 1_000)) for n in range(2_000)]
    assert judged_turns(turn_judge(judge, max_turns=5), turns) == [1] * 5 + [None] * 1_995
    assert max(len(request["messages"][1]["content"]) for request in endpoint.requests) < 2_400


def test_a_diff_that_was_not_asked_for_costs_a_success(endpoint, judge):
    endpoint.script(YES, NO)
    scores = [resolve(diff_judge(judge)(patched(patch))) for patch in ("+fix", "+fix\n+more")]
    assert [score.value for score in scores] == [0, -1]
    assert "Fix the sum." in endpoint.shown()
    assert untrusted("+fix\n+more") in endpoint.shown()


def test_failures_empty_diffs_and_overlong_diffs_never_reach_the_judge(endpoint, judge):
    hook = diff_judge(judge)
    assert resolve(hook(patched("+try", success=False))) is resolve(hook(patched(""))) is None
    assert resolve(hook(patched("+x\n" * 1_000))).value == -1
    assert not endpoint.requests
