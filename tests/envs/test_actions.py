import numpy as np
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

import sandgym
from sandgym import Action, SetupError, ToolCall
from sandgym.envs.actions.calls import MAX_ACTION, MAX_CALLS
from tests.envs.shop import call

PEAR = call("add", item="pear")
TEXT = '<tool_call>{"name": "add", "arguments": {"item": "pear"}}</tool_call>'


def native(arguments='{"item": "pear"}', name="add", id="c1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def message(*calls, content=None):
    return {"role": "assistant", "content": content, "tool_calls": list(calls)}


def response(reply, finish_reason="tool_calls"):
    return {
        "id": "r",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [{"index": 0, "message": reply, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 7, "total_tokens": 8},
    }


def said(text, **more):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]} | more


ANTHROPIC = {
    "type": "message",
    "role": "assistant",
    "content": [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "text", "text": "Adding it."},
        {"type": "tool_use", "id": "c1", "name": "add", "input": {"item": "pear"}},
    ],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 1, "output_tokens": 7},
}
RESPONSES_API = Response.model_construct(
    output=[
        {"type": "function_call", "id": "fc", "call_id": "c1", "name": "add", "arguments": '{"item": "pear"}'}
    ],
    usage={"output_tokens": 7},
)
SDK = ChatCompletion.model_validate(response(message(native())))


@pytest.mark.parametrize(
    ("action", "role", "call_id", "tokens"),
    [
        (TEXT, "user", None, None),
        (np.str_(TEXT), "user", None, None),
        (PEAR, "tool", None, None),
        ([PEAR], "tool", None, None),
        (ToolCall(**PEAR), "tool", None, None),
        (Action(calls=[PEAR], completion_tokens=7), "tool", None, 7),
        (Action(TEXT, token_ids=[1, 2, 3]), "user", None, 3),
        (native(), "tool", "c1", None),
        (message(native()), "tool", "c1", None),
        (message(content=TEXT), "user", None, None),
        (response(message(native())), "tool", "c1", 7),
        (response(message(content=TEXT)), "user", None, 7),
        (call("add", item="pear", count=None), "tool", None, None),
        (SDK, "tool", "c1", 7),
        (SDK.choices[0], "tool", "c1", None),
        (SDK.choices[0].message, "tool", "c1", None),
        (SDK.choices[0].message.tool_calls, "tool", "c1", None),
        (Completion.model_construct(choices=[{"text": TEXT, "finish_reason": "stop"}]), "user", None, None),
        (RESPONSES_API, "tool", "c1", 7),
        (ANTHROPIC, "tool", "c1", 7),
        (ANTHROPIC["content"], "tool", "c1", None),
    ],
)
def test_every_form_of_action_runs_the_same_call(shop, action, role, call_id, tokens):
    env = shop()
    assert env.action_space.contains(action)
    observation, _, _, _, info = env.step(action)
    assert env.episode.state == ["pear"]
    assert info["results"] == [{"name": "add", "output": "1 in the cart", "is_error": False}]
    [reply] = info["messages"]
    assert (reply["role"], reply.get("tool_call_id"), reply["content"]) == (role, call_id, observation)
    assert env.episode.turns[0].tokens == tokens


@pytest.mark.parametrize("arguments", ['{"q": "par', "null", "[]", None, '{"a": ' * 40 + "1" + "}" * 40])
def test_one_broken_call_runs_nothing_and_each_id_gets_an_answer(shop, arguments):
    env = shop()
    _, reward, terminated, truncated, info = env.step(message(native(), native(arguments, id="c2")))
    assert (reward, terminated, truncated, env.episode.state) == (0.0, False, False, [])
    assert [reply["tool_call_id"] for reply in info["messages"]] == ["c1", "c2"]
    assert all("Nothing was run" in reply["content"] for reply in info["messages"])
    assert [turn.malformed for turn in env.episode.turns] == [True]


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        (Action(TEXT, finish_reason="length"), "cut off"),
        (Action("The answer is Pa", finish_reason="length"), "cut off"),
        (response(message(native()), "length"), "cut off"),
        (ANTHROPIC | {"stop_reason": "max_tokens"}, "cut off"),
        (response(message(content="I will now"), "content_filter"), "content filter"),
        (response(message(native()), "SAFETY"), "content filter"),
        (ANTHROPIC | {"stop_reason": "refusal"}, "content filter"),
        (
            {"output": [], "status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
            "filter",
        ),
        ({"output": [said("Pa")], "status": "incomplete"}, "before its end"),
        (response(message(content="Pa Pa Pa"), "repetition"), "before its end"),
        (response(message()), "could not be read by the model's server"),
        (response(message(content="I will add it.")), "could not be read by the model's server"),
        (response(message(), "stop"), "no call and no answer"),
        (response(message() | {"reasoning_content": "Hm."}, "stop"), "no call and no answer"),
        ({"output": [said("Checking.", phase="commentary")]}, "no call and no answer"),
        ("", "no call and no answer"),
        ("<think>Hm.</think>\n<|im_end|>", "no call and no answer"),
        ("<tool_call>{oops", '<tool_call>{"name"'),
        ([PEAR] * (MAX_CALLS + 1), "at most 128 calls"),
        (call("add", item=b"pear"), "JSON cannot carry"),
        ({"tool": "add"}, '"name"'),
        ([3], '"name"'),
        pytest.param(TEXT + " " * MAX_ACTION, "longer than", id="long-text"),
        pytest.param(call("add", item="x" * (MAX_ACTION + 1)), "longer than", id="long-argument"),
    ],
)
def test_a_malformed_action_costs_the_turn_and_says_why(shop, action, reason):
    env = shop()
    observation, _, terminated, _, _ = env.step(action)
    assert reason in observation
    assert (terminated, env.episode.state, env.episode.turns[0].malformed) == (False, [], True)
    assert len(env.episode.model_dump_json()) < 50_000


