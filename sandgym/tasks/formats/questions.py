"""Question rows, in the layouts of the public data sets and as people write their own."""

import ast
import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from sandgym.reading import fold_names
from sandgym.records import Passage, SearchTask
from sandgym.records.text import well_formed
from sandgym.tasks.formats.rows import RowFormat

Fields = dict[str, Any]

# In each list, the first name that a row has wins.
_IDS = ("id", "question_id", "qid", "uid")
_QUESTIONS = ("question", "question_text", "questions", "query", "problem", "prompt", "input", "q")
_ANSWERS = (
    *("golden_answers", "answers", "answer", "answers_objects", "answer_text", "gold_answers", "gold_answer"),
    *("correct_answer", "expected_answer", "final_answer", "ground_truth", "possible_answers", "target", "a"),
)
_FURTHER_ANSWER = re.compile(r"(answer_)?aliases|answer_?\d+")
_CONTEXTS = ("passages", "paragraphs", "contexts", "context")
_EVIDENCE = ("supporting_facts", "evidence", "supporting_titles")
_READ = {*_IDS, *_QUESTIONS, *_ANSWERS, *_CONTEXTS, *_EVIDENCE}
_PACKED = re.compile(r"""\s*(\[[\s\[{]*|\{\s*)["']|\[\]$""")
_STRING = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=["']))?""")

#: The names that mark the header of a table of questions.
COLUMNS = frozenset((*_QUESTIONS, *_ANSWERS))


def _first(fields: Fields, names: Iterable[str]) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def _text(value: object, what: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        # Data frames turn whole numbers into floats, and empty cells into NaN.
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, dict | list | bytes):
        raise ValueError(f"the {what} must be text, not {str(value)[:60]}")
    return "" if value is None else well_formed(str(value)).replace("\0", "").strip()


def _unpacked(value: Any) -> Any:
    """A list or mapping that a table's cell holds as JSON or as Python prints it; else `value`."""
    if not (isinstance(value, str) and _PACKED.match(value)):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # NumPy prints a list with no commas, and Python would join its strings into one.
        literal = ast.literal_eval(_STRING.sub(_with_comma, value.strip()))
        return literal if isinstance(literal, list | dict) else value
    return value


def _with_comma(string: re.Match[str]) -> str:
    return string[1] + ("," if string[2] else "")


def _records(value: Any) -> list[Any]:
    """A list of records. Hugging Face stores one as a mapping of equally long lists."""
    value = _unpacked(value)
    if not isinstance(value, dict):
        return list(value) if isinstance(value, list | tuple) else [value] if value else []
    if all(isinstance(column, list) for column in value.values()):
        return [dict(zip(value, cells, strict=True)) for cells in zip(*value.values(), strict=True)]
    return [value]


def _answers(value: Any) -> list[str]:
    value = _unpacked(value)
    if isinstance(value, list | tuple):
        return [answer for item in value for answer in _answers(item)]
    if not isinstance(value, dict):
        return _one_answer(_text(value, "answer"))
    fields = fold_names(value)
    if len(fields.get("spans") or []) > 1:
        raise ValueError("the answer has several spans that are all required, which cannot be graded")
    parts = [name for name in ("value", "text", "target", "spans", "number", "aliases") if name in fields]
    if not parts:
        raise ValueError(f"the answer must be text or a list of texts, not {str(value)[:60]}")
    return _answers([fields[name] for name in parts])


def _one_answer(text: str) -> list[str]:
    if _PACKED.match(text):
        raise ValueError(f"the answer {text[:60]!r} starts as a list but is not one. Write it as JSON")
    if text == "<unk>":
        raise ValueError("the answer is withheld, as in TriviaQA's test split. Use a split with answers")
    # GSM8K puts the working first.
    return [text.rpartition("\n#### ")[2]] if text else []


def _passage(record: Any, title: str) -> Passage:
    """From `[title, sentences]`, a mapping with a title and a text, or bare text."""
    if isinstance(record, dict):
        title = record.get("title") or title
        body = _first(record, ("text", "paragraph_text", "sentences", "content", "contents"))
    else:
        title, body = record if isinstance(record, list | tuple) else (title, record)
    sentences = body if isinstance(body, list) else [body]
    text = " ".join(filter(None, (_text(sentence, "passage") for sentence in sentences)))
    return Passage(title=_text(title, "title"), text=text)


def _evidence(fields: Fields, contexts: list[Any]) -> list[str]:
    named = [
        fact["title"] if isinstance(fact, dict) else fact[0] if isinstance(fact, list | tuple) else fact
        for fact in _records(_first(fields, _EVIDENCE))
    ]
    marked = [
        record["title"] for record in contexts if isinstance(record, dict) and record.get("is_supporting")
    ]
    return list(dict.fromkeys(_text(title, "title") for title in named + marked))


