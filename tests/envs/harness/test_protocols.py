"""The three APIs, through their official clients, and through a socket that keeps to no API at all."""

import json
from pathlib import Path

import anthropic
import pytest

import sandgym
from sandgym.envs.harness import chat_api, messages_api, responses_api
from sandgym.envs.harness.http import MAX_REQUEST
from sandgym.envs.harness.wire import BadRequestError, Call, Reply
from tests.envs.harness.programs import program, quiz

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "additionalProperties": False}
TOOLS = [{"type": "function", "function": {"name": "add", "description": "Adds.", "parameters": SCHEMA}}]
OPENING = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Add."}]
ANSWER = "2 and 6: é\u2028😀\n\ndata: [DONE]"


@pytest.mark.sandbox
def test_every_api_streamed_or_not_gives_the_same_requests_and_its_client_reads_the_replies():
    files = {"clients.py": Path(__file__).with_name("clients.py.txt")}
    harness = sandgym.Harness('python "$SANDGYM_HARNESS/clients.py"', files=files)
    installed = str(Path(anthropic.__file__).parents[1])
    calls = [sandgym.ToolCall(name="add", arguments={"a": a}, id=f"id{a}") for a in (1, 5)]
    reply = {"role": "assistant", "content": "So:", "reasoning_content": "Hm.", "tool_calls": []}
    results = []
    for a in (1, 5):
        function = {"name": "add", "arguments": f'{{"a": {a}}}'}
        reply["tool_calls"].append({"id": f"id{a}", "type": "function", "function": function})
        results.append({"role": "tool", "tool_call_id": f"id{a}", "content": str(a + 1)})

    with quiz(
        harness, sandbox=sandgym.SandboxConfig("bubblewrap", mounts={installed: "/opt/clients"})
    ) as env:
        info = env.reset()[1]
        for number in range(6):
            assert info.get("request") == {"messages": OPENING, "tools": TOOLS}, env.episode.details
            info = env.step(sandgym.Action("So:", calls, reasoning="Hm."))[4]
            assert info.get("request") == {"messages": [*OPENING, reply, *results], "tools": TOOLS}, (
                env.episode.details
            )
            assert info["appends"]
            info = env.step(sandgym.Action(ANSWER, [], "length" if number > 1 else "stop", 7))[4]
    assert "request" in info, env.episode.details
    *received, refusal = json.loads(info["request"]["messages"][0]["content"])
    assert received == [[ANSWER, number > 1, 7] for number in range(6)]
    assert "not POST /v1/embeddings" in refusal


RAW = f"""
import socket
def send(*pieces, ended=b"}}"):
    link = socket.create_connection(("127.0.0.1", int(os.environ["ANTHROPIC_BASE_URL"].split(":")[2])))
    for piece in pieces:
        link.sendall(piece)
    answer = b""
    while not (ended and answer.endswith(ended)) and (data := link.recv(65536)):
        answer += data
    return [line[:3].decode() for line in answer.split(b"HTTP/1.1 ")[1:] if line[:3].isdigit()]
def post(body, more=b""):
    head = b"POST /v1/chat/completions HTTP/1.1\\r\\nHost: a\\r\\n%bContent-Length: %d\\r\\n\\r\\n"
    return head % (more, len(body)) + body
def said(text):
    return b'{{"messages": [{{"role": "user", "content": "%b"}}]}}' % text
chunked = b"POST /v1/messages?beta=true HTTP/1.1\\r\\nHost: a\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n"
statuses = [
    send(b"\\x16\\x03\\x01 not http\\r\\n\\r\\n"),
    send(post(b"{{")),
    send(post(b"[" * 100_000)),
    send(post(b'{{"messages": [], "x": NaN}}')),
    send(post(said(b"x" * {MAX_REQUEST}))),
    send(post(said(b"zipped"), b"Content-Encoding: gzip\\r\\n")),
    send(post(b"{{") + post(b"{{", b"Connection: close\\r\\n"), ended=None),
    send(chunked, *[b"1\\r\\n%c\\r\\n" % byte for byte in said(b"chunked")], b"0\\r\\n\\r\\n"),
    send(post(said(b"half \\\\ud800"))
         + post(said(b"y" * 3_000_000), b"Connection: close\\r\\n"), ended=None),
]
ask([{{"role": "user", "content": json.dumps(statuses)}}])
"""


@pytest.mark.sandbox
def test_a_bad_request_is_refused_and_is_no_step():
    with quiz(program(RAW)) as env:
        assert env.reset()[0] == "chunked"
        assert env.step("ok")[0] == "half \ufffd"
        assert env.step("ok")[0] == "y" * 3_000_000
        statuses = json.loads(env.step("ok")[0])
    assert statuses == [["400"]] * 4 + [["413"], ["415"], ["400", "400"], ["200"], ["200", "200"]]


CALL = {"id": "1", "function": {"name": "add", "arguments": "{}"}}
BODIES = {
    chat_api: {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "image_url"}]},
            {"role": "assistant", "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "1", "content": "b"},
        ],
        "tools": TOOLS,
        "stop": ["x"],
        "tool_choice": "required",
        "stream_options": {"include_usage": True},
    },
    messages_api: {
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "add", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "b"}]},
        ],
        "system": [{"type": "text", "text": "a"}],
        "tools": [{"name": "add", "input_schema": SCHEMA}],
        "tool_choice": {"type": "any"},
        "output_config": {"format": {"schema": SCHEMA}},
        "thinking": {"type": "enabled"},
    },
    responses_api: {
        "input": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "a"}]},
            {"type": "custom_tool_call", "call_id": "1", "name": "add", "input": "x"},
            {"type": "custom_tool_call_output", "call_id": "1", "output": "b"},
        ],
        "tools": [{"type": "custom", "name": "add"}],
        "tool_choice": "required",
        "text": {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}},
    },
}


def spoiled(data):
    """`data` with each of its values in turn replaced by one of every JSON type."""
    yield from (None, True, 7, "?", [], [7], {}, {"type": []})
    places = range(len(data)) if isinstance(data, list) else data if isinstance(data, dict) else ()
    for place in places:
        for value in spoiled(data[place]):
            changed = data.copy()
            changed[place] = value
            yield changed


@pytest.mark.parametrize("api", BODIES, ids=lambda api: api.__name__.rpartition(".")[2])
def test_a_body_of_any_shape_is_answered_or_refused(api):
    assert api.read(BODIES[api]).options["tool_choice"] == "required"
    reply, refused = Reply("1", "text", [Call("1", "add", "{")], "thought", False, 1, 1), 0
    for body in spoiled(BODIES[api]):
        if not isinstance(body, dict):
            continue
        try:
            request = api.read(body)
        except BadRequestError:
            refused += 1
        else:
            assert all(isinstance(message["content"], str) for message in request.messages)
            assert api.stream(api.respond(reply, body), body).endswith("\n\n")
    assert refused > 50