@pytest.mark.parametrize(
    "action",
    [
        {"error": {"message": "overloaded"}},
        {"type": "error", "error": {"type": "overloaded_error"}},
        {"object": "error", "message": "overloaded"},
        {"detail": "Not Found"},
        {"output": [], "status": "failed"},
        response(message(), "error"),
        response(message(content="Pa"), "abort"),
        Action("Pa", finish_reason="abort"),
        response(message(content="Pa"), "server_interrupted"),
        response(message(content="Pa"), "insufficient_system_resource"),
        {"choices": []},
        {"choices": None},
        {"choices": [{"message": message(content="Pa"), "error": {"code": 502}}]},
        {"output": [], "status": "in_progress"},
    ],
)
def test_a_breakdown_of_the_models_server_is_not_scored_as_the_models_reply(shop, action):
    env = shop()
    _, reward, terminated, truncated, info = env.step(action)
    assert (reward, terminated, truncated, env.episode.reward) == (0.0, False, True, None)
    assert "The model's server" in info["unscored"]


@pytest.mark.parametrize("action", [None, 3, b"ls", {"role": "user", "content": "hi"}, [message(native())]])
def test_what_is_no_action_raises_and_costs_nothing(shop, action):
    env = shop()
    with pytest.raises(SetupError):
        env.step(action)
    assert env.episode.turns == []
    assert env.step(PEAR)[0] == "1 in the cart"


def test_text_with_no_call_is_the_answer_or_is_asked_for_again(shop):
    env = shop()
    assert env.step("<think>secret</think> No pears today. ")[2] is True
    assert env.episode.answer == "No pears today."
    env = shop(on_no_call="retry")
    observation, _, terminated, _, _ = env.step("No pears today.")
    assert ("<tool_call>" in observation, terminated) == (True, False)


def test_a_parser_of_your_own_blames_the_agent_only_with_parse_error(shop):
    def parse(text):
        if not text.startswith("buy "):
            raise sandgym.ParseError("Write: buy ITEM")
        return [call("add", item=text.split()[1])]

    env = shop(parser=parse)
    assert env.step("buy pear")[0] == "1 in the cart"
    assert "Write: buy ITEM" in env.step("hello")[0]
    assert "IndexError" in env.step("buy ")[4]["unscored"]


def test_changing_an_action_afterwards_leaves_the_record_alone(shop):
    env = shop()
    action = call("add", item="pear")
    env.step(action)
    action["arguments"]["item"] = "plum"
    assert env.episode.turns[0].calls[0].arguments == {"item": "pear"}


def test_commentary_is_kept_apart_from_the_answer(shop):
    env = shop()
    env.step({"output": [said("Checking.", phase="commentary"), said("Pears", phase="final_answer")]})
    assert (env.episode.answer, env.episode.turns[0].action.reasoning) == ("Pears", "Checking.")


@pytest.mark.sandbox
def test_where_the_prompt_says_so_each_reply_is_run_in_bash(shop):
    env = shop(actions="terminal")
    assert "Each reply of yours is run in a bash shell" in env.episode.prompt[0]["content"]
    with pytest.warns(UserWarning, match="parser='tool_call'"):
        assert env.step("echo '<think>'")[0] == "<think>\n"
    assert env.step(message(content="<think>Hm.</think>\nadd pear --count null"))[0] == "1 in the cart\n"
    assert "Write only the command" in env.step(message(content=""))[0]
    timed = (
        "<function=bash><parameter=command>echo 007</parameter><parameter=timeout>5</parameter></function>"
    )
    assert env.step(Action(timed))[0] == "007\n"
    assert env.step(Action("submit"))[1:3] == (1, True)


@pytest.mark.sandbox
def test_where_the_prompt_offers_calls_text_still_ends_the_episode(shop):
    env = shop(actions="terminal", parser="tool_call")
    assert env.step(message(content="add pear"))[2] is True
    assert (env.episode.state, env.episode.answer) == ([], "add pear")