def _is_unanswerable(fields: Fields) -> bool:
    """Only a row that says so has no answer: an empty cell is far more often a slip."""
    answers = _unpacked(fields.get("answers"))
    return (
        str(fields.get("is_impossible")).lower() == "true"
        or str(fields.get("answerable")).lower() == "false"
        or (isinstance(answers, dict) and answers.get("text") == [])
    )


def _right_answers(fields: Fields) -> list[str]:
    if _first(fields, ("choices", "options")) or {"a", "b", "c"} <= fields.keys():
        raise ValueError("it is multiple choice. Put the choices in the question and drop their fields")
    further = [value for name, value in fields.items() if _FURTHER_ANSWER.fullmatch(name)]
    if not (answers := _answers([_first(fields, _ANSWERS), *further])):
        raise ValueError("the answer is empty. Fill it in, or set `answerable` to false")
    return list(dict.fromkeys(answers))


def _question(row: Fields, default_id: str) -> SearchTask:
    fields = fold_names(row)
    metadata = fields.pop("metadata") if isinstance(fields.get("metadata"), dict) else {}
    # FlashRAG moves a data set's own fields under `metadata`.
    fields = {name: metadata[name] for name in (*_CONTEXTS, *_EVIDENCE) if name in metadata} | fields
    task_id = _text(_first(fields, _IDS), "id") or default_id
    if not (question := _text(_first(fields, _QUESTIONS), "question")):
        raise ValueError("the question is empty")
    answers = [] if _is_unanswerable(fields) else _right_answers(fields)
    # SQuAD spells a title as it stands in the page's address.
    title = unquote(_text(fields.get("title"), "title")).replace("_", " ")
    contexts = _records(_first(fields, _CONTEXTS))
    passages = [_passage(record, title or task_id) for record in contexts]
    return SearchTask(
        id=task_id,
        question=question,
        answers=answers,
        evidence=_evidence(fields, contexts) or ([title] if title and len(contexts) == 1 else []),
        passages=[passage for passage in passages if passage.text],
        metadata=_labels(fields | metadata),
    )


def _labels(fields: Fields) -> Fields:
    """The plain values that are left over, such as a question's level or source."""
    return {
        name: well_formed(value) if isinstance(value, str) else value
        for name, value in fields.items()
        if name not in _READ
        and not _FURTHER_ANSWER.fullmatch(name)
        and isinstance(value, str | int | float)
        and _text(value, name)
    }


def _is_question(row: Fields) -> bool:
    names = fold_names(row).keys()
    return not names.isdisjoint(_QUESTIONS) and not names.isdisjoint(
        (*_ANSWERS, "answer1", "answer_1", "answerable")
    )


def _squad_article(row: Fields, default_id: str) -> Iterator[SearchTask]:
    entries = ((paragraph, entry) for paragraph in row["paragraphs"] for entry in paragraph["qas"])
    for number, (paragraph, entry) in enumerate(entries, 1):
        try:
            yield _question(
                {"title": row.get("title"), "context": [paragraph["context"]]} | entry,
                f"{default_id}-{number}",
            )
        except ValueError as error:
            raise ValueError(f"question {entry.get('id', number)}: {error}") from error


def _is_squad_article(row: Fields) -> bool:
    paragraphs = row.get("paragraphs")
    return isinstance(paragraphs, list) and any(
        isinstance(item, dict) and "qas" in item for item in paragraphs
    )


def _verl_row(row: Fields, default_id: str) -> SearchTask:
    extra = _unpacked(row.get("extra_info")) or {}
    question = row.get("question") or extra.get("question") or _asked_in(_unpacked(row["prompt"]))
    # Mixed verl files repeat the ids of their sources, so those stay in the metadata.
    labels = _labels(row | extra) | ({"source_id": row["id"]} if row.get("id") else {})
    fields = {"question": question, "answers": _unpacked(row["reward_model"])["ground_truth"]}
    task = _question(fields | {"metadata": row.get("metadata")}, default_id)
    return task.model_copy(update={"metadata": task.metadata | labels})


def _asked_in(prompt: Any) -> str:
    """The last user message, less Search-R1's instructions, which describe tools other than ours."""
    if not isinstance(prompt, str):
        prompt = [message["content"] for message in prompt if message["role"] == "user"][-1]
    text = _text(prompt, "question")
    return text.partition("Question:")[2] if "<search>" in text and "Question:" in text else text


FORMATS = [
    RowFormat("SQuAD", _is_squad_article, _squad_article),
    RowFormat("verl", lambda row: "reward_model" in row and "prompt" in row, _verl_row),
    RowFormat("question", _is_question, _question),
]
