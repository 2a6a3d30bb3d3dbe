import hashlib
import re
from collections import Counter

import pytest

from sandgym.records import SetupError
from sandgym.tasks.encyclopedia.questions import starter_search_tasks
from sandgym.tasks.encyclopedia.vocabulary import KINDS, Link

FACTS = [fact for kind in KINDS.values() for fact in kind.facts]


@pytest.fixture(scope="module")
def tasks():
    return starter_search_tasks(900, seed=3)


def pages_of(tasks):
    return {passage.title: passage.text for task in tasks for passage in task.passages}


def fill(template, text):
    match = re.fullmatch(re.escape(template).replace(r"\{\}", "(.+)"), text)
    return match and match[1]


def readings(phrase, pages, wordings):
    """Every value that `phrase` can mean, worked out from the pages' text alone."""
    for fact in FACTS:
        for subject in filter(None, (fill(wording, phrase) for wording in wordings(fact))):
            named = re.sub("^the (ship )?", "", subject)
            inner = readings(subject, pages, lambda link: link.called if isinstance(link, Link) else ())
            for title in [named] if named in pages else inner:
                for sentence in re.split(r"(?<=\.) ", pages[title]):
                    for value in filter(None, (fill(says, sentence) for says in fact.says)):
                        yield re.sub("^the (ship )?", "", value)


def test_reading_the_supporting_pages_gives_the_answer_and_no_other(tasks):
    for task in tasks:
        pages = {passage.title: passage.text for passage in task.passages if passage.title in task.evidence}
        assert set(readings(task.question, pages, lambda fact: fact.asks)) == {task.answers[0]}


def test_no_hop_can_be_skipped(tasks):
    pages = pages_of(tasks)
    assert Counter(len(set(task.evidence)) for task in tasks) == {1: 300, 2: 300, 3: 300}
    for task in tasks:
        first, *later = task.evidence
        assert first in task.question
        assert not any(name in task.question for name in [*later, *task.answers])
        assert not any(re.search(rf"\b{task.answers[0]}\b", pages[title]) for title in task.evidence[:-1])
        assert len(later) < 2 or later[1] not in pages[first]


def test_questions_vary_and_no_guess_pays(tasks):
    assert len({task.question for task in tasks}) == 900
    assert len({re.sub(r"(?<= )[A-Z]\w+", "", task.question) for task in tasks}) > 400
    assert max(Counter(task.answers[0] for task in tasks).values()) < 9
    assert max(Counter(title for task in tasks for title in task.evidence).values()) < 9


def test_a_title_names_one_page_and_tasks_are_labelled_invented(tasks):
    assert len({passage for task in tasks for passage in task.passages}) == len(pages_of(tasks))
    assert {(task.metadata["source"], len(task.passages)) for task in tasks} == {
        ("invented encyclopedia", 10)
    }


def test_two_seeds_share_no_id_and_no_page():
    one, other = starter_search_tasks(seed=0), starter_search_tasks(seed=1)
    assert not {task.id for task in one} & {task.id for task in other}
    assert not pages_of(one).keys() & pages_of(other).keys()


def test_the_default_tasks_never_change_since_saved_runs_are_paired_by_id():
    text = "".join(
        f"{t.id}{t.question}{t.answers}{[p.text for p in t.passages]}" for t in starter_search_tasks()
    )
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "743ee7db76be6969"


@pytest.mark.parametrize("size", [0, -1, 100_001, "5"])
def test_a_size_out_of_range_is_refused(size):
    with pytest.raises(SetupError, match="from 1 to 100,000"):
        starter_search_tasks(size)
