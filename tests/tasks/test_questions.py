import pytest

from sandgym.reading import read_rows
from sandgym.records import Passage, SetupError
from sandgym.tasks import load_tasks

MARS, MOON = Passage(title="Mars", text="It is red. It is cold."), Passage(title="Moon", text="It is grey.")
SENTENCES = [["It is red.", " It is cold."], ["It is grey."]]
FACTS = {"title": ["Mars", "Mars"], "sent_id": [0, 1]}
PARAGRAPHS = [{"title": p.title, "paragraph_text": p.text, "is_supporting": p is MARS} for p in (MARS, MOON)]

WITH_PASSAGES = {
    "HotpotQA": {
        "_id": "7",
        "question": "Colour?",
        "answer": "red",
        "supporting_facts": [["Mars", 0], ["Mars", 1]],
        "context": [["Mars", SENTENCES[0]], ["Moon", SENTENCES[1]]],
    },
    "HotpotQA on Hugging Face": {
        "id": 7,
        "question": "Colour?",
        "answer": "red",
        "supporting_facts": FACTS,
        "context": {"title": ["Mars", "Moon"], "sentences": SENTENCES},
    },
    "IRCoT": {
        "question_id": "7",
        "question_text": "Colour?",
        "answers_objects": [{"number": "", "date": {"day": ""}, "spans": ["red"]}],
        "contexts": PARAGRAPHS,
    },
    "MuSiQue": {
        "id": "7",
        "question": "Colour?",
        "answer": "red",
        "answer_aliases": [],
        "answerable": True,
        "paragraphs": PARAGRAPHS,
    },
    "FlashRAG": {
        "id": "7",
        "question": "Colour?",
        "golden_answers": ["red"],
        "metadata": {"supporting_facts": FACTS, "context": {"title": ["Mars", "Moon"], "content": SENTENCES}},
    },
}


@pytest.mark.parametrize("layout", WITH_PASSAGES)
def test_each_layout_gives_the_same_task(layout):
    [task] = load_tasks([WITH_PASSAGES[layout]])
    assert (task.id, task.question, task.answers) == ("7", "Colour?", ["red"])
    assert (task.evidence, task.passages) == (["Mars"], [MARS, MOON])


@pytest.mark.parametrize(
    ("fields", "answers"),
    [
        ({"answer": 0}, ["0"]),
        ({"answer": 1969.0}, ["1969"]),
        ({"answer": False}, ["no"]),
        ({"answer": "None"}, ["None"]),
        ({"answer": "007"}, ["007"]),
        ({"answer": "Paris, Texas; or | not"}, ["Paris, Texas; or | not"]),
        ({"answer": "[0, 1]"}, ["[0, 1]"]),
        ({"answer": "x\ud800\0"}, ["x\ufffd"]),
        ({"answer": "2 + 2 = 4\n#### 4"}, ["4"]),
        ({"Answers": '["a", "b", "a"]'}, ["a", "b"]),
        ({"answers": "['a', \"it's\"]"}, ["a", "it's"]),
        ({"answers": "['a' 'b'\n 'c']"}, ["a", "b", "c"]),
        ({"Answer 1": "a", "Answer 2": "b", "Answer 3": ""}, ["a", "b"]),
        ({"answer": "a", "answer_aliases": ["b"]}, ["a", "b"]),
        ({"answer": {"aliases": ["b"], "value": "a", "type": "Entity"}}, ["a", "b"]),
        ({"answers": {"text": ["a"], "answer_start": [3]}}, ["a"]),
        ({"answers": {"text": [], "answer_start": []}}, []),
        ({"answer": "a", "answerable": "FALSE"}, []),
    ],
)
def test_answers_are_read_as_they_were_meant(fields, answers):
    assert load_tasks([{"question": "Q?", **fields}])[0].answers == answers


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        *(({"answer": empty}, "answer is empty") for empty in ("", " ", None, [], "[]", float("nan"))),
        ({"answer": "a", "question": " "}, "question is empty"),
        ({"answer": "a", "question": ["Q?"]}, "question must be text"),
        ({"answer": {"colour": "red"}}, "answer must be text"),
        ({"answers": "{'text': array(['a'], dtype=object)}"}, "starts as a list"),
        ({"answer": {"value": "<unk>"}}, "withheld"),
        ({"answers_objects": [{"spans": ["a", "b"]}]}, "several spans"),
        ({"answer": 1, "choices": ["a", "b"]}, "multiple choice"),
        ({"answer": "B", "A": "x", "B": "y", "C": "z"}, "multiple choice"),
        ({"answer": "a", "supporting_facts": [{"page": "Mars"}]}, "'title' is missing"),
    ],
)
def test_a_row_that_would_be_graded_wrongly_is_refused(fields, message):
    with pytest.raises(SetupError, match=f"item 1 of the tasks: bad question row: .*{message}"):
        load_tasks([{"question": "Q?", **fields}])


