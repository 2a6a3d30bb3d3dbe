"""Tools from outside MCP servers, through the real episode loop."""

import asyncio
import contextlib
import copy
import multiprocessing
import os
import pickle
import re
import shlex
import sys
import threading

import gymnasium as gym
import mcp
import pytest
import uvicorn
from mcp import types
from mcp.server import Server
from starlette.responses import Response

import sandgym
from sandgym import MCPServer, SetupError
from sandgym.serving.listening import bind, url_of
from sandgym.tools.mcp.results import result_text
from tests.envs import shop
from tests.envs.shop import BOTH, SUBMIT, call, use
from tests.tools import counter_server

COMMAND = [sys.executable, counter_server.__file__]


def counter(target=counter_server.make, **options):
    return MCPServer(target, prefix="n_", **options)


@contextlib.contextmanager
def playing(*extra_tools, **settings):
    with sandgym.Env(shop.ORDERS, [], lambda episode: True, extra_tools=extra_tools, **settings) as env:
        env.reset(seed=0)
        yield env


@contextlib.contextmanager
def over_http():
    """Yields the URL, and a function that stops the server."""
    inner = counter_server.make().streamable_http_app()

    async def app(scope, receive, send):
        allowed = scope["type"] != "http" or dict(scope["headers"]).get(b"x-key", b"open") == b"open"
        await (inner if allowed else Response(status_code=401))(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with bind("127.0.0.1", 0) as listener:
        url, thread = f"{url_of(listener)}/mcp", threading.Thread(target=server.run, args=([listener],))
        thread.start()

        def stop():
            server.should_exit = True
            thread.join()

        try:
            yield url, stop
        finally:
            stop()


def low_level(*pages, fault=None):
    async def list_tools(context, request):
        page = int(request.cursor) if request and request.cursor else 0
        tools = [types.Tool(name=name, input_schema=schema) for name, schema in pages[page].items()]
        return types.ListToolsResult(tools=tools, next_cursor=str(page + 1) if pages[page + 1 :] else None)

    async def call_tool(context, request):
        if fault:
            raise fault
        return types.CallToolResult(content=[], structured_content=request.arguments)

    return Server("plain", on_list_tools=list_tools, on_call_tool=call_tool)


ANYTHING = {"type": "object"}


@pytest.mark.parametrize(
    "given",
    [
        lambda: MCPServer(shlex.join(COMMAND)),
        lambda: mcp.StdioServerParameters(command=COMMAND[0], args=COMMAND[1:]),
        lambda: MCPServer(counter_server.make),
        counter_server.make,
    ],
    ids=["command line", "parameters", "function", "server object"],
)
def test_every_form_of_server_gives_its_tools(given):
    with playing(given()) as env:
        assert env.episode.tools[0]["function"]["description"] == "Add to the total."
        assert [env.step(call("add", amount=2))[0] for _ in range(2)] == ["total 2", "total 4"]
        assert env.step(SUBMIT)[1:3] == (1, True)


def test_a_url_gives_its_tools_and_a_server_that_goes_away_leaves_the_episode_unscored():
    with over_http() as (url, stop), playing(url) as env:
        assert env.step(call("add", amount=2))[0] == "total 2"
        assert len(env.step(call("long", size=3_000_000))[0]) <= 20_000
        with pytest.raises(SetupError, match="HTTP 401"):
            MCPServer(url, headers={"X-Key": "wrong"}).connect()
        stop()
        assert f"The MCP server {url} failed" in env.step(call("add", amount=2))[4]["unscored"]


@pytest.mark.parametrize("actions", BOTH)
def test_each_episode_has_its_own_connection_in_both_action_spaces(actions):
    with shop.make(actions=actions, extra_tools=[counter(allowed_tools=["add"])]) as env:
        for _ in range(2):
            env.reset()
            assert env.step(use(env, "n_add", amount=3))[0].strip() == "total 3"


def test_the_agents_mistakes_are_results_and_tools_off_the_list_are_refused():
    with playing(counter(allowed_tools=["add", "picture"])) as env:
        assert [each["function"]["name"] for each in env.episode.tools] == ["n_add", "n_picture", "submit"]
        for action, said in [
            (call("n_add", amount=-1), "It only goes up."),
            (call("n_add", amount="two"), "Bad arguments for n_add(amount)"),
            (call("n_about"), "There is no tool 'n_about'"),
        ]:
            (result,) = env.step(action)[4]["results"]
            assert result["is_error"]
            assert said in result["output"]
        assert env.step(call("n_picture"))[0] == "A dot:\n[image, not shown: image/png]"
        assert env.step(SUBMIT)[1] == 1


def test_a_server_that_dies_in_a_call_leaves_the_episode_unscored():
    with playing(MCPServer(COMMAND, env={"GIVEN": "yes"}, timeout=500)) as env:
        assert env.step(call("about", variable="GIVEN"))[0] == "yes"
        assert env.step(call("about", variable="PYTEST_CURRENT_TEST"))[0] == "unset"
        _, reward, _, truncated, info = env.step(call("die"))
    assert (reward, truncated, env.episode.reward) == (0, True, None)
    assert "out of cheese" in info["unscored"]


def test_a_call_has_a_deadline():
    with playing(counter(timeout=0.05)) as env:
        assert "did not answer in 0.05 seconds" in env.step(call("n_hang"))[4]["unscored"]
    with playing(counter(timeout=0.05, on_timeout="error")) as env:
        assert env.step(call("n_hang"))[0] == "The tool did not answer in 0.05 seconds."
        assert env.step(SUBMIT)[1] == 1


def test_the_deadline_holds_when_a_server_in_this_process_blocks_the_loop(tmp_path):
    with playing(counter(timeout=0.05, on_timeout="error")) as env:
        try:
            assert "did not answer" in env.step(call("n_block", until=str(tmp_path / "go")))[0]
        finally:
            (tmp_path / "go").touch()


def test_connections_close_in_any_order_from_any_thread_twice_and_end_their_process():
    async def inside_a_loop():
        first, second = MCPServer(COMMAND).connect(), counter().connect()
        pid = int(first.tools[1].invoke({}).output)
        await asyncio.to_thread(first.close)
        first.close()
        assert second.tools[0].invoke({"amount": 1}).output == "total 1"
        second.close()
        return pid

    with pytest.raises(ProcessLookupError):
        os.kill(asyncio.run(inside_a_loop()), 0)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_leaves_its_parents_connection_alone():
    with playing(counter()) as env:
        child = multiprocessing.get_context("fork").Process(target=env.close)
        child.start()
        child.join()
        assert (child.exitcode, env.step(call("n_add", amount=1))[0]) == (0, "total 1")


def test_an_environment_with_a_server_pickles_and_goes_through_gymnasium():
    original = shop.make(extra_tools=[counter(allowed_tools=["add"])])
    made = gym.make("sandgym/WikiSearch-v0", extra_tools=[counter(counter_server.make())])
    raw = gym.make("sandgym/WikiSearch-v0", extra_tools=[low_level({"n_add": ANYTHING})])
    for env in (
        pickle.loads(pickle.dumps(original)),
        copy.deepcopy(original),
        gym.make(made.spec),
        gym.make(raw.spec),
    ):
        with env:
            env.reset()
            assert env.step(call("n_add", amount=1))[0] in ("total 1", '{"amount": 1}')
    assert pickle.loads(pickle.dumps(MCPServer(COMMAND))).target == COMMAND


def test_every_page_of_tools_is_listed_and_any_argument_name_passes():
    with playing(low_level({"one": ANYTHING}, {"two": ANYTHING})) as env:
        assert env.step(call("two", name="é", self=1))[0] == '{"name": "é", "self": 1}'


def test_every_valid_name_is_offered_as_one_that_chat_apis_take():
    names = ["files.read", "files_read", "admin.list", "2fa", "x" * 128, "x" * 127 + "y"]

    async def call_tool(context, request):
        return types.CallToolResult(content=[types.TextContent(type="text", text=request.name)])

    async def list_tools(context, request):
        return types.ListToolsResult(tools=[types.Tool(name=name, input_schema=ANYTHING) for name in names])

    with playing(Server("named", on_list_tools=list_tools, on_call_tool=call_tool)) as env:
        offered = [each["function"]["name"] for each in env.episode.tools[:-1]]
        assert offered[1:4] == ["files_read", "admin_list", "_2fa"]
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in offered)
        assert [env.step(call(name))[0] for name in offered + names] == names + names


