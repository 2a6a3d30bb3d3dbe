"""Episodes written out as model text, and what `env.step` pays for them. Every adapter is held to these."""

import json

import pytest

import sandgym
from sandgym.policies.scripted import play_scripted

CODING_TASK, SEARCH_TASK = "blog-last-page", "invented-300-0-2"

#: Both environments, under both action spaces.
CASES = [
    pytest.param("search", "mcp", SEARCH_TASK, id="search-mcp"),
    pytest.param("search", "terminal", SEARCH_TASK, id="search-terminal", marks=pytest.mark.sandbox),
    pytest.param("coding", "mcp", CODING_TASK, id="coding-mcp", marks=pytest.mark.sandbox),
    pytest.param("coding", "terminal", CODING_TASK, id="coding-terminal", marks=pytest.mark.sandbox),
]


def say(name, /, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def replies_of(env, policy, task_id):
    episode = play_scripted(env, policy, task_id)
    return ["\n".join(say(call.name, **call.arguments) for call in turn.calls) for turn in episode.turns]


def script(name, actions, task_id):
    """Replies, and each one's reward. They earn turn credit or a penalty, so no plain 0 or 1 matches."""
    with sandgym.make_env(name, actions=actions, parser="tool_call") as env:
        replies = replies_of(env, "oracle" if name == "search" else "messy", task_id)
        replies.insert(1, "<tool_call>{broken</tool_call>")
        env.reset(options={"task_id": task_id})
        rewards = [env.step(reply)[1] for reply in replies]
        assert env.episode.success
    assert sum(rewards) not in (0, 1)
    return replies, rewards


def turn_of(chat):
    """Which reply a rendered ChatML prompt asks for."""
    return chat.count("<|im_start|>assistant") - 1
