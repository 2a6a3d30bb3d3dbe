"""Question rows, in the formats of the public data sets and as people write their own."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from sandgym.reading import fold_names
from sandgym.records import Passage, SearchTask
from sandgym.records.text import well_formed
from sandgym.tasks.formats.cells import as_records, as_text, deserialize, first_filled, looks_serialized
from sandgym.tasks.formats.rows import RowFormat

Fields = dict[str, Any]

# In each list, the first name that a row has wins.
_IDS = ("id", "question_id", "qid", "uid")
_QUESTIONS = ("question", "question_text", "questions", "query", "problem", "prompt", "input", "q")
_ANSWERS = (
    "golden_answers", "answers", "answer", "answers_objects", "answer_text", "gold_answers", "gold_answer",
    "correct_answer", "expected_answer", "final_answer", "ground_truth", "possible_answers", "target", "a",
)  # fmt: skip
_CONTEXTS = ("passages", "paragraphs", "contexts", "context")
_EVIDENCE = ("supporting_facts", "evidence", "supporting_titles")
_PASSAGE_TEXTS = ("text", "paragraph_text", "sentences", "content", "contents")

#: Where an answer is a mapping, each of these holds right answers.
_ANSWER_PARTS = ("value", "text", "target", "spans", "number", "aliases")
_FURTHER_ANSWER = re.compile(r"(answer_)?aliases|answer_?\d+")
_NOT_METADATA = {*_IDS, *_QUESTIONS, *_ANSWERS, *_CONTEXTS, *_EVIDENCE}
_SIGNS_OF_AN_ANSWER = (*_ANSWERS, "answer1", "answer_1", "answerable")

#: The names that mark the header of a table of questions.
COLUMNS = frozenset((*_QUESTIONS, *_ANSWERS))


def _is_question(row: Fields) -> bool:
    names = fold_names(row).keys()
    return not names.isdisjoint(_QUESTIONS) and not names.isdisjoint(_SIGNS_OF_AN_ANSWER)


def _question(row: Fields, default_id: str) -> SearchTask:
    fields, metadata = _split_metadata(fold_names(row))
    task_id = as_text(first_filled(fields, _IDS), "id") or default_id
    question = as_text(first_filled(fields, _QUESTIONS), "question")
    if not question:
        raise ValueError("the question is empty")
    answers = _right_answers(fields)
    # SQuAD spells a title as it stands in the page's address.
    title = unquote(as_text(fields.get("title"), "title")).replace("_", " ")
    contexts = as_records(first_filled(fields, _CONTEXTS))
    passages = [_passage(record, title or task_id) for record in contexts]
    evidence = _evidence(fields, contexts)
    if not evidence and title and len(contexts) == 1:
        evidence = [title]
    return SearchTask(
        id=task_id,
        question=question,
        answers=answers,
        evidence=evidence,
        passages=[passage for passage in passages if passage.text],
        metadata=_other_fields(fields | metadata),
    )


def _split_metadata(fields: Fields) -> tuple[Fields, Fields]:
    """A row's fields and its `metadata`. Passages and evidence are also found there, as in FlashRAG."""
    if not isinstance(fields.get("metadata"), dict):
        return fields, {}
    metadata = fields.pop("metadata")
    for name in (*_CONTEXTS, *_EVIDENCE):
        if name in metadata:
            fields.setdefault(name, metadata[name])
    return fields, metadata


def _right_answers(fields: Fields) -> list[str]:
    if _is_unanswerable(fields):
        return []
    if first_filled(fields, ("choices", "options")) or {"a", "b", "c"} <= fields.keys():
        raise ValueError("it is multiple choice. Put the choices in the question and drop their fields")
    answers = _answers_in(first_filled(fields, _ANSWERS))
    for name, value in fields.items():
        if _FURTHER_ANSWER.fullmatch(name):
            answers += _answers_in(value)
    if not answers:
        raise ValueError("the answer is empty. Fill it in, or set `answerable` to false")
    return list(dict.fromkeys(answers))


def _is_unanswerable(fields: Fields) -> bool:
    """Only a row that says so has no answer: an empty cell is far more often a slip."""
    answers = deserialize(fields.get("answers"))
    return (
        str(fields.get("is_impossible")).lower() == "true"
        or str(fields.get("answerable")).lower() == "false"
        or (isinstance(answers, dict) and answers.get("text") == [])
    )


def _answers_in(value: Any) -> list[str]:
    value = deserialize(value)
    if isinstance(value, dict):
        value = _answer_parts(value)
    if not isinstance(value, list | tuple):
        return _one_answer(as_text(value, "answer"))
    answers = []
    for item in value:
        answers += _answers_in(item)
    return answers


