import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sandgym.records import Passage, SetupError
from sandgym.search import Index, build_index, open_corpus
from sandgym.tasks import load_tasks
from tests.search.made import PAGES, index_of, json_lines, titles

FIXTURE = Path(__file__).parents[1] / "fixtures" / "index_v1"


@pytest.fixture
def built(tmp_path):
    (tmp_path / "corpus.jsonl").write_text(json_lines(PAGES))
    build_index(tmp_path / "corpus.jsonl", tmp_path / "index")
    return tmp_path / "index"


@pytest.mark.parametrize(
    "query",
    [
        "Who's Phobos?",
        "Wars: phobos",
        "phobos AND",
        '"phobos',
        "-phobos",
        "title:(phobos* [a TO",
        "\ud800\0 PHOBOS \u202e",
        "phobos " + " ".join(f"w{number}" for number in range(100_000)),
    ],
    ids=range(8),
)
def test_no_character_of_a_query_is_syntax(query):
    assert index_of(PAGES).search(query, 1) == [Passage(title="Mars", text=PAGES[1][1])]


@pytest.mark.parametrize("query", ["", " ", "*", "?!", "zzzz", "x" * 100_000], ids=range(6))
def test_a_query_that_matches_nothing_gives_nothing(query):
    assert index_of([*PAGES, ("", "Untitled text.")]).search(query, 5) == []


def test_any_count_of_results_can_be_asked_for():
    assert [len(index_of(PAGES).search("mars", k)) for k in (-1, 0, 1, 10**30)] == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("cafe muller", "Café Müller"),
        ("Mu\u0308ller", "Café Müller"),
        ("dancing", "Café Müller"),
        ("the who", "The Who"),
        ("who", "The Who"),
        ("!!!", "!!!"),
        ("日本の首都はどこ", "東京"),
    ],
)
def test_a_page_is_found_however_its_words_are_written(query, title):
    more = [("The Who", "A rock band."), ("!!!", "A punk band."), ("東京", "東京都は日本の首都である。")]
    assert titles(index_of(PAGES + more).search(query, 1)) == [title]


def test_a_title_as_the_query_gives_the_start_of_its_page_first():
    crowd = [(f"Mars {number}", "Mars Mars Mars.") for number in range(100)]
    assert index_of(crowd + PAGES).search("mars", 3)[0].text == PAGES[0][1]


def test_equal_scores_come_in_one_order_whatever_the_corpus_order():
    pages = [(title, "A quiet harbour.") for title in ("Cove", "Bay", "Dock")]
    assert titles(index_of(pages).search("harbour", 3)) == ["Bay", "Cove", "Dock"]


def test_a_title_that_the_query_spells_out_lifts_its_passage_over_better_matches_but_not_far_better():
    best = ("Log", "Harbour harbour harbour tides tides tides lantern lantern.")
    better = [(f"Note {number}", "Harbour tides.") for number in range(6)]
    named = ("Harbour", "Tides " + "and other things " * 7)
    others = [(f"Field {number}", "Barley grows here in summer.") for number in range(100)]
    index = index_of([best, *better, named, *others])
    assert titles(index.search("lantern tides harbour", 3)) == ["Log", "Harbour", "Note 0"]
    for k in range(1, 9):
        assert index.search("lantern tides harbour", k) == index.search("lantern tides harbour", 10)[:k]


def test_a_passage_that_stands_twice_in_the_corpus_takes_one_place(tmp_path):
    (tmp_path / "corpus.jsonl").write_text(json_lines(PAGES * 2))
    build_index(tmp_path / "corpus.jsonl", tmp_path / "index")
    assert titles(Index(tmp_path / "index").search("phobos wetland", 2)) == ["Mars", "Marsh"]


def test_every_search_hit_opens_as_itself():
    names = ["Mars", "Marsh", "MARS", "Mars (god)", "mars_bar", "Tom &amp; Jerry", "C++", "C#", "C"]
    index = index_of([(name, "A shared word.") for name in names])
    hits = index.search("shared", 10)
    assert sorted(titles(hits)) == sorted(names)
    assert [index.read(hit.title) for hit in hits] == [[hit] for hit in hits]


def test_reading_forgives_case_underscores_and_entities_unless_the_title_is_ambiguous():
    index = index_of([*PAGES, ("Tom &amp; Jerry", "A cartoon."), ("AIDS", "A disease."), ("Aids", "Helps.")])
    assert [passage.text for passage in index.read("mARS")] == [PAGES[0][1], PAGES[1][1]]
    assert titles(index.read("tom_&_jerry")) == ["Tom &amp; Jerry"]
    assert titles(index.read("aids")) == ["Aids"]
    assert index.read("aIDs") == []
    assert set(index.similar_titles("aIDs", 2)) == {"AIDS", "Aids"}


