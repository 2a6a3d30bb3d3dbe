"""An endpoint as the model of a harness."""

import pytest

import sandgym
from tests.envs.harness.programs import FORGETFUL, program, quiz
from tests.rollouts.served import completion, endpoint, in_turn, refusal

pytestmark = pytest.mark.sandbox

ECHO = completion(calls=[("bash", '{"command": "echo hi"}')])


def play(harness, replies, folder, **options):
    with endpoint(in_turn(*replies)) as server:
        (episode,) = sandgym.run(quiz(harness), sandgym.OpenAIPolicy("m", server.url, **options), folder)
    return episode, server.bodies


def test_the_endpoint_gets_each_request_as_the_program_made_it(tmp_path):
    episode, bodies = play(FORGETFUL, [ECHO, ECHO, completion("42")], tmp_path)
    assert (episode.reward, episode.tokens) == (1, 21)
    sent = [{"messages": body["messages"], "tools": body["tools"]} for body in bodies]
    assert sent == [episode.request(index) for index in range(3)]


def test_a_model_with_no_tool_template_gets_plain_text(tmp_path):
    _, bodies = play(FORGETFUL, [ECHO, completion("42")], tmp_path, tool_format="prompt")
    system, _, reply, result = bodies[1]["messages"]
    assert "tools" not in bodies[1]
    assert '"required": ["command"]' in system["content"]
    assert reply["content"] == '<tool_call>{"name": "bash", "arguments": {"command": "echo hi"}}</tool_call>'
    assert result == {"role": "user", "content": "hi\n"}


def test_options_are_passed_on_and_a_full_context_is_not_trimmed(tmp_path):
    harness = program("ask([{'role': 'user', 'content': ask(TASK, stop='END', temperature=2)['content']}])")
    full = refusal(400, "This model's maximum context length is 8192 tokens.")
    episode, bodies = play(harness, [completion("so END on"), full], tmp_path)
    assert (bodies[0]["stop"], "temperature" in bodies[0]) == (["END"], False)
    assert bodies[1]["messages"] == [{"role": "user", "content": "so "}]
    assert (episode.truncated, episode.reward) == ("context", 0)