def _answer_parts(answer: Fields) -> list[Any]:
    fields = fold_names(answer)
    if len(fields.get("spans") or []) > 1:
        raise ValueError("the answer has several spans that are all required, which cannot be graded")
    parts = [fields[name] for name in _ANSWER_PARTS if name in fields]
    if not parts:
        raise ValueError(f"the answer must be text or a list of texts, not {str(answer)[:60]}")
    return parts


def _one_answer(text: str) -> list[str]:
    if not text:
        return []
    if looks_serialized(text):
        raise ValueError(f"the answer {text[:60]!r} starts as a list but is not one. Write it as JSON")
    if text == "<unk>":
        raise ValueError("the answer is withheld, as in TriviaQA's test split. Use a split with answers")
    # GSM8K puts the working first.
    return [text.rpartition("\n#### ")[2]]


def _passage(record: Any, title: str) -> Passage:
    """From `[title, sentences]`, a mapping with a title and a text, or bare text."""
    if isinstance(record, dict):
        title = record.get("title") or title
        body = first_filled(record, _PASSAGE_TEXTS)
    elif isinstance(record, list | tuple):
        title, body = record
    else:
        body = record
    if not isinstance(body, list):
        body = [body]
    sentences = [as_text(sentence, "passage") for sentence in body]
    return Passage(title=as_text(title, "title"), text=" ".join(filter(None, sentences)))


def _evidence(fields: Fields, contexts: list[Any]) -> list[str]:
    """The titles of the supporting pages: those that the row lists, then those that it marks."""
    titles = []
    for fact in as_records(first_filled(fields, _EVIDENCE)):
        if isinstance(fact, dict):
            titles.append(fact["title"])
        elif isinstance(fact, list | tuple):
            titles.append(fact[0])
        else:
            titles.append(fact)
    for record in contexts:
        if isinstance(record, dict) and record.get("is_supporting"):
            titles.append(record["title"])
    return list(dict.fromkeys(as_text(title, "title") for title in titles))


def _other_fields(fields: Fields) -> Fields:
    """The plain values that are left over, such as a question's level or source."""
    others = {}
    for name, value in fields.items():
        if name in _NOT_METADATA or _FURTHER_ANSWER.fullmatch(name):
            continue
        if not isinstance(value, str | int | float) or not as_text(value, name):
            continue
        if isinstance(value, str):
            value = well_formed(value)
        others[name] = value
    return others


def _is_squad_article(row: Fields) -> bool:
    paragraphs = row.get("paragraphs")
    if not isinstance(paragraphs, list):
        return False
    return any(isinstance(paragraph, dict) and "qas" in paragraph for paragraph in paragraphs)


def _squad_article(row: Fields, default_id: str) -> Iterator[SearchTask]:
    number = 0
    for paragraph in row["paragraphs"]:
        for entry in paragraph["qas"]:
            number += 1
            fields = {"title": row.get("title"), "context": [paragraph["context"]]} | entry
            try:
                yield _question(fields, f"{default_id}-{number}")
            except ValueError as error:
                raise ValueError(f"question {entry.get('id', number)}: {error}") from error


def _is_verl_row(row: Fields) -> bool:
    return "reward_model" in row and "prompt" in row


def _verl_row(row: Fields, default_id: str) -> SearchTask:
    extra = deserialize(row.get("extra_info")) or {}
    question = row.get("question") or extra.get("question") or _question_in(deserialize(row["prompt"]))
    metadata = _other_fields(row | extra)
    if row.get("id"):  # Mixed verl files repeat the ids of their sources, so it cannot be the task's id.
        metadata["source_id"] = row["id"]
    answers = deserialize(row["reward_model"])["ground_truth"]
    task = _question({"question": question, "answers": answers, "metadata": row.get("metadata")}, default_id)
    return task.model_copy(update={"metadata": task.metadata | metadata})


def _question_in(prompt: Any) -> str:
    """The last user message, less Search-R1's instructions, which describe tools other than ours."""
    if not isinstance(prompt, str):
        user_messages = [message["content"] for message in prompt if message["role"] == "user"]
        prompt = user_messages[-1]
    text = as_text(prompt, "question")
    if "<search>" in text and "Question:" in text:
        return text.partition("Question:")[2]
    return text


FORMATS = [
    RowFormat("SQuAD", _is_squad_article, _squad_article),
    RowFormat("verl", _is_verl_row, _verl_row),
    RowFormat("question", _is_question, _question),
]