def test_near_titles_mend_a_typo_and_list_the_choices():
    index = index_of([*PAGES, ("Mercury (planet)", "Small."), ("Mercury (element)", "Liquid.")])
    assert index.similar_titles("Caffe Muler", 1) == ["Café Müller"]
    assert index.similar_titles("mercury", 5) == ["Mercury (element)", "Mercury (planet)"]
    assert index.similar_titles("", 5) == []


def test_many_threads_get_the_same_results(built):
    index = Index(built)
    queries = ["phobos", "wetland reeds", "Café Müller", "planet"] * 200
    with ThreadPoolExecutor(64) as pool:
        assert list(pool.map(index.search, queries, [3] * 800)) == [index.search(q, 3) for q in queries]


def test_a_pickle_holds_only_the_path(built):
    sent = pickle.dumps(Index(built))
    assert b"Phobos" not in sent
    assert titles(pickle.loads(sent).search("phobos", 1)) == ["Mars"]


def test_a_user_who_cannot_write_to_an_index_can_search_it(built):
    script = (
        "import os, sys\nfrom sandgym.search import Index\n"
        "if os.getuid() == 0: os.setuid(65534)\n"
        "assert not os.access(sys.argv[1], os.W_OK)\n"
        "print(Index(sys.argv[1]).search('phobos', 1)[0].title)"
    )
    with tempfile.TemporaryDirectory() as shared:  # pytest's own folders admit no other user.
        os.chmod(shared, 0o755)
        folder = Path(shutil.copytree(built, Path(shared, "index")))
        for path in (*folder.iterdir(), folder):
            path.chmod(path.stat().st_mode & ~0o222)
        done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True)
    assert done.stdout == "Mars\n", done.stderr


def test_a_newer_format_is_refused(built):
    (built / "sandgym-index.json").write_text(json.dumps({"version": 99}))
    with pytest.raises(SetupError, match=r"version 99.*Upgrade"):
        open_corpus(built)


@pytest.mark.parametrize("pattern", ["*.store", "*.idx", "meta.json", "sandgym-index.json"])
def test_a_damaged_index_is_a_set_up_fault(built, pattern):
    file = next(built.glob(pattern))
    file.write_bytes(file.read_bytes()[:20])
    with pytest.raises(SetupError, match="sandgym index"):
        open_corpus(built)


@pytest.mark.parametrize(("size", "cause"), [(100_000, "recursion"), (1_000_001, "limit of 1,000,000")])
def test_an_endless_manifest_is_refused(built, size, cause):
    (built / "sandgym-index.json").write_text("[" * size)
    with pytest.raises(SetupError, match=f"not a readable index.*{cause}"):
        open_corpus(built)


def test_an_index_of_format_1_still_opens_and_is_left_untouched():
    """The fixture is never built again: it stands for the indexes that users already have."""
    before = sorted(os.listdir(FIXTURE))
    index = open_corpus(FIXTURE)
    assert index.search("Which moons orbited?", 1) == [
        Passage(title="Mars", text="Mars is the fourth planet. Two moons orbit it.")
    ]
    assert titles(index.read("red_planet")) == ["Mars"]
    assert titles(index.search("cafe", 1) + index.search("首都", 1)) == ["Café Müller", "東京"]
    assert index.similar_titles("Marhs", 2) == ["Mars", "Marsh"]
    assert sorted(os.listdir(FIXTURE)) == before


@pytest.mark.parametrize(
    ("name", "floor"), [("hotpotqa/dev_subsampled.jsonl", 0.85), ("hotpotqa/hotpotqa_train.json", 0.8)]
)
def test_the_question_finds_its_supporting_pages(public_data, name, floor):
    tasks = load_tasks(public_data(f"qa/{name}"))
    index = open_corpus(None, tasks)
    found = [(set(task.evidence), set(titles(index.search(task.question, 5)))) for task in tasks]
    assert sum(len(wanted & got) / len(wanted) for wanted, got in found) / len(tasks) >= floor


def test_opening_an_index_many_times_at_once_never_fails_or_litters(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda _: Index(FIXTURE).read("Marsh")[0].title, range(300))) == {"Marsh"}
    assert os.listdir(tmp_path) == []
