"""Finds the right answers of a question row, among a model's answers, choices, ratings and flags."""

import re
from typing import Any

from sandgym.tasks.formats import choices
from sandgym.tasks.formats.answer_cells import RATINGS, VERDICTS, answers_in
from sandgym.tasks.formats.cells import Fields, as_flag, as_text, deserialize, is_blank, looks_serialized

#: Where a row has none of `GOLD`, the first of these that is filled holds its answers.
ANSWERS = (
    "golden_answers", "answers", "answer", "answers_objects", "answer_text", "gold_answers", "gold_answer",
    "correct_answer", "expected_answer", "final_answer", "ground_truth", "possible_answers", "target", "a",
)  # fmt: skip
#: In some files these hold the right answer, and in others a flag on the row.
_TERSE_GOLD = ("gold_label", "gold", "gt", "truth", "ideal", "expected")
#: These names say that their answer is the right one. An `answer` beside them is usually a model's.
GOLD = (
    "golden_answers", "gold_answers", "gold_answer", "correct_answer", "expected_answer", "ground_truth",
    "golden_answer", "correct_answers", "expected_answers", "ground_truths", "ground_truth_answer",
    "ground_truth_answers", "groundtruth", "groundtruth_answer", "gt_answer", "reference_answer",
    "reference_answers", "ref_answer", "true_answer", "right_answer", "target_answer", "ideal_answer",
    "expected_output", "expected_response", "correct_response", "correct_answer_s", "gold_standard",
    "gold_standard_answer", *_TERSE_GOLD,
)  # fmt: skip
#: Beside an answer, these hold the right one in some files and something else in others.
_PERHAPS_GOLD = (
    "final_answer", "target", "reference", "references", "answer_key", "actual_answer", "human_answer",
    "correct",
)  # fmt: skip

FURTHER_ANSWER = re.compile(r"(answer_)?aliases|answer_?\d+")
_NUMBERED = re.compile(r"answer_?\d+")
#: The last two are the answers that EfficientQA's raters found definitely correct.
_ALSO_RIGHT = (
    "accepted_answers", "acceptable_answers", "alternative_answers", "alternate_answers",
    "answer_and_def_correct_predictions", "def_correct_predictions",
)  # fmt: skip
#: Beside several answers, these say which one is right.
_SELECTORS = re.compile(
    r"correct(_(answer_)?(option|choice|index|idx|letter|number|id))?"
    r"|answer_(key|index|idx)|labels?|cop|key|solution"
)
_MODELS_ANSWER = re.compile(
    r"(model|llm|predicted|generated)_\w*(answer|output|response)|prediction|pred|response"
)

#: The value by which each flag says that a question has no answer.
_UNANSWERABLE_IF = {
    "answerable": False, "is_answerable": False, "is_impossible": True, "impossible": True,
    "unanswerable": True, "is_unanswerable": True, "has_answer": False, "no_answer": True,
}  # fmt: skip
#: What QuAC, MS MARCO and RepLiQA write in place of an answer.
_NO_ANSWER = ("cannotanswer", "no answer present.", "unanswerable")
#: A spreadsheet's errors, a long number that it rounded, and a data frame's empty cell.
_LOST_VALUE = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!)|\d\.\d{5}E\+\d\d|nan|<NA>")
_PLACEHOLDERS = ("n/a", "nan", "null", "-", "–", "—")


def has_answer_field(fields: Fields) -> bool:
    """Whether a row has a field that gives its answer, offers choices, or says that there is no answer."""
    names = (*ANSWERS, *GOLD, "answer1", "answer_1", *_UNANSWERABLE_IF)
    return not fields.keys().isdisjoint(names) or choices.has_choices(fields)


def right_answers(fields: Fields, question: str) -> list[str]:
    """A row's right answers, or none if it says so. Raises `ValueError` if they are in doubt."""
    if _is_unanswerable(fields):
        return []
    choices.refuse_listed_choices(fields)
    name = _answer_field(fields)
    answers = answers_in(fields.get(name))
    if isinstance(fields.get(name), str):
        _check_cell(name, fields[name])
    as_choices = _answers_that_are_choices(fields, name, answers)
    choices.check_choices(fields, question, answers, as_choices)
    if name in _TERSE_GOLD:
        _check_not_a_flag(fields, name)
    if name not in GOLD:
        _check_no_rival(fields, name, answers)
        _check_not_marked_wrong(fields, answers)
    for other, value in fields.items():
        if (FURTHER_ANSWER.fullmatch(other) or other in _ALSO_RIGHT) and other not in as_choices:
            answers += _further_answers(value)
    if not answers:
        raise ValueError("the answer is empty. Fill it in, or set `answerable` to false")
    if all(answer.lower() in _NO_ANSWER and answer.lower() not in question.lower() for answer in answers):
        return []
    return list(dict.fromkeys(answers))


def _further_answers(cell: Any) -> list[str]:
    """The answers in an optional column, where a placeholder says that there are no more."""
    if isinstance(cell, str) and (_LOST_VALUE.fullmatch(cell) or cell.lower() in _PLACEHOLDERS):
        return []
    return answers_in(cell)


