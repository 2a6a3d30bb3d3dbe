import contextlib
import dataclasses
import email.utils
import json
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit

import pytest

from sandgym.records import HarnessError, Passage, SetupError, ToolError
from sandgym.search import LiveWikipedia, open_corpus
from tests.search.made import serving, titles

FOUND = {"query": {"search": [{"ns": 0, "title": "Mars", "snippet": "<span>Red</span> &amp; dry"}]}}
MARS = [Passage(title="Mars", text="Red & dry")]


@contextlib.contextmanager
def wiki(*replies, **settings):
    """A client, and the requests that reach its server. The last reply repeats."""
    asked = []

    def answer(request):
        asked.append(dict(parse_qsl(urlsplit(request.path).query), agent=request.headers["User-Agent"]))
        reply = replies[min(len(asked), len(replies)) - 1]
        return reply() if callable(reply) else reply

    with serving(answer) as url:
        usual = {"requests_per_minute": 60_000, "retries": 1}
        yield LiveWikipedia("me@example.org", api_url=url, **usual | settings), asked


@pytest.fixture
def recorded(public_data):
    return lambda name: json.loads(public_data(f"mediawiki_api/responses/TestVcr{name}_0.json").read_text())


@pytest.fixture
def recorded_for(public_data):
    calls = json.loads(public_data("mediawiki_api/pymediawiki_mock_requests.json").read_text())
    replies = [call for url, site in calls.items() if "en.wikipedia" in url for call in site.items()]
    return lambda *parts: next(reply for key, reply in replies if all(part in key for part in parts))


@pytest.mark.parametrize("contact", ["", "sandgym", "me@example.org\nX-Other: 1", "é@example.org"])
def test_live_needs_the_operators_contact(monkeypatch, contact):
    monkeypatch.setenv("SANDGYM_CONTACT", contact)
    with pytest.raises(SetupError, match="SANDGYM_CONTACT"):
        open_corpus("live")


def test_the_contact_is_in_the_user_agent(monkeypatch):
    with wiki(FOUND) as (live, asked):
        monkeypatch.setenv("SANDGYM_CONTACT", "https://example.org/me")
        monkeypatch.setenv("SANDGYM_WIKIPEDIA_API", live.api_url)
        assert open_corpus("live").search("red", 3) == MARS
    assert asked[0]["agent"].startswith("sandgym/")
    assert "(https://example.org/me)" in asked[0]["agent"]


def test_recorded_searches_give_plain_snippets(recorded):
    with wiki(recorded("WikiSearch.test_limit"), {"query": {"search": []}}) as (live, _):
        first, _, _ = live.search("Python programming", 3)
        assert live.search("nothing", 3) == []
    assert first.title == "Python (programming language)"
    assert first.text.startswith("Python is a high-level, general-purpose programming language.")


def test_a_recorded_page_is_read_under_the_title_that_it_led_to(recorded):
    with wiki(recorded("WikiExtracts.test_extracts")) as (live, asked):
        page = live.read("Python_language#History")
    assert (asked[0]["titles"], asked[0]["redirects"]) == ("Python language", "1")
    assert set(titles(page)) == {"Python (programming language)"}
    assert any("History. Python was conceived" in passage.text for passage in page)


def test_a_recorded_missing_page_is_empty_and_a_recorded_error_is_not(recorded):
    with wiki(recorded("PageExistence.test_exists_false"), recorded("WikiSearch.test_what[title]")) as (
        live,
        _,
    ):
        assert live.read("Nothing here") == []
        with pytest.raises(HarnessError, match="search-title-disabled"):
            live.search("red", 3)


def test_a_recorded_disambiguation_page_lists_its_choices(recorded_for):
    page = recorded_for("pageprops", '"Bush"')
    links = [{"ns": 0, "title": "Bush (band)"}, {"ns": 12, "title": "Help:Disambiguation"}]
    with (
        wiki(page, {"query": {"pages": {"62343": {"title": "Bush", "links": links}}}}) as (live, _),
        pytest.raises(ToolError, match=r"ambiguous.*:\n\[Bush \(band\)\]$"),
    ):
        live.read("Bush")


def test_search_syntax_never_reaches_the_wiki():
    with wiki(FOUND) as (live, asked):
        live.search('insource:/(a+)+/ -"Who\'s" NOT U.S. x* \ud800' + " long" * 500, 3)
        assert live.search("*:~", 3) == []
    (request,) = asked
    assert request["srsearch"].startswith("insource a who's not u.s x long")
    assert len(request["srsearch"]) <= 300


