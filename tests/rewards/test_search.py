import pickle

import pytest

from sandgym.records import Episode, Passage, SearchTask, Task
from sandgym.rewards import search
from sandgym.rewards.search import SEARCH_REWARDS, evidence
from tests.rewards.played import TASK, answered, in_terminal, searched, turn_values

TWO_HOPS = TASK.model_copy(update={"evidence": ["France", "Paris", "Paris"]})
FRANCE, PARIS, OTHER = ("France", "A country."), ("Paris", "A city."), ("Rome", "Far from Paris.")


@pytest.mark.parametrize("space", [lambda turn: turn, in_terminal])
def test_each_supporting_page_is_paid_once_on_the_turn_that_showed_it(space):
    turns = [searched(OTHER), searched(FRANCE, FRANCE), searched(), searched(FRANCE, PARIS), searched(PARIS)]
    assert turn_values(evidence, list(map(space, turns)), TWO_HOPS) == [0, 0.5, 0, 0.5, 0]


def test_a_title_with_no_text_is_not_evidence():
    assert turn_values(evidence, [searched(("France", " ")), searched(FRANCE)], TWO_HOPS) == [0, 0.5]


def test_spellings_of_one_title_are_one_page():
    task = TASK.model_copy(update={"evidence": ["AT&amp;T_Park", "AT&T park"]})
    assert turn_values(evidence, [searched(("AT&T Park", "A ballpark."))], task) == [1]


def test_a_distractor_whose_title_differs_only_in_case_is_another_page():
    pages = [("Red meat", "A food."), ("Red Meat", "A comic strip.")]
    passages = [Passage(title=title, text=text) for title, text in pages]
    task = TASK.model_copy(update={"evidence": ["Red Meat"], "passages": passages})
    assert turn_values(evidence, [searched(page) for page in pages], task) == [0, 1]


def test_without_named_pages_the_answer_is_paid_once_whichever_alias_or_page_holds_it():
    task = TASK.model_copy(update={"answers": ["Paris", "Lutetia"]})
    turns = [searched(PARIS), searched(OTHER), searched(("Gaul", "Lutetia grew."))]
    assert turn_values(evidence, turns, task) == [0, 1, 0]


@pytest.mark.parametrize(
    ("question", "answer", "text", "paid"),
    [
        ("Where?", "us", "because", 0),
        ("Where?", "US", "in the U.S. today", 1),
        ("Where?", "Paris", "a Paris-born painter", 1),
        ("Where?", "Paris", "Paris's mayor", 1),
        ("Where?", "Paris", "a Parisian", 0),
        ("Where?", "New York", "new towns near York", 0),
        ("Where?", "Sao Paulo", "in SÃO PAULO", 1),
        ("Who?", "Joan of the Arc", "Joan of Arc", 1),
        ("Where?", "北京", "首都是北京市", 1),
        ("How many?", "3", "3.5 or 30 or 3,000", 0),
        ("When?", "1990", "the 1990–91 season", 1),
        ("Which word?", "The", "The cat", 0),
        ("Is it?", "no", "There is no doubt", 0),
        ("Is it?", "Yes.", "yes", 0),
        ("Is Paris or Rome's wall older?", "Rome", "Rome is old", 0),
    ],
)
def test_the_answer_counts_only_as_whole_words_that_the_question_does_not_give(question, answer, text, paid):
    task = SearchTask(id="t", question=question, answers=[answer])
    assert turn_values(evidence, [searched(("Page", text))], task) == [paid]


def test_a_yes_or_no_question_still_pays_for_its_named_pages():
    assert turn_values(evidence, [searched(FRANCE)], TWO_HOPS.model_copy(update={"answers": ["no"]})) == [0.5]


def test_an_answer_in_the_output_that_no_retrieval_returned_earns_nothing():
    assert turn_values(evidence, [searched(query="Paris", observation="[Paris] Paris")]) == [0]


def test_evidence_does_not_apply_to_other_tasks():
    assert turn_values(evidence, [searched(PARIS)], Task(id="t")) == [None]


def test_the_work_for_a_turn_does_not_grow_with_the_episode(monkeypatch):
    looks, shows = [], search._shows
    monkeypatch.setattr(search, "_shows", lambda *arguments: looks.append(1) or shows(*arguments))
    turns = [searched(OTHER)] * 1000 + [searched(FRANCE), searched(PARIS), searched(), searched(OTHER)] * 250
    assert sum(turn_values(evidence, turns, TWO_HOPS)) == 1
    assert len(looks) <= 4 * len(turns)


def test_the_defaults_pickle_and_follow_the_grader():
    answer, found, *_ = pickle.loads(pickle.dumps(SEARCH_REWARDS))
    assert [(each.name, each.weight) for each in (answer, found)] == [("answer", 1), ("evidence", 0.5)]
    assert answer(answered("the City of Light", success=True)) == 1
    assert answer(Episode(task=TASK, success=False)) == 0
    assert turn_values(found, [searched(OTHER)]) == [1]
