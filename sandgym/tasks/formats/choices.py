"""Tells a multiple-choice row, whose letter or number means nothing to an agent that sees no choices."""

import re
from collections.abc import Sequence
from typing import NoReturn

from sandgym.tasks.formats.cells import Fields, deserialize, is_blank

_USUAL_LISTS = ("choices", "options")
_OTHER_LISTS = ("answer_choices", "answer_options", "choice_list", "option_list", "candidates", "endings")
#: `option_a`, `Choice 1`, MedMCQA's `opa`, Social IQa's `answerA`, BBQ's `ans0`, or just `A`.
_ONE_CHOICE = re.compile(
    r"(option|opt|op|choice|alternative|ending|ans)_?([a-j]|\d+)|answer_[a-j]|[a-e]|\d"
    r"|answer_?\d+_(max_\w+|(is_)?correct|score|rating)"  # A quiz template's heading, or a mark on one.
)
_PERHAPS_A_LIST = re.compile("choice|option|alternative")
_WRONG_CHOICE = re.compile(r"(distractor|(incorrect|wrong)_answer)s?_?\d*")
_POINTER = re.compile(r"(?:(?:option|choice|answer)[ _]?)?\(?(?:[a-j]|(\d\d?)(?:\.0)?)[.)]?", re.IGNORECASE)
_SPEAKS_OF_CHOICES = re.compile(r"\b(which|what|who) (\w+ )?of (the following|these)\b", re.IGNORECASE)


def has_choices(fields: Fields) -> bool:
    """Whether a row has fields that hold choices."""
    lists = fields.keys() & {*_USUAL_LISTS, *_OTHER_LISTS, "answer_key"}
    return bool(lists or choice_columns(fields))


def choice_columns(fields: Fields) -> list[str]:
    """The names of the fields that hold one choice each."""
    names = [name for name in fields if _ONE_CHOICE.fullmatch(name)]
    return names if len(names) > 1 else []


def refuse_listed_choices(fields: object) -> None:
    """Raise `ValueError` for a mapping that is multiple choice, whatever its answer."""
    if not isinstance(fields, dict):
        return
    for name in _USUAL_LISTS:
        if not is_blank(fields.get(name)):
            refuse([name])
    if {"a", "b", "c"} <= fields.keys():
        refuse(choice_columns(fields))


def check_choices(fields: Fields, question: str, answers: Sequence[str], more: Sequence[str] = ()) -> None:
    """Raise `ValueError` if a row has choices, and is no fair question without them.

    It is fair if the question shows them, or does not speak of them and has one's own words as its answer.
    `more` names further fields that hold choices.
    """
    names = _filled(fields, [*_OTHER_LISTS, *choice_columns(fields), *more])
    wrong = _filled(fields, list(filter(_WRONG_CHOICE.fullmatch, fields)))
    for name in filter(_PERHAPS_A_LIST.search, fields):
        if name not in names and points_into(deserialize(fields[name]), answers):
            names.append(name)
    choices = _choices(fields, names)
    if all(choice in question.casefold() for choice in choices + _choices(fields, wrong)):
        return
    if _SPEAKS_OF_CHOICES.search(question):
        refuse(names + wrong)
    if choices and not any(answer.casefold() in choices for answer in answers):
        refuse(names)


def points_into(cell: object, answers: Sequence[str]) -> bool:
    """Whether `cell` is a list, and an answer that is not in it could be the letter or number of an item."""
    if not isinstance(cell, list):
        return False
    return any(points_at_one(answer, len(cell)) for answer in answers if answer not in cell)


def points_at_one(answer: str, count: int) -> bool:
    """Whether `answer` could be the letter or number of one of `count` choices."""
    pointer = _POINTER.fullmatch(answer)
    return count > 1 and pointer is not None and int(pointer[1] or 0) <= count


def refuse(names: Sequence[str]) -> NoReturn:
    """Raise the error of a multiple-choice row, whose choices are in the fields `names`."""
    listed = ", ".join(f"`{name}`" for name in names)
    raise ValueError(
        f"it is multiple choice, and the agent would not see {listed}. Put the choices in the question and "
        "drop their fields. If they are all right answers, list them under `aliases`"
    )


def _filled(fields: Fields, names: Sequence[str]) -> list[str]:
    return [name for name in names if not is_blank(fields.get(name))]


def _choices(fields: Fields, names: Sequence[str]) -> list[str]:
    choices = []
    for name in names:
        value = deserialize(fields[name])
        if not isinstance(value, list | tuple):
            value = [value]
        choices += [str(choice).strip().casefold() for choice in value]
    # A column with an empty cell turns its whole numbers into floats.
    return choices + [choice.removesuffix(".0") for choice in choices]
