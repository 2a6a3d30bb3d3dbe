"""Question rows, in the formats of the public data sets and as people write their own."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from sandgym.reading import fold_names
from sandgym.records import Passage, SearchTask
from sandgym.records.text import well_formed
from sandgym.tasks.formats.answers import ANSWERS, FURTHER_ANSWER, GOLD, has_answer_field, right_answers
from sandgym.tasks.formats.cells import Fields, as_records, as_text, deserialize, first_filled
from sandgym.tasks.formats.choices import refuse_listed_choices
from sandgym.tasks.formats.evidence import EVIDENCE, supporting_titles
from sandgym.tasks.formats.rows import RowFormat

# In each list, the first name that a row has wins.
_IDS = ("id", "question_id", "qid", "uid")
_QUESTIONS = ("question", "question_text", "questions", "query", "problem", "prompt", "input", "q")
_CONTEXTS = ("passages", "paragraphs", "contexts", "context")
_PASSAGE_TEXTS = ("text", "paragraph_text", "sentences", "content", "contents")

_NOT_METADATA = {*_IDS, *_QUESTIONS, *ANSWERS, *_CONTEXTS, *EVIDENCE}

#: The names that mark the header of a table of questions.
COLUMNS = frozenset((*_QUESTIONS, *ANSWERS, *GOLD))


def _is_question(row: Fields) -> bool:
    fields = fold_names(row)
    return not fields.keys().isdisjoint(_QUESTIONS) and has_answer_field(fields)


def _question(row: Fields, default_id: str) -> SearchTask:
    fields, metadata = _split_metadata(fold_names(row))
    task_id = as_text(first_filled(fields, _IDS), "id") or default_id
    refuse_listed_choices(deserialize(fields.get("question")))  # As in ARC and CommonsenseQA.
    question = as_text(first_filled(fields, _QUESTIONS), "question")
    if not question:
        raise ValueError("the question is empty")
    answers = right_answers(fields, question)
    # SQuAD spells a title as it stands in the page's address.
    title = unquote(as_text(fields.get("title"), "title")).replace("_", " ")
    contexts = as_records(first_filled(fields, _CONTEXTS))
    passages = [_passage(record, title or task_id) for record in contexts]
    evidence = supporting_titles(fields, contexts, passages)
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
    for name in (*_CONTEXTS, *EVIDENCE):
        if name in metadata:
            fields.setdefault(name, metadata[name])
    return fields, metadata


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


def _other_fields(fields: Fields) -> Fields:
    """The plain values that are left over, such as a question's level or source."""
    others = {}
    for name, value in fields.items():
        if name in _NOT_METADATA or FURTHER_ANSWER.fullmatch(name):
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