def test_a_squad_article_gives_a_task_a_question_and_names_a_bad_one():
    entries = [
        {"id": "1", "question": "Q?", "answers": [{"text": "a"}, {"text": "a"}]},
        {"id": "2", "question": "R?", "answers": [], "is_impossible": True, "plausible_answers": ["b"]},
    ]
    article = {"title": "Tom_%26_Jerry", "paragraphs": [{"context": "Text.", "qas": entries}]}
    first, second = load_tasks([article])
    assert (first.answers, second.answers, first.evidence) == (["a"], [], ["Tom & Jerry"])
    assert first.passages == [Passage(title="Tom & Jerry", text="Text.")]
    entries[1]["is_impossible"] = False
    with pytest.raises(SetupError, match="question 2: the answer is empty"):
        load_tasks([article])


def test_verl_rows_lose_the_instructions_for_other_tools_and_may_repeat_ids():
    row = {
        "id": "test_0",
        "data_source": "nq",
        "prompt": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Call <search> query </search>. Question: Why?\n"},
        ],
        "reward_model": {"style": "rule", "ground_truth": {"target": ["a", "b"]}},
    }
    task, _ = load_tasks([row, row])
    assert (task.question, task.answers) == ("Why?", ["a", "b"])
    assert task.metadata == {"data_source": "nq", "source_id": "test_0"}


@pytest.mark.parametrize(
    ("file", "count", "unanswerable", "pages", "answer"),
    [
        ("hotpotqa/dev_subsampled.jsonl", 500, 0, 2, "Chief of Protocol"),
        ("hotpotqa/hotpotqa_train.json", 100, 0, 2, "a spirit"),
        ("xquad/xquad.en.json", 1190, 0, 1, "308"),
        ("squad/dev-v2.0.json", 6078, 3168, 1, "France"),
        ("nq/NQ-open.dev.jsonl", 3610, 0, 0, "14 December 1972 UTC"),
        ("nq/flashrag_nq_test.jsonl", 17, 0, 0, "Wilhelm Conrad Röntgen"),
        ("bamboogle/test.jsonl", 125, 0, 0, "james madison"),
        ("triviaqa/triviaqa_sample.json", 1, 0, 0, "Sunset Boulevard"),
    ],
)
def test_public_files_load_whole(public_data, file, count, unanswerable, pages, answer):
    tasks = load_tasks(public_data(f"qa/{file}"))
    assert (len(tasks), sum(not task.answers for task in tasks)) == (count, unanswerable)
    assert tasks[0].answers[0] == answer
    for task in tasks:
        assert len(task.evidence) == pages
        assert set(task.evidence) <= {passage.title for passage in task.passages}


def test_a_corpus_is_read_as_rows_and_is_not_taken_for_questions(public_data):
    path = public_data("qa/2wiki/2wikimultihopqa_corpus.json")
    assert sum(1 for _ in read_rows(path)) == 6119
    with pytest.raises(SetupError, match="Give it as the corpus"):
        load_tasks(path)