@pytest.mark.parametrize("after", ["more", "again", "refusal"])
def test_an_empty_cursor_is_followed_whatever_the_server_meant_by_it(after):
    async def list_tools(context, request):
        first = request is None or request.cursor is None
        if not first and after == "refusal":
            raise mcp.MCPError(types.INVALID_PARAMS, "Bad cursor.")
        name, cursor = ("one", "") if first or after == "again" else ("two", None)
        return types.ListToolsResult(tools=[types.Tool(name=name, input_schema=ANYTHING)], next_cursor=cursor)

    with playing(Server("paged", on_list_tools=list_tools)) as env:
        names = [each["function"]["name"] for each in env.episode.tools[:-1]]
    assert names == (["one", "two"] if after == "more" else ["one"])


@pytest.mark.parametrize(
    ("texts", "structured", "shown"),
    [
        (["Found 1 row."], {"rows": [7]}, 'Found 1 row.\n{"rows": [7]}'),
        (['{\n "a": 1, "b": 2}'], {"a": 1, "b": 2}, '{\n "a": 1, "b": 2}'),
        (["7"], {"result": 7}, "7"),
        (["a", "b"], {"result": ["a", "b"]}, "a\nb"),
        ([], {"result": []}, '{"result": []}'),
    ],
)
def test_structured_content_is_shown_unless_the_text_repeats_it(texts, structured, shown):
    content = [types.TextContent(type="text", text=text) for text in texts]
    assert result_text(types.CallToolResult(content=content, structured_content=structured)) == shown


