"""Reads the answers in one cell."""

from typing import Any

from sandgym.reading import fold_names
from sandgym.tasks.formats.cells import Fields, as_flag, as_text, deserialize, looks_serialized

#: Where an answer is a mapping, each of these holds right answers.
_ANSWER_PARTS = ("value", "text", "answer", "target", "spans", "number", "aliases")

VERDICTS = ("correct", "is_correct", "correctness", "label", "verdict")
RATINGS = ("rating", "score", "grade")


def answers_in(value: Any) -> list[str]:
    """The right answers in a cell, which may be text, a list or a mapping."""
    value = deserialize(value)
    if isinstance(value, dict):
        value = _answer_parts(value)
    if not isinstance(value, list | tuple):
        return _one_answer(as_text(value, "answer"))
    answers = []
    for item in _without_wrong_ones(value):
        answers += answers_in(item)
    return answers


def _without_wrong_ones(items: Any) -> list[Any]:
    """Answers that are mappings may each carry a verdict, as in `{"text": "Rome", "correct": false}`."""
    records = [fold_names(item) for item in items if isinstance(item, dict)]
    if len(records) < len(items):
        return list(items)
    for name in (*VERDICTS, *RATINGS):
        marks = [record.get(name, False) for record in records]
        if len(set(map(str, marks))) < 2:
            continue
        if None in map(as_flag, marks):
            raise ValueError(
                f"the answers differ in `{name}`, so some may be wrong. List only the right ones"
            )
        records = [record for record, mark in zip(records, marks, strict=True) if as_flag(mark)]
    return records


def _answer_parts(answer: Fields) -> list[Any]:
    fields = fold_names(answer)
    if len(fields.get("spans") or []) > 1:
        raise ValueError("the answer has several spans that are all required, which cannot be graded")
    if as_flag(fields.get("correct", fields.get("is_correct"))) is False:
        return []
    parts = [fields[name] for name in _ANSWER_PARTS if name in fields]
    if not parts:
        raise ValueError(f"the answer must be text or a list of texts, not {str(answer)[:60]}")
    for name in (*VERDICTS, *RATINGS):
        if isinstance(fields.get(name), list) and isinstance(parts[0], list):  # Hugging Face's columns.
            return [{"text": text, name: mark} for text, mark in zip(parts[0], fields[name], strict=True)]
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
