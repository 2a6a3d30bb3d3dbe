"""The token path over a harness: each prompt is made of the program's request."""

import itertools
import json

import pytest

from sandgym import TokenPlayer
from tests.envs.harness.programs import FORGETFUL, LOOP, program, quiz
from tests.trainers import toy
from tests.trainers.scripts import say
from tests.trainers.toy import END, PA, RIS, ids_of, text_of

pytestmark = pytest.mark.sandbox

CALLS = (
    "{% for call in m.tool_calls %}<tool_call>"
    '{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "</tool_call>{% endfor %}"
)
NATIVE = toy.CHATML.replace("{{ m.content }}", "{{ m.content }}" + CALLS)
#: The first is spelled in other ids than the encoder's. The second is not how a template writes a call.
PLAIN = [*ids_of('<tool_call>{"name": "bash", "arguments": {"command": "echo '), PA, RIS]
PLAIN += [*ids_of('"}}</tool_call>'), END]
ODD = [
    *ids_of(f"<tool_call>\n{json.dumps({'name': 'bash', 'arguments': {'command': 'echo b'}})}</tool_call>"),
    END,
]
LAST = [*ids_of("42"), END]


def play(harness, replies, **options):
    given, prompts = iter(replies), []

    def sample(prompt):
        prompts.append(prompt)
        ids = next(given)
        return ids, [-0.5] * len(ids)

    player = TokenPlayer(quiz(harness), toy.Tokenizer(NATIVE), **options)
    (rollout,) = player.play(sample, "quiz", 1, method="grpo")
    return rollout, prompts


@pytest.mark.parametrize("tool_format", ["prompt", "native"])
@pytest.mark.parametrize(
    ("harness", "history", "turns_in_rows"),
    [(LOOP, "template", [2, 2]), (LOOP, "append", [4]), (FORGETFUL, "append", [2, 1, 1])],
)
def test_rows_hold_exactly_what_was_sampled_after_exactly_what_was_shown(
    harness, history, turns_in_rows, tool_format
):
    replies = [PLAIN, ODD, PLAIN, LAST]
    rollout, prompts = play(harness, replies, history=history, tool_format=tool_format)
    assert rollout.episode.reward == 1
    assert [len(row.spans) for row in rollout.rows] == turns_in_rows
    assert [row.ids[:start] for row in rollout.rows for start, _ in row.spans] == prompts
    trained = [list(itertools.compress(row.ids, row.mask)) for row in rollout.rows]
    assert list(itertools.chain(*trained)) == list(itertools.chain(*replies))

    role = "tool" if tool_format == "native" else "user"
    assert text_of(prompts[-1]).endswith(
        f"<|im_end|>\n<|im_start|>{role}\nparis\n<|im_end|>\n<|im_start|>assistant\n"
    )
    assert ("echo b" in text_of(prompts[-1])) == (harness is LOOP)
    assert "You fix code." in text_of(prompts[0])
    assert '"required": ["command"]' in text_of(prompts[0])

    rollout.credit([1.0, 2.0, 3.0, 4.0])
    credited = [row.advantages[start] for row in rollout.rows for start, _ in row.spans]
    assert credited == [1, 2, 3, 4]


@pytest.mark.parametrize("history", ["template", "append"])
def test_a_reply_that_the_program_has_edited_starts_a_row(history):
    harness = program("ask([*TASK, {'role': 'assistant', 'content': ask(TASK)['content'] + '!'}, *TASK])")
    rollout, prompts = play(harness, [LAST, LAST], history=history)
    assert len(rollout.rows) == 2
    assert "42!<|im_end|>" in text_of(prompts[1])


def test_a_request_that_outgrows_the_context_is_truncated_and_graded():
    rollout, _ = play(LOOP, [[*ids_of(say("bash", command="seq 999")), END]], max_length=1500)
    assert (rollout.episode.truncated, rollout.episode.reward) == ("context", 0)


def test_a_later_request_that_the_template_refuses_costs_only_its_episode():
    harness = program("ask(TASK); ask([{'role': 'assistant', 'content': 'first'}])")
    strict = "{{ refuse() if messages[0].role == 'assistant' }}" + toy.CHATML
    player = TokenPlayer(quiz(harness), toy.Tokenizer(strict))
    (rollout,) = player.play(lambda prompt: (LAST, None), "quiz", 1, method="grpo")
    assert "template refuses" in rollout.episode.unscored
    assert not any(rollout.rows[0].mask)
