"""Rows that could be taken to mean something else are read rightly, or refused with the cause."""

import datetime
import json

import pytest

from sandgym.records import SetupError
from sandgym.rewards.answers import exact_match
from sandgym.tasks import load_tasks

WIKI = "https://en.wikipedia.org/wiki/"
ROME_OR_PARIS = {"answer_1": "Rome", "answer_2": "Paris"}


def load(fields):
    return load_tasks([{"question": "Capital of France?", **fields}])[0]


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {"answer": "Lyon", name: "Paris"}
            for name in ("ground_truth", "Gold", "Reference Answer", "expected")
        ),
        {"answer": "Lyon", "ground_truths": ["Paris"], "correct": False},
        {"final_answer": "Lyon", "ground_truth": "Paris"},
        {"answer": "Paris", "prediction": "Lyon", "correct": 0},
        {"answer": "Paris", "reference": f"{WIKI}Paris"},
        {"answer": "Paris", "target": "paris", "label": "geography", "score": 0},
        {"answer": "Paris", "alternatives": ["Lutetia", "Paname"], "correct": True},
        {"answer": "Paris", "solution": "Look at a map."},
        {**ROME_OR_PARIS, "Correct Answer": "Paris"},
        {"answers": ["Rome", "Paris"], "correctAnswer": "Paris"},
        {"option_a": "Rome", "option_b": "Paris", "answer": "Paris"},
        {"distractor1": "Rome", "distractor2": "Oslo", "correct_answer": "Paris"},
        {"answers": [{"text": "Rome", "isCorrect": False}, {"text": "Paris", "isCorrect": True}]},
        {"answers": [{"text": "Rome"}, {"text": "Paris", "correct": True}]},
        {"answers": {"text": ["Rome", "Paris"], "score": [0, 1]}},
        {"answers": [{"answer": "Paris", "aliases": []}]},
        {"answer": "Paris", "answerable": "1.0", "is_impossible": "", "choices": float("nan")},
    ],
    ids=str,
)
def test_only_the_right_answer_is_taken(fields):
    assert load(fields).answers == ["Paris"]


def test_answers_that_raters_found_definitely_correct_count():
    rated = {
        "def_correct_predictions": ["two"],
        "poss_correct_predictions": ["few"],
        "def_incorrect_predictions": ["3"],
    }
    assert load({"answer": ["2"], **rated}).answers == ["2", "two"]


@pytest.mark.parametrize(
    ("fields", "answers"),
    [
        ({"answer": "Paris", "answer_1": "Lutetia", "answer_2": "Paname"}, ["Paris", "Lutetia", "Paname"]),
        ({"answer": "2", "answers": ["2", "two"]}, ["2", "two"]),
        ({"answer": False, "label": 0}, ["no"]),
        ({"answer": ["#N/A"]}, ["#N/A"]),
        ({"question": "Which? A) Rome B) Paris", "opa": "Rome", "opb": "Paris", "answer": "B"}, ["B"]),
        ({"question": "Who? If nobody, say unanswerable.", "answer": "unanswerable"}, ["unanswerable"]),
    ],
    ids=str,
)
def test_rows_that_only_resemble_doubtful_ones_load(fields, answers):
    assert load(fields).answers == answers


@pytest.mark.parametrize(
    "fields",
    [
        {**ROME_OR_PARIS, "correct_answer": "2"},
        {**ROME_OR_PARIS, "correct": 2.0},
        {**ROME_OR_PARIS, "answer": "B"},
        {**ROME_OR_PARIS, "answer": "Paris"},
        {"answer0": "Rome", "answer1": "Paris", "label": 1},
        {"answerA": "Rome", "answerB": "Paris", "label": "2"},
        {"Option A": "Rome", "Option B": "Paris", "Answer": "B) Paris"},
        {"choice_1": "Rome", "choice_2": "Paris", "answer": 1},
        {"opa": "Rome", "opb": "Paris", "cop": 1},
        {"1": "Rome", "2": "Paris", "Answer": "2"},
        {"Answer 1 - max 75 characters": "Rome", "Answer 2 - max 75 characters": "Paris", "Answer": "2"},
        {**ROME_OR_PARIS, "Correct answer(s)": "2"},
        {**ROME_OR_PARIS, "Solution": "2"},
        {**ROME_OR_PARIS, "Answer 1 correct": 0, "Answer 2 correct": 1},
        {"answers": ["Rome", "Paris"], "labels": [0, 1]},
        {"answers": {"a": "Rome", "b": "Paris"}, "correct_answer": "b"},
        {"answers": "Rome|Paris", "correct_answer": "B"},
        {"alternatives": ["Rome", "Paris"], "answer": "B"},
        {"A": "Rome", "B": "Paris", "correct": "B"},
        {"answers": ["Rome", "Paris"], "correct_index": 1},
        {"answers": '["Rome", "Paris"]', "answer": "1"},
        {"answers": ["Rome", "Paris"], "correct": "Paris"},
        {"answer_choices": "Rome; Paris", "answer": "b"},
        {"choices": {"text": ["Rome", "Paris"], "label": ["A", "B"]}, "answerKey": "B"},
        {"question": {"stem": "Capital?", "choices": [{"label": "A", "text": "Paris"}]}, "answerKey": "A"},
        {
            "question": "Which of these is a capital?",
            "correct_answer": "Paris",
            "incorrect_answers": ["Lyon"],
        },
    ],
    ids=str,
)
def test_multiple_choice_that_needs_its_choices_is_refused(fields):
    with pytest.raises(SetupError, match=r"multiple choice.*Put the choices in the question"):
        load(fields)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"answer": "Lyon", "ground_truth": ""}, "`ground_truth` is empty"),
        ({"answer": "Lyon", "reference": "Paris"}, "`answer` and `reference` differ"),
        ({"answer": "Lyon", "target": ["Paris"]}, "`answer` and `target` differ"),
        ({"answer": "Lyon", "Correct": "Paris"}, "`answer` and `correct` differ"),
        ({"answer": "Paris", "gold": True}, "may be a flag"),
        ({"answer_key": "Paris"}, "name that field `gold_answer`"),
        ({"answer": "Lyon", "is_correct": "FALSE"}, "mark the answer as wrong"),
        ({"answer": "Lyon", "label": 0}, "mark the answer as wrong"),
        ({"answer": "Lyon", "rating": "Incorrect"}, "mark the answer as wrong"),
        ({"answers": [{"text": "Lyon", "rating": 1}, {"text": "Paris", "rating": 5}]}, "differ in `rating`"),
        ({"Best Answer": "Paris", "Correct Answers": "Paris; It is Paris"}, "JSON list"),
        ({"answer": "Paris", "answerable": "FALSCH"}, "must be true or false"),
        ({"answer": "#N/A"}, "lost value"),
        ({"answer": "9.78031E+12"}, "lost value"),
    ],
    ids=str,
)
def test_an_answer_in_doubt_is_refused(fields, cause):
    with pytest.raises(SetupError, match=cause):
        load(fields)