def test_a_protocol_error_blames_the_agent_only_for_its_arguments():
    with playing(low_level({"one": ANYTHING}, fault=mcp.MCPError(types.INVALID_PARAMS, "No."))) as env:
        assert env.step(call("one"))[:4] == ("No.", 0, False, False)
    with playing(low_level({"one": ANYTHING}, fault=RuntimeError("broken"))) as env:
        assert "The MCP server plain failed" in env.step(call("one"))[4]["unscored"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (lambda: MCPServer("no-such-program --key hunter2"), "no-such-program could not be connected to"),
        (lambda: MCPServer([sys.executable, "-c", "exit('no licence')"]), "It said: no licence"),
        (lambda: MCPServer(["sleep", "600"], connect_timeout=0.1), "did not answer in 0.1 seconds"),
        (lambda: counter(allowed_tools=["sub"]), "no tool 'sub'. It has: add, about"),
        (lambda: counter(allowed_tools="add"), "a list of names"),
        (lambda: counter(timeout=float("nan")), "timeout must be"),
        (lambda: counter(headers={"a": "b"}), "headers= works only for .* a URL"),
        (lambda: MCPServer(dict), "returned dict"),
        (lambda: MCPServer(""), "is given as a URL"),
        (lambda: MCPServer("server 'open"), "cannot be read"),
        (lambda: MCPServer("ws://localhost"), "must start with http"),
        (lambda: "python server.py", "is not a tool"),
        (lambda: low_level({"submit": ANYTHING}), "prefix="),
        (lambda: low_level({"one": ANYTHING | {"minProperties": "two"}}), "schema is not valid"),
        (lambda: low_level({"one": ANYTHING | {"$ref": "urn:elsewhere"}}), "another document"),
    ],
)
def test_a_server_that_cannot_work_is_a_set_up_fault(given, cause):
    with pytest.raises(SetupError, match=cause) as caught, playing(given()):
        pass
    assert "hunter2" not in str(caught.value)


def test_a_run_folder_holds_no_key_of_a_servers(tmp_path):
    with over_http() as (url, _):
        servers = [
            counter(f"{url}?key=hunter2", headers={"X-Other": "hunter2"}),
            MCPServer([*COMMAND, "--key", "hunter2"], env={"KEY": "hunter2"}, prefix="m_"),
        ]
        run = sandgym.run(shop.make(extra_tools=servers), "noop", tmp_path, limit=1)
    written = "".join(path.read_text() for path in tmp_path.iterdir())
    assert (run.summary().unscored, url in written, "hunter2" in written + repr(servers)) == (0, True, False)
