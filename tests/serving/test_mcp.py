"""The official MCP client plays the real `sandgym serve`."""

import asyncio
import functools
import json
import os
import signal
import subprocess

import httpx2
import mcp
import pytest
import requests
from mcp.client.streamable_http import streamable_http_client

import sandgym
from tests.envs.shop import SUBMIT, call
from tests.serving.servers import ROOT, SHOP, comparable, played_directly, serve_line, serving, until

VERSIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
both_protocols = pytest.mark.parametrize("mode", VERSIONS)

SHOPPING = [
    call("leaflet"),
    call("add", item="unicorn"),
    call("add", item="pear", count="many"),
    call("reset"),
    call("leaflet", padding=30_000),
    call("add", item="pear"),
    SUBMIT,
]


def sync(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with serving(SHOP, "mcp-http", tmp_path_factory.mktemp("shop"), "--max-episodes", "64") as served:
        yield served


def over_stdio(env, out, *options):
    command, *words = serve_line(env, "mcp-stdio", out, *options)
    return mcp.StdioServerParameters(command=command, args=words, cwd=ROOT, env=dict(os.environ))


async def refusal(target, mode="auto"):
    with pytest.raises((mcp.MCPError, ExceptionGroup)) as caught:
        async with mcp.Client(target, mode=mode) as client:
            await client.list_tools()
    error = caught.value
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return str(error)


async def plays_like_env_step(target, mode, env, calls, task_id, out):
    (_, info), steps, expected = played_directly(env, calls, seed=7, options={"task_id": task_id})
    before = len(list(sandgym.Run(out))) if out.exists() else 0
    async with mcp.Client(target, mode=mode) as client:
        assert client.protocol_version == VERSIONS[mode]
        assert client.instructions == "\n\n".join(message["content"] for message in info["messages"])
        assert (await client.get_prompt("task")).messages[0].content.text == client.instructions
        listed = [
            (each.name, each.description, each.input_schema) for each in (await client.list_tools()).tools
        ]
        assert listed == [tuple(each["function"].values()) for each in info["tools"]]
        for each, (observation, _, done, _, told) in zip(calls, steps, strict=True):
            result = await client.call_tool(each["name"], each["arguments"])
            assert [block.text for block in result.content] == [observation]
            assert (result.is_error, result.meta["sandgym/done"]) == (told["results"][0]["is_error"], done)
            assert "reward" not in result.model_dump_json(exclude={"content"})
        (recorded,) = list(sandgym.Run(out))[before:]
    assert comparable(recorded) == comparable(expected)
    assert recorded.success
    return recorded


@both_protocols
@sync
async def test_stdio_gives_the_results_and_rewards_of_env_step(mode, tmp_path):
    target = over_stdio(SHOP, tmp_path / "run", "--task", "pear", "--seed", "7")
    env = sandgym.make_env(SHOP)
    recorded = await plays_like_env_step(target, mode, env, SHOPPING, "pear", tmp_path / "run")
    assert recorded.reward == 1.25


@sync
async def test_tools_that_change_nothing_say_so(tmp_path):
    async with mcp.Client(over_stdio("search", tmp_path / "run")) as client:
        tools = (await client.list_tools()).tools
    read_only = {each.name: bool(each.annotations and each.annotations.read_only_hint) for each in tools}
    assert read_only == {"search": True, "read_page": True, "submit": False}


@both_protocols
@sync
async def test_http_gives_the_results_and_rewards_of_env_step(mode, shop):
    env = sandgym.make_env(SHOP)
    await plays_like_env_step(f"{shop.url}?task_id=pear&seed=7", mode, env, SHOPPING, "pear", shop.out)


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("name", "actions", "stdio_mode"),
    [
        pytest.param("coding", "mcp", "legacy", marks=pytest.mark.slow),
        pytest.param("coding", "terminal", "auto", marks=pytest.mark.slow),
        ("search", "mcp", "auto"),
        pytest.param("search", "terminal", "legacy", marks=pytest.mark.slow),
    ],
)
@sync
async def test_the_built_in_environments_are_served_like_env_step(name, actions, stdio_mode, tmp_path):
    env = sandgym.make_env(name, actions=actions, parser="tool_call")
    task_id = env.tasks[1].id
    solved = sandgym.play_scripted(env, "messy" if name == "coding" else "oracle", task_id)
    # Test runners print how long they took.
    calls = [call(each.name, **each.arguments) for turn in solved.turns for each in turn.calls]
    calls = [each for each in calls if each["name"] != "run_tests" and "pytest" not in str(each)]
    options = ("--actions", actions, "--task", task_id, "--seed", "7")
    with serving(name, "mcp-http", tmp_path / "http", *options) as served:
        for mode in VERSIONS:
            await plays_like_env_step(f"{served.url}?seed=7", mode, env, calls, task_id, served.out)
    target = over_stdio(name, tmp_path / "stdio", *options)
    recorded = await plays_like_env_step(target, stdio_mode, env, calls, task_id, tmp_path / "stdio")
    assert recorded.reward == solved.reward != 1


