import pickle

import pytest

from sandgym.records import HarnessError, Passage
from sandgym.records.text import MAX_OUTPUT
from sandgym.tools.wikipedia import wikipedia_tools
from tests.search.made import PAGES, index_of


class Fixed:
    """A user's own retriever, with only what the protocol asks."""

    def __init__(self, *passages):
        self.passages = list(passages)

    def search(self, query, k):
        return self.passages

    def read(self, title):
        return [passage for passage in self.passages if passage.title == title]


def call(name, retriever=None, **arguments):
    tools = {tool.name: tool for tool in wikipedia_tools(retriever or index_of(PAGES))}
    return tools[name].invoke(arguments)


def test_search_shows_a_passage_a_line_and_lists_it_as_evidence():
    result = call("search", query="Mars", k=2)
    assert result.output.splitlines() == [f"[Mars] {text}" for _, text in PAGES[:2]]
    assert [(passage.title, passage.text) for passage in result.evidence] == PAGES[:2]


def test_ten_long_passages_fit_an_observation_uncut():
    index = index_of([(f"Page {number}", "tide " * 3000) for number in range(10)])
    result = call("search", index, query="tide", k=10)
    assert len(result.evidence) == 10
    assert len(result.output) <= MAX_OUTPUT


def test_the_parts_of_a_long_page_hold_each_passage_once():
    texts = [f"Paragraph {number}. " + "word " * 200 + "End." for number in range(12)]
    index = index_of([("Long", text) for text in texts])
    parts = [call("read_page", index, title="long", part=number) for number in (1, 2, 3, 4)]
    assert [part.output.split("\n")[0] for part in parts[:3]] == [f"[Long] part {n} of 3" for n in (1, 2, 3)]
    assert [line for part in parts[:3] for line in part.output.split("\n")[1:]] == texts
    assert [passage.text for part in parts for passage in part.evidence] == texts
    assert (parts[3].is_error, parts[3].output) == (True, "That page ends with part 3.")


def test_a_title_can_be_copied_with_its_brackets():
    assert call("read_page", title="[Marsh]").output == f"[Marsh]\n{PAGES[2][1]}"


@pytest.mark.parametrize("retriever", [None, Fixed(Passage(title="Café Müller", text="A dance."))])
def test_a_missing_page_suggests_titles_and_gives_no_evidence(retriever):
    result = call("read_page", retriever, title="Cafe Muler")
    assert result.output == "No page has that title. Near titles:\n[Café Müller]"
    assert (result.is_error, result.evidence) == (True, [])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("search", {"query": "Zanzibar"}),
        ("search", {"query": "Zanzibar reeds"}),
        ("search", {"query": "Zanzibar " * 5000}),
        ("search", {"query": "reeds", "k": "Zanzibar"}),
        ("read_page", {"title": "Zanzibar"}),
        ("read_page", {"title": "Mars Zanzibar"}),
        ("read_page", {"title": "Mars", "part": "Zanzibar"}),
    ],
)
def test_a_guess_never_comes_back(name, arguments):
    assert "zanzibar" not in call(name, **arguments).model_dump_json().lower()


@pytest.mark.parametrize("arguments", [{"query": " \n"}, {"query": "a", "k": 0}, {"query": "a", "k": 11}, {}])
def test_a_bad_search_is_the_agents_mistake(arguments):
    result = call("search", **arguments)
    assert (result.is_error, result.evidence) == (True, [])


def test_any_retrievers_passages_become_single_lines_and_a_bare_title_is_no_evidence():
    texts = ["Two\nlines \ud800", "Two\nlines \ud800", "Mars", "", "Second.", "Past k."]
    passages = (Passage.model_construct(title="Mars", text=text) for text in texts)
    result = call("search", Fixed(*passages), query="any", k=2)
    assert result.output == "[Mars] Two lines \ufffd\n[Mars] Second."
    assert [passage.text for passage in result.evidence] == ["Two lines \ufffd", "Second."]


def test_a_retriever_that_returns_something_else_is_not_the_agents_fault():
    with pytest.raises(HarnessError, match="Passage objects, not dict"):
        call("search", Fixed({"title": "Mars"}), query="any")


def test_the_tools_pickle():
    search, read_page = pickle.loads(pickle.dumps(wikipedia_tools(index_of(PAGES))))
    assert search.invoke({"query": "reeds"}).evidence == read_page.invoke({"title": "Marsh"}).evidence != []
