"""Each kind of corpus, through a whole environment."""

import gymnasium as gym
import pytest

import sandgym
from sandgym.records import SearchTask
from sandgym.search import LiveWikipedia, RetrievalServer
from tests.search.made import PAGES, json_lines, serving

TASK = SearchTask(id="moon", question="Name a moon of Mars.", answers=["Phobos"])


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def test_a_guess_earns_nothing_until_the_corpus_says_it(tmp_path):
    (tmp_path / "c.jsonl").write_text(json_lines([*PAGES, ("Phobos", "Phobos"), ("Phobos (god)", "Fear.")]))
    with gym.make("sandgym/WikiSearch-v0", tasks=[TASK], corpus=tmp_path / "c.jsonl") as env:
        env.reset()
        observation, reward, *_ = env.step(call("read_page", title="Phobos"))
        assert ("[Phobos (god)]" in observation, reward) == (True, 0)
        assert env.step(call("search", query="reeds", Phobos=1))[1] == 0
        assert env.step(call("search", query="two moons"))[1] == 0.5


@pytest.mark.parametrize(
    "connect",
    [
        lambda url: LiveWikipedia("me@example.org", api_url=url, retries=0),
        lambda url: RetrievalServer(url, retries=0),
    ],
    ids=["live", "server"],
)
def test_an_outage_leaves_the_episode_unscored(connect):
    with (
        serving(lambda _: (503, {}, "<html>")) as url,
        gym.make("sandgym/WikiSearch-v0", tasks=[TASK], corpus=connect(url)) as env,
    ):
        env.reset()
        _, reward, _, truncated, info = env.step(call("search", query="moons"))
    assert (reward, truncated) == (0, True)
    assert "HTTP 503" in info["unscored"]


def test_where_a_question_may_have_no_answer_every_prompt_says_what_to_do():
    page = sandgym.Passage(title="Velden", text="Velden is a town on the Orla.")
    known = sandgym.SearchTask(id="known", question="Which river?", answers=["Orla"], passages=[page])
    unknown = sandgym.SearchTask(id="unknown", question="Which lake?", answers=[])
    assert "empty" not in sandgym.WikiSearch([known]).reset()[0]
    env = sandgym.WikiSearch([known, unknown])
    for task_id in ("known", "unknown"):
        assert "submit an empty one" in env.reset(options={"task_id": task_id})[0]
    assert env.step({"name": "submit", "arguments": {"answer": ""}})[4]["success"]
