"""OpenEnv's protocol on the wire. tests/trainers/installed drives it with OpenEnv's own client."""

import contextlib
import json

import pytest
import requests
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import sandgym
from tests.envs.shop import SUBMIT, call
from tests.serving.servers import SHOP, comparable, played_directly, serving, until


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with serving(SHOP, "openenv", tmp_path_factory.mktemp("shop"), "--seed", "40") as served:
        yield served


@contextlib.contextmanager
def client(served, **options):
    with connect(f"{served.url.replace('http', 'ws')}/ws", max_size=None, **options) as socket:

        def ask(kind, /, **data):
            socket.send(json.dumps({"type": kind, "data": data}))
            return json.loads(socket.recv())["data"]

        ask.socket = socket
        yield ask


def test_every_form_of_action_gives_what_env_step_gives(shop):
    message = {
        "role": "assistant",
        "tool_calls": [{"id": "1", "function": {"name": "add", "arguments": "{"}}],
    }
    text = '<think>Pears?</think><tool_call>{"name": "leaflet"}</tool_call>'
    pairs = [
        ({"text": text, "metadata": {}}, text),
        (message, message),
        (
            {"calls": [call("leaflet"), call("nothing", text="\ud800")]},
            [call("leaflet"), call("nothing", text="\ud800")],
        ),
        ({"text": "<tool", "finish_reason": "length"}, sandgym.Action("<tool", finish_reason="length")),
        ({"type": "call_tool", "tool_name": "add", "arguments": {"item": "pear"}}, call("add", item="pear")),
        (SUBMIT, SUBMIT),
    ]
    direct = [action for _, action in pairs]
    (prompt, info), steps, expected = played_directly(
        sandgym.make_env(SHOP), direct, seed=3, options={"task_id": "pear"}
    )
    with client(shop) as ask:
        opened = ask("reset", seed=3, task_id="pear", episode_id="forms")
        assert (opened["observation"]["text"], opened["metadata"], opened["done"]) == (prompt, info, False)
        assert ask("step", type="list_tools")["observation"]["tools"][0]["name"] == "add"
        for (sent, _), (observation, reward, terminated, truncated, told) in zip(pairs, steps, strict=True):
            assert ask("step", **sent) == {
                "observation": {"text": observation},
                "reward": reward,
                "done": terminated,
                "metadata": told | {"terminated": terminated, "truncated": truncated},
            }
        assert ask("state") == {"episode_id": "forms", "step_count": 6, "task_id": "pear", "done": True}
        assert ask("step", **SUBMIT)["message"] == "The episode is over."
    assert comparable(shop.episodes()["forms"]) == comparable(expected)
    assert expected.reward == 1.5


def test_an_episode_that_is_finished_reset_or_dropped_is_graded(shop):
    with client(shop) as ask:
        for name in ("finished", "reset", "dropped"):
            ask("reset", task_id="pear", episode_id=name)
            ask("step", **call("add", item="pear"))
            if name == "finished":
                assert ask("step", type="finish")["reward"] == 1
    until(lambda: "dropped" in shop.episodes())
    first, *_ = ended = [shop.episodes()[name] for name in ("finished", "reset", "dropped")]
    assert [(each.reward, each.truncated) for each in ended] == [(1, None), (1, "reset"), (1, "disconnected")]
    assert [each.seed - first.seed for each in ended] == [0, 1, 2]


def test_the_last_step_has_the_labels_and_the_agent_does_not_see_them(shop):
    with client(shop) as ask:
        ask("reset")
        first, last = ask("step", **call("leaflet")), ask("step", **SUBMIT)
    assert "labels" not in first["metadata"]
    assert last["metadata"]["labels"] == {"turns": 2}
    assert last["observation"].keys() == {"text"}


def test_a_token_budget_counts_what_the_trainer_reports(shop):
    with client(shop) as ask:
        ask("reset", token_budget=10)
        assert "no way to count" in ask("step", text="Done.")["message"]
        assert ask("step", text='{"name": "leaflet"}', completion_tokens=10)["metadata"]["truncated"]


def test_a_fault_of_ours_is_marked_unscored(shop):
    with client(shop) as ask:
        ask("reset")
        ended = ask("step", **call("add", item="fire"))
    assert (ended["reward"], ended["done"], "success" in ended["metadata"]) == (0, True, False)
    assert "warehouse" in ended["metadata"]["unscored"]


def test_a_bad_message_gets_an_error_and_the_connection_goes_on(shop):
    with client(shop) as ask:
        for text, code in [
            ("{", "INVALID_JSON"),
            ("[" * 100_000, "INVALID_JSON"),
            ("[]", "VALIDATION_ERROR"),
        ]:
            ask.socket.send(text)
            assert json.loads(ask.socket.recv())["data"]["code"] == code
        assert ask("jump")["code"] == "UNKNOWN_TYPE"
        assert "reset first" in ask("step", **SUBMIT)["message"]
        assert "no task 'kiwi'" in ask("reset", task_id="kiwi")["message"]
        assert "task: Extra inputs" in ask("reset", task="pear")["message"]
        ask("reset")
        for action in ({"text": 3}, {"role": "user"}, {"choices": [{}, {}]}):
            assert "code" in ask("step", **action)
        assert ask("state")["step_count"] == 0
        assert ask("step", **SUBMIT)["done"]


def test_the_server_describes_itself_and_keeps_web_pages_out(shop):
    assert requests.get(f"{shop.url}/health").json() == {"status": "healthy"}
    assert requests.get(f"{shop.url}/metadata").json()["name"] == SHOP
    assert requests.get(f"{shop.url}/schema").json()["action"]["required"] == ["text"]
    with pytest.raises(InvalidStatus, match="403"), client(shop, origin="http://shop.example"):
        pass


def test_the_token_and_the_cap_hold_and_a_stop_is_not_the_agents_doing(tmp_path):
    key = {"additional_headers": {"Authorization": f"Bearer {'k' * 16}"}}
    with serving(SHOP, "openenv", tmp_path, "--max-episodes", "1", token="k" * 16) as served:
        with pytest.raises(InvalidStatus, match="401"), client(served):
            pass
        with client(served, **key) as first, client(served, **key) as second:
            first("reset", episode_id="first")
            assert second("reset")["code"] == "CAPACITY_REACHED"
            first("step", **SUBMIT)
            second("reset", episode_id="second")
            second("step", **call("leaflet"))
            served.stop()
    assert [each.unscored for each in served.episodes().values()] == [None, "The server was stopped."]