@both_protocols
@pytest.mark.parametrize("query", ["", "?episode=apart-{mode}-{count}"])
@sync
async def test_concurrent_episodes_are_kept_apart(mode, query, shop):
    everyone_in = asyncio.Barrier(4)

    async def buy(count):
        async with mcp.Client(shop.url + query.format(mode=mode, count=count), mode=mode) as client:
            await everyone_in.wait()
            await client.call_tool("add", {"item": "fig", "count": count})
            await everyone_in.wait()
            said = (await client.call_tool("add", {"item": "fig"})).content[0].text
            await client.call_tool("submit")
            return said

    assert await asyncio.gather(*map(buy, range(4))) == [f"{count} in the cart" for count in (1, 2, 3, 4)]
    assert sorted(len(each.state) for each in list(shop.episodes().values())[-4:]) == [1, 2, 3, 4]


@sync
async def test_stateless_clients_that_cannot_be_told_apart_are_refused(shop):
    assert "no session id or cookie. Name the episode" in await refusal(shop.url, "2026-07-28")
    async with httpx2.AsyncClient() as jar, mcp.Client(streamable_http_client(shop.url, http_client=jar)):
        assert "several episodes" in await refusal(streamable_http_client(shop.url, http_client=jar))


@both_protocols
@sync
async def test_a_named_episode_outlasts_its_connections_and_cannot_be_played_twice(mode, shop):
    url = f"{shop.url}?episode=again-{mode}&task_id=plums"
    for count in (1, 2):
        async with mcp.Client(url, mode=mode) as client:
            assert (await client.call_tool("add", {"item": "plum"})).content[0].text == f"{count} in the cart"
    assert "another task or seed" in await refusal(url.replace("plums", "pear"), mode)
    assert requests.delete(shop.url, headers={"Sandgym-Episode": f"again-{mode}"}).status_code == 204
    episode = shop.episodes()[f"again-{mode}"]
    assert (episode.reward, episode.truncated) == (1, "disconnected")
    assert "is over" in await refusal(url, mode)


@both_protocols
@sync
async def test_a_call_after_submit_starts_nothing(mode, shop):
    async with mcp.Client(shop.url, mode=mode) as client:
        await client.call_tool("submit")
        before = len(shop.episodes())
        late = await client.call_tool("submit")
    assert (late.is_error, late.content[0].text) == (True, "The episode is over.")
    assert len(shop.episodes()) == before


@both_protocols
@sync
async def test_a_fault_of_ours_leaves_the_episode_unscored_and_tells_the_agent_no_more(mode, shop):
    async with mcp.Client(f"{shop.url}?episode=fire-{mode}", mode=mode) as client:
        result = await client.call_tool("add", {"item": "fire"})
    assert (result.is_error, result.meta["sandgym/done"]) == (True, True)
    assert "warehouse" not in result.model_dump_json()
    assert "warehouse" in shop.episodes()[f"fire-{mode}"].unscored


@sync
async def test_the_last_turn_says_that_the_episode_is_over_and_is_graded(shop):
    async with mcp.Client(f"{shop.url}?episode=long&task_id=pear") as client:
        await asyncio.gather(*(client.call_tool("add", {"item": "pear", "count": 0}) for _ in range(29)))
        last = await client.call_tool("add", {"item": "pear"})
    assert [block.text for block in last.content] == ["1 in the cart", "The episode is over (max_turns)."]
    assert shop.episodes()["long"].reward == 1


@sync
async def test_a_call_that_the_client_gives_up_on_is_still_one_whole_turn(shop, tmp_path):
    async with mcp.Client(f"{shop.url}?episode=impatient") as client:
        slow = asyncio.create_task(client.call_tool("wait_for", {"path": str(tmp_path / "go")}))
        await asyncio.to_thread(until, (tmp_path / "go.waiting").exists)
        slow.cancel()
        async with mcp.Client(shop.url) as other:
            assert not (await other.call_tool("submit")).is_error
        (tmp_path / "go").touch()
        await client.call_tool("submit")
    assert [turn.observation for turn in shop.episodes()["impatient"].turns] == ["there", "Submitted."]