def _is_unanswerable(fields: Fields) -> bool:
    """Only a row that says so has no answer: an empty cell is far more often a slip."""
    for name, unanswerable in _UNANSWERABLE_IF.items():
        if is_blank(fields.get(name)):
            continue
        flag = as_flag(fields[name])
        if flag is None:
            raise ValueError(f"`{name}` must be true or false, not {fields[name]!r:.60}")
        if flag == unanswerable:
            return True
    answers = deserialize(fields.get("answers"))
    return isinstance(answers, dict) and answers.get("text") == []


def _answer_field(fields: Fields) -> str:
    """The name of the field that holds the right answer, or "" if none is filled."""
    in_order = [name for name in (*GOLD, *ANSWERS) if name in fields]
    if "a" in in_order and "a" in choices.choice_columns(fields):
        in_order.remove("a")
    filled = [name for name in in_order if not is_blank(fields[name])]
    if not filled:
        return ""
    if filled[0] not in GOLD and in_order[0] in GOLD:
        raise ValueError(
            f"`{in_order[0]}` is empty, and `{filled[0]}` may be a model's answer. "
            f"Fill in or drop `{in_order[0]}`"
        )
    return filled[0]


def _check_cell(name: str, text: str) -> None:
    if _LOST_VALUE.fullmatch(text):
        raise ValueError(
            f'{text} is what a spreadsheet leaves of a lost value. If it is meant, write ["{text}"]'
        )
    if name == "correct_answers" and ";" in text and not looks_serialized(text):  # As in TruthfulQA.
        raise ValueError(f"`{name}` seems to hold several answers. Write them as a JSON list")


def _answers_that_are_choices(fields: Fields, name: str, answers: list[str]) -> list[str]:
    """The fields with names such as `answer_1` and `answers` that hold choices, and not right answers."""
    numbered = [other for other in fields if _NUMBERED.fullmatch(other) and not is_blank(fields[other])]
    listed = [other for other in ("answers", "possible_answers") if _count(fields.get(other)) > 1]
    if name in GOLD:
        if name == "golden_answers":
            return numbered
        if _is_key_to(fields.get("answers"), answers):
            choices.refuse(["answers"])
        return numbered + [other for other in listed if answers_in(fields[other]) != answers]
    for names in (numbered, listed):
        if _picks_one(fields, names):
            choices.refuse(names)
    return []


def _is_key_to(cell: Any, answers: list[str]) -> bool:
    """Whether an answer is the letter or number of a choice in a mapping, or in a text such as `x|y|z`."""
    cell = deserialize(cell)
    if isinstance(cell, str):
        cell = re.split(r"[|;,\n]", cell)
    if isinstance(cell, dict):
        return not cell.keys().isdisjoint(answers)
    return choices.points_into(cell, answers)


def _count(value: Any) -> int:
    value = deserialize(value)
    return len(value) if isinstance(value, list | tuple) else 0


def _picks_one(fields: Fields, names: list[str]) -> bool:
    """Whether another field picks one of the answers in `names`, by its letter or number or in its words."""
    offered = []
    for name in names:
        offered += answers_in(fields[name])
    if len(set(offered)) < 2:
        return False
    for name, value in fields.items():
        if name != "answer" and not _SELECTORS.fullmatch(name):
            continue
        value = deserialize(value)
        if name != "answer" and isinstance(value, list | tuple) and value:
            value = value[0]
        if isinstance(value, dict | list | tuple):
            continue
        picked = as_text(value, name)
        if name == "answer" and picked in offered and not _NUMBERED.fullmatch(names[0]):
            continue  # An answer, and a list of all its spellings.
        if picked in offered or choices.points_at_one(picked, len(offered)):
            return True
    return False


def _check_no_rival(fields: Fields, name: str, answers: list[str]) -> None:
    known = {answer.casefold() for answer in answers}
    for rival in _PERHAPS_GOLD:
        value = fields.get(rival)
        if rival == name or is_blank(value) or "://" in str(value):  # A link is a source.
            continue
        if rival == "correct" and (as_flag(value) is not None or _has_models_answer(fields)):
            continue
        if not answers:
            raise ValueError(f"the answer is empty. If `{rival}` holds it, name that field `gold_answer`")
        if isinstance(value, list | tuple):
            value = value[0]
        if isinstance(value, dict) or known & {answer.casefold() for answer in answers_in(value)}:
            continue
        raise ValueError(
            f"`{name}` and `{rival}` differ, and either may be the right answer. Name that one `gold_answer`"
        )


def _has_models_answer(fields: Fields) -> bool:
    return any(map(_MODELS_ANSWER.fullmatch, fields))


def _check_not_a_flag(fields: Fields, name: str) -> None:
    beside = str(fields.get("answer") or "")
    if as_flag(fields[name]) is not None and as_flag(beside) is None and beside[:1].isalpha():
        raise ValueError(f"`{name}` may be a flag or the answer. Name the right answer's field `gold_answer`")


def _check_not_marked_wrong(fields: Fields, answers: list[str]) -> None:
    if _has_models_answer(fields):
        return  # The verdict is on that answer.
    for name in (*VERDICTS, *RATINGS):
        value = fields.get(name)
        # With a question of yes or no, a label of 0 is the answer once more.
        is_false = name in VERDICTS and as_flag(value) is False and False not in map(as_flag, answers)
        if is_false or str(value).lower() in ("incorrect", "wrong"):
            raise ValueError(
                f"`{name}` is {value!r}, which seems to mark the answer as wrong. "
                "Leave out such rows, or name the field with the right answer `gold_answer`"
            )
