import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgym.records import HarnessError, Passage, SetupError
from sandgym.search import RetrievalServer, open_corpus
from tests.search.made import serving

DOCUMENTS = [
    {"id": "10", "contents": '"Mars"\nTwo moons.'},
    {"id": "3", "contents": '"Marsh"\nA wetland.'},
    {"id": "9", "contents": '"Mars"\nA planet.'},
]


def retrieve(request):
    asked = json.loads(request.body)
    hits = [{"document": document, "score": 1.0} for document in DOCUMENTS[: asked["topk"]]]
    return {"result": [hits for _ in asked["queries"]]}


def test_a_url_is_a_search_r1_server():
    with serving(retrieve) as url:
        server = pickle.loads(pickle.dumps(open_corpus(f"{url}/retrieve")))
        assert server.search("red", 1) == [Passage(title="Mars", text="Two moons.")]
        assert [passage.text for passage in server.read("mars")] == ["A planet.", "Two moons."]
        assert server.read("Venus") == []


def test_a_redirect_is_followed_with_the_password_from_the_url():
    def answer(request):
        if request.path == "/retrieve/":
            return 307, {"Location": "/retrieve"}, ""
        assert request.headers["Authorization"] == "Basic bWU6cHc="
        return retrieve(request)

    with serving(answer) as url:
        server = RetrievalServer(url.replace("//", "//me:pw@") + "/retrieve/", retries=0)
        assert server.search("red", 1) == [Passage(title="Mars", text="Two moons.")]


def test_64_searches_are_in_flight_together():
    everyone = threading.Barrier(64)

    def answer(request):
        everyone.wait(25)
        return retrieve(request)

    with serving(answer) as url, ThreadPoolExecutor(64) as pool:
        found = pool.map(RetrievalServer(url, retries=0).search, ["red"] * 64, [3] * 64)
        assert [len(passages) for passages in found] == [3] * 64


def test_a_passing_failure_is_tried_again():
    replies = [(503, {}, "busy"), {"result": [DOCUMENTS]}]
    with serving(lambda _: replies.pop(0)) as url:
        assert len(RetrievalServer(url).search("red", 5)) == 3


@pytest.mark.parametrize(
    "reply",
    [(500, {}, ""), (404, {}, ""), (200, {}, "<html>"), {"result": []}, {"result": [[{"id": 1}]]}, []],
)
def test_an_outage_is_never_no_results(reply):
    with serving(lambda _: reply) as url:
        with pytest.raises(HarnessError) as raised:
            RetrievalServer(f"{url}/?key=secret", retries=0).search("red", 5)
        assert "secret" not in str(raised.value)
        with pytest.raises(SetupError, match="Search-R1"):
            open_corpus(url)


def test_a_server_that_never_answers_meets_a_deadline():
    over = threading.Event()
    with serving(lambda _: over.wait(30)) as url:
        with pytest.raises(HarnessError, match="Timeout"):
            RetrievalServer(url, timeout=0.1, retries=0).search("red", 5)
        over.set()


def test_a_reply_past_the_limit_is_refused():
    with serving(lambda _: "x" * 2**25) as url, pytest.raises(HarnessError, match="limit of 32 MiB"):
        RetrievalServer(url).search("red", 5)


@pytest.mark.parametrize(
    ("document", "title"),
    [
        ('"Mars"\nIt is red (mostly).', "Mars"),
        ('""Red Planet""\nIt is red (mostly).', "Red Planet"),
        ('""Mars (planet"\n") It is red (mostly).', "Mars (planet)"),
        ('"Mars (planet"\n) It is red (mostly).', "Mars (planet)"),
        ('""(500"\nDays of Mars (film)") It is red (mostly).', "(500) Days of Mars (film)"),
    ],
)
def test_the_server_with_a_reranker_gives_whole_titles_and_as_many_passages_as_asked(document, title):
    def rerank(request):
        asked = json.loads(request.body)
        count = min(asked.get("topk_retrieval", 10), asked.get("topk_rerank", 3))
        return {"result": [[{"document": document, "score": 1.0}] * count]}

    with serving(rerank) as url:
        server = RetrievalServer(url)
        assert server.search("red", 5) == [Passage(title=title, text="It is red (mostly).")] * 5
        assert len(server.read(title)) == 100


def test_bm25_hits_keep_a_titles_quotes_and_their_lack_of_ids_is_told(caplog):
    document = {
        "title": 'Weird Al"" Yankovic',
        "text": "Sings.",
        "contents": '"""Weird Al"" Yankovic"\nSings.',
    }
    with serving(lambda _: {"result": [[{"document": document, "score": 1.0}]]}) as url:
        assert open_corpus(url).read('"Weird Al" Yankovic') == [
            Passage(title='"Weird Al" Yankovic', text="Sings.")
        ]
    assert "by rank" in caplog.text