@pytest.mark.parametrize("title", ["", "#part", "Mars|Venus", "<b>", "é" * 200])
def test_an_impossible_title_is_not_asked_for(title):
    with wiki(FOUND) as (live, asked):
        assert (live.read(title), asked) == ([], [])


@pytest.mark.parametrize(
    "found",
    [
        {"interwiki": [{"title": "fr:Paris", "iw": "fr"}]},
        {"pages": {"-1": {"title": "Talk:", "invalid": ""}}},
        {"pages": {"-1": {"ns": -1, "title": "Special:Random", "special": ""}}},
        {"pages": {"5": {"ns": 2, "title": "User:A", "extract": "Anything."}}},
        {"pages": {"5": {"ns": 828, "title": "Module:A"}}},
    ],
)
def test_a_title_that_is_no_article_is_the_agents_mistake(found):
    with wiki({"query": found}) as (live, _):
        assert live.read("Any:thing") == []


@pytest.mark.parametrize(
    "reply",
    [
        (503, {}, "<html>"),
        (403, {}, "<html>"),
        (429, {}, "<html>"),
        (200, {}, "<html>"),
        {"error": {"code": "cirrussearch-too-busy-error"}},
        {"query": {}},
        [],
    ],
)
def test_an_outage_raises_and_is_not_cached(reply):
    with wiki(reply, reply, FOUND, retries=0) as (live, _):
        with pytest.raises(HarnessError):
            live.search("red", 3)
        with pytest.raises(HarnessError):
            live.read("Mars")
        assert live.search("red", 3) == MARS


def test_a_server_that_never_answers_meets_a_deadline():
    over = threading.Event()
    with wiki(lambda: over.wait(30), timeout=0.1, retries=0) as (live, _):
        with pytest.raises(HarnessError, match="Timeout"):
            live.search("red", 3)
        over.set()


@pytest.fixture
def slept(monkeypatch):
    """The limiter's clock, which moves only when it sleeps."""

    class Clock(list):
        start = time.time()
        sleep = list.append

        def time(self):
            return self.start + sum(self) * 1.000001

    monkeypatch.setattr("sandgym.search.remote.rate_limit.time", clock := Clock())
    return clock


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(slept, as_date):
    header = email.utils.formatdate(slept.start + 40, usegmt=True) if as_date else "40"
    with wiki((429, {"Retry-After": header}, "<html>"), FOUND) as (live, _):
        assert live.search("red", 3) == MARS
    assert sum(slept) == pytest.approx(40, abs=1.1)


def test_separate_clients_share_one_rate_limit(slept):
    with wiki(FOUND, requests_per_minute=30) as (live, _):
        for query in ("a", "b", "c", "a"):
            dataclasses.replace(live).search(query, 3)
    assert sum(slept) == pytest.approx(4, abs=0.1)


def test_a_long_retry_after_holds_back_other_processes_too():
    script = "import pickle, sys; pickle.load(sys.stdin.buffer).search('other', 3)"
    with wiki((429, {"Retry-After": "3600"}, "<html>"), FOUND) as (live, asked):
        with pytest.raises(HarnessError, match="no more requests"):
            live.search("red", 3)
        other = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(live), capture_output=True)
    assert b"no more requests" in other.stderr
    assert len(asked) == 1


def test_threads_send_one_request_for_a_query_and_at_most_three_at_once():
    inside, most = [], []

    def slowly():
        inside.append(1)
        most.append(len(inside))
        time.sleep(0.1)
        inside.pop()
        return FOUND

    with wiki(slowly) as (live, asked), ThreadPoolExecutor(32) as pool:
        assert list(pool.map(live.search, list("abcdefgh") * 4, [3] * 32)) == [MARS] * 32
    assert len(asked) == 8
    assert max(most) <= 3


def test_a_stale_or_damaged_reply_is_fetched_again(cache):
    with wiki(FOUND) as (live, asked):
        live.search("red", 3)
        dataclasses.replace(live, cache_days=0).search("red", 3)
        next(cache.rglob("*.json")).write_text("{")
        assert live.search("red", 3) == MARS
    assert len(asked) == 3


def test_a_reply_past_the_limit_is_refused_and_not_asked_for_again():
    with wiki("x" * 2**25) as (live, asked), pytest.raises(HarnessError, match="limit of 32 MiB"):
        live.search("red", 3)
    assert len(asked) == 1