@pytest.mark.parametrize(
    "fields",
    [
        *({"answer": "Bob", "answerable": no} for no in (0, 0.0, "0", "0.0", "No", "N", " false")),
        *({"answer": "", name: "1"} for name in ("is_impossible", "Unanswerable", "isUnanswerable")),
        {"answer": "CANNOTANSWER"},
        {"answers": ["No Answer Present."]},
    ],
    ids=str,
)
def test_a_question_with_no_answer_is_known_however_it_is_marked(fields):
    assert load(fields).answers == []


@pytest.mark.parametrize(
    ("fields", "titles"),
    [
        (
            {
                "wikipedia_link_1": f"{WIKI}A_b",
                "wikipedia_link_2": float("nan"),
                "wiki_links": f"['{WIKI}A_b']",
            },
            ["A b"],
        ),
        (
            {"wikipedia_link_11+": f"{WIKI}Paris,_Texas, {WIKI}AC/DC,{WIKI}C%2B%2B"},
            ["Paris, Texas", "AC/DC", "C++"],
        ),
        (
            {"evidence": ["en.m.wikipedia.org/wiki/Caf%C3%A9_(film)#:~:text=a", "Seine"]},
            ["Café (film)", "Seine"],
        ),
        ({"Evidence URL": "https://fr.wikipedia.org/w/index.php?title=La_Seine&oldid=1"}, ["La Seine"]),
        ({"evidence": f"{WIKI}A", "passages": [{"title": f"{WIKI}A", "text": "x"}]}, [f"{WIKI}A"]),
        ({"evidence": "Paris is the capital of France."}, []),
        (
            {
                "evidence": "It lies on the river Seine.",
                "context": [["P", "Big. It lies on the river Seine."]],
            },
            ["P"],
        ),
        (
            {"evidence": "Stanford University v. Roche Molecular Systems, Inc."},
            ["Stanford University v. Roche Molecular Systems, Inc."],
        ),
        ({"supporting_facts": [[f"{WIKI}A_b", 0]]}, ["A b"]),
        ({"evidence": float("nan"), "url": f"{WIKI}Quiz"}, []),
    ],
    ids=str,
)
def test_links_and_quotations_become_the_titles_of_their_pages(fields, titles):
    assert load({"answer": "Paris", **fields}).evidence == titles


def test_a_year_saved_as_a_float_is_solved_by_the_year(tmp_path):
    (tmp_path / "a.csv").write_text('question,answer\nYear?,1989.0\nYear?,"[""1989.0""]"\n')
    (tmp_path / "b.json").write_text(json.dumps([{"question": "Year?", "answer": [1989.0]}]))
    assert [exact_match("1989", task.answers) for task in load_tasks(tmp_path)] == [True] * 3


@pytest.mark.parametrize(
    ("value", "kind", "answer"),
    [
        (1989, "float64", "1989"),
        (0.1, "float32", "0.1"),
        (datetime.datetime(1989, 11, 9), "timestamp[ns]", "1989-11-09"),
    ],
)
def test_parquet_columns_give_the_answer_as_it_was_typed(tmp_path, value, kind, answer):
    pyarrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    parquet.write_table(
        pyarrow.table({"question": ["Q?"], "answer": pyarrow.array([value], kind)}), tmp_path / "q"
    )
    assert load_tasks(tmp_path / "q")[0].answers == [answer]


@pytest.mark.parametrize("placeholder", ["#N/A", "N/A", "nan", "NULL", "-"])
def test_a_placeholder_in_a_column_of_further_answers_is_no_answer(placeholder):
    assert load({"answer": "Paris", "answer_2": placeholder}).answers == ["Paris"]


def test_a_number_that_points_into_a_list_of_options_is_refused():
    with pytest.raises(SetupError, match="multiple choice"):
        load({"answer": 1, "mc_options": ["Rome", "Paris"]})