@sync
async def test_closing_a_session_grades_it_and_a_mere_look_is_not_recorded(shop):
    before = len(shop.episodes())
    async with mcp.Client(shop.url, mode="legacy") as client:
        await client.list_tools()
    async with mcp.Client(f"{shop.url}?task_id=pear", mode="legacy") as client:
        await client.call_tool("add", {"item": "pear"})
    (episode,) = list(shop.episodes().values())[before:]
    assert (episode.reward, episode.truncated) == (1, "disconnected")


@both_protocols
@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("task_id=kiwi", "no task 'kiwi'"),
        ("seed=-1", "whole number"),
        ("task=pear", "not 'task'"),
        ("episode=", "1 to 200"),
    ],
)
@sync
async def test_a_bad_url_is_refused_with_its_cause(mode, query, cause, shop):
    assert cause in await refusal(f"{shop.url}?{query}", mode)


def test_an_unknown_session_is_not_found(shop):
    assert requests.post(shop.url, json={}, headers={"Mcp-Session-Id": "old"}).status_code == 404
    assert requests.delete(shop.url).status_code == 404


@pytest.mark.parametrize(("header", "status"), [("Host", 421), ("Origin", 403)])
def test_a_web_page_cannot_use_a_loopback_server(header, status, shop):
    value = {"Host": "shop.example", "Origin": "http://shop.example"}[header]
    assert requests.post(shop.url, json={}, headers={header: value}).status_code == status


@pytest.mark.slow
@sync
async def test_a_token_is_asked_for_and_a_stopped_server_loses_and_mixes_nothing(tmp_path):
    token, out = "correct horse battery staple", tmp_path / "run"
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as http:
        with serving(SHOP, "mcp-http", out, "--max-episodes", "1", token=token) as served:
            for shown in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é"}):
                assert requests.post(served.url, json={}, headers=shown).status_code == 401
            async with mcp.Client(
                streamable_http_client(f"{served.url}?episode=a", http_client=http)
            ) as client:
                await client.call_tool("add", {"item": "pear"})
                assert "full: 1 in play" in await refusal(
                    streamable_http_client(served.url, http_client=http)
                )
    episode = served.episodes()["a"]
    assert (episode.reward, episode.unscored, len(episode.turns)) == (None, "The server was stopped.", 1)
    assert token not in "".join(path.read_text() for path in out.iterdir())
    with serving(SHOP, "mcp-http", out) as again:
        assert "has been used" in await refusal(f"{again.url}?episode=a")


@sync
async def test_stdio_servers_share_a_folder_and_grade_what_their_clients_leave(tmp_path):
    both_in = asyncio.Barrier(2)

    async def buy(item):
        async with mcp.Client(over_stdio(SHOP, tmp_path, "--task", "pear")) as client:
            await both_in.wait()
            await client.call_tool("add", {"item": item})

    await asyncio.gather(buy("pear"), buy("plum"))
    ended = sorted((each.reward, each.truncated) for each in sandgym.Run(tmp_path))
    assert ended == [(0, "disconnected"), (1, "disconnected")]


@pytest.mark.parametrize("stuck", [False, True])
def test_a_signal_ends_a_stdio_server_with_its_episode_recorded(stuck, tmp_path):
    line = serve_line(SHOP, "mcp-stdio", tmp_path / "run", "--task", "pear")
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    with subprocess.Popen(line, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def send(number, params):
            request = {
                "jsonrpc": "2.0",
                "id": number,
                "method": "tools/call",
                "params": params | {"_meta": meta},
            }
            print(json.dumps(request), file=server.stdin, flush=True)

        send(1, call("add", item="pear"))
        assert json.loads(server.stdout.readline())["result"]["content"][0]["text"] == "1 in the cart"
        if stuck:
            send(2, call("wait_for", path=str(tmp_path / "never")))
            until((tmp_path / "never.waiting").exists)
        server.terminate()
        assert server.wait(120) == -signal.SIGTERM
    (episode,) = sandgym.Run(tmp_path / "run")
    assert (episode.reward, len(episode.turns)) == (None if stuck else 1, 1)
