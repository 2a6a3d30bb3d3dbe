import json

import pytest

from sandgym.records import Episode, SetupError, Task
from sandgym.rewards.answers import answer_f1, exact_match, f1, is_correct
from tests.rewards.played import TASK, answered


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        ("The Beatles", "beatles"),
        ("  paris.\n", "Paris"),
        ("US", "U.S."),
        ("Beyonce", "Beyoncé"),
        ("“O’Brien”", "O'Brien"),
        ("1000000", "1,000,000"),
        ("1990-91", "1990–91"),
        ("−5", "-5"),
        ("May 5,1990", "May 5, 1990"),
        ("**Paris**", "Paris"),
        ("(a)", "A"),
        ("**-5**", "-5"),
        ('"-5"', "–5"),
        ("$-5$", "-$5"),
        (".5", "0.5"),
        ("1990 –1995", "1990-1995"),
        ("**c++**.", "C++"),
        ("北京。", "北京"),
    ],
)
def test_spellings_of_one_answer_match(answer, reference):
    assert exact_match(answer, ["other", reference])


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        ("Paris, London, Rome", "Paris"),
        ("Paris or London", "Paris"),
        ("5", "-5"),
        ("35", "3.5"),
        ("**-5**", "5"),
        ("–5", "5"),
        ("-$5", "$5"),
        (".5", "5"),
        ("-.5", ".5"),
        ("C#", "C++"),
        ("C", "C++"),
        ("AB-", "AB+"),
        ("12", "1/2"),
        ("", "The"),
        ("the", "A"),
        ("", "?"),
        ("!", "?"),
        ("कल", "काल"),
        ("か", "が"),
    ],
)
def test_different_answers_do_not_match(answer, reference):
    assert not exact_match(answer, [reference])


def test_f1_is_the_best_overlap_with_any_reference():
    assert f1("Obama", ["Michelle Robinson", "Barack Obama"]) == pytest.approx(2 / 3)
    assert f1("May 5, 1990", ["5 May 1990"]) == 1
    assert f1("Tom and Jerry show", ["Tom and Jerry"]) == pytest.approx(6 / 7)
    assert f1("London", ["Paris"]) == f1("", ["Paris"]) == f1("Paris", []) == 0


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        ("Paris, London", "Paris"),
        ("London or Paris", "Paris"),
        ("Paris\nLondon", "Paris"),
        ("Paris London Rome", "Paris"),
        ("John Doe; John Smith", "John Smith"),
        ("Smith / Doe", "John Smith"),
        ("yes no", "yes"),
    ],
)
def test_a_list_of_guesses_has_no_f1(answer, reference):
    assert f1(answer, [reference]) == 0


def test_only_a_submitted_empty_answer_solves_a_question_with_no_answer():
    task = TASK.model_copy(update={"answers": []})
    assert is_correct(answered("", task))
    assert not is_correct(answered("Paris", task))
    assert not is_correct(Episode(task=task))


def test_partial_credit_never_beats_a_success_that_another_grader_gave():
    assert answer_f1(answered("the City of Light", success=True)) == 1
    assert answer_f1(answered("Paris France", success=False)) == pytest.approx(2 / 3)
    assert answer_f1(Episode(task=TASK, success=False)) == 0


def test_a_task_without_answers_is_named():
    with pytest.raises(SetupError, match="plain has no list named `answers`"):
        is_correct(answered("Paris", Task(id="plain")))


def test_every_public_answer_matches_itself_and_not_the_empty_answer(public_data):
    rows = map(json.loads, public_data("qa/nq/NQ-open.dev.jsonl").read_text(encoding="utf-8").splitlines())
    for row in rows:
        assert exact_match(row["answer"][0].upper(), row["answer"]), row
        assert not exact_match("", row["answer"]), row


@pytest.mark.parametrize(
    ("answer", "reference", "same"),
    [
        *[
            ("1e7", "1e-7", False),
            ("√2", "-√2", False),
            (r"\frac{1}{2}", r"-\frac{1}{2}", False),
            ("-π", "π", False),
        ],
        *[("100 °C", "100°C", True), ("100", "100℃", True), ("100°F", "100°C", False)],
        *[("True", "yes", True), ("no", "False", True), ("true", "no", False)],
    ],
)
def test_signs_before_symbols_temperatures_and_truth_values(answer, reference, same):
    assert exact_match(answer, [reference]) is same
