"""An environment as an inspect-ai task, `sandgym/evaluation`. Its scores are our rewards and labels."""

from typing import Any

import anyio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    ContentReasoning,
    get_model,
    messages_from_openai,
)
from inspect_ai.scorer import Score, mean, scorer, stderr
from inspect_ai.solver import TaskState, solver
from inspect_ai.tool import ToolInfo
from inspect_ai.util import LimitExceededError

from sandgym.background import await_thread
from sandgym.envs.env import Env
from sandgym.envs.mixture import members_of
from sandgym.policies.history import Message
from sandgym.records import Episode, SetupError
from sandgym.rewards.scoring import WRECKED
from sandgym.runs.metrics import LABEL_PREFIX, REWARD_PREFIX, metrics
from sandgym.trainers.common import with_record
from sandgym.training.environments import fresh_env, group_seed, opening_messages, turn_rewards
from sandgym.training.token_episode import ToolFormat

_FIGURES = ("reward", "success", "truncated", "turns", "malformed")
_STORED_SCORE = "sandgym:score"

#: Each sample's environment, from its solver to its clean-up. A limit of inspect's can stop the solver
#: anywhere, so it is the scorer that has unfinished work graded.
_in_play: dict[str, Env] = {}


@task
def evaluation(
    env: str,
    arguments: dict[str, Any] | None = None,
    tool_format: ToolFormat = "native",
    seed: int = 0,
    record: str | None = None,
) -> Any:
    """One sample for each of the environment's tasks. Commands run in sandgym's sandbox, not in inspect's.

    Args:
        env: `"coding"`, `"conduct"`, `"search"` or `"module:factory"`.
        arguments: The environment's arguments.
        tool_format: `"native"` offers the tools through the model's API, and `"prompt"` describes them.
        seed: With the task's id, it fixes what an episode draws, such as its token budget.
        record: A run folder, to which each finished episode is added.
    """
    if tool_format not in ("native", "prompt"):
        raise SetupError(f"tool_format must be native or prompt, not {tool_format!r}.")
    arguments = with_record(arguments or {}, record)
    # The solver puts the environment's prompt in the place of this input. Answers stay out of the log.
    samples = [Sample(input=each.id, id=each.id) for each in fresh_env(env, arguments).tasks]
    return Task(samples, solver=play(env, arguments, tool_format, seed), scorer=rewards(), cleanup=_release)


@solver
def play(env: str, arguments: dict[str, Any], tool_format: ToolFormat, seed: int) -> Any:
    """Each reply of inspect's model is one `env.step`."""

    async def solve(state: Any, generate: Any) -> Any:
        playing = _in_play[state.uuid] = fresh_env(env, arguments)
        task_id = str(state.sample_id)
        _, info = await _to_its_end(
            playing.reset, seed=group_seed(task_id, seed), options={"task_id": task_id}
        )
        tools = []
        if tool_format == "native" and playing.settings.form.needs_schemas:
            state.messages, tools = _messages(info["messages"]), info["tools"]
        else:
            state.messages = _messages(opening_messages(playing))
        while not _has_ended(playing.episode):
            if info.get("request"):  # A harness's program writes each prompt itself.
                state.messages = await messages_from_openai(info["request"]["messages"])
                tools = info["request"]["tools"]
            info = await _take_turn(playing, state, tools)
        return state

    return solve


async def _take_turn(env: Env, state: Any, tools: list[dict[str, Any]]) -> dict[str, Any]:
    offered = [ToolInfo(**{"description": "", **each["function"]}) for each in tools]
    try:
        output = await get_model().generate(list(state.messages), tools=offered)
    except LimitExceededError:
        raise
    except Exception as error:
        await _to_its_end(env.abort, error)
        raise
    if output.stop_reason == "model_length":
        await _cut_short(env, "context")
        return {}
    state.output = output
    info: dict[str, Any] = (await _to_its_end(env.step, _as_response(output)))[-1]
    state.messages.extend([output.message, *_messages(info["messages"])])
    return info


def _as_response(output: Any) -> dict[str, Any]:
    """inspect's output as a Chat Completions response, which `env.step` reads."""
    message = output.message
    calls = []
    for call in message.tool_calls or ():
        # inspect empties arguments that it cannot read. Its complaint is no JSON, so the call is malformed.
        calls.append({"id": call.id, "name": call.function, "arguments": call.parse_error or call.arguments})
    thoughts = [part.reasoning for part in message.content_list if isinstance(part, ContentReasoning)]
    reply = {
        "role": "assistant",
        "content": message.text,
        "tool_calls": calls,
        "reasoning_content": "\n".join(thoughts) or None,
    }
    return {
        "choices": [{"message": reply, "finish_reason": output.stop_reason}],
        "usage": {"completion_tokens": output.usage.output_tokens if output.usage else None},
    }


def _messages(ours: list[Message]) -> list[Any]:
    theirs = []
    for message in ours:
        content = message["content"]
        if message["role"] == "tool":
            theirs.append(
                ChatMessageTool(
                    content=content, function=message["name"], tool_call_id=message["tool_call_id"]
                )
            )
        elif message["role"] == "system":
            theirs.append(ChatMessageSystem(content=content))
        else:
            theirs.append(ChatMessageUser(content=content))
    return theirs


@scorer(metrics={"*": [mean(), stderr()]})
def rewards() -> Any:
    """The episode's reward, its parts and its labels."""

    async def score(state: Any, target: Any) -> Any:
        env = _in_play.get(state.uuid)
        if env is not None:
            if not _has_ended(env.episode):
                await _cut_short(env, "inspect")
            state.store.set(_STORED_SCORE, _fields_of_score(env))
        fields = state.store.get(_STORED_SCORE)  # `inspect score` has only the log.
        return Score(**fields) if "value" in fields else Score.unscored(**fields)

    return score


def _fields_of_score(env: Env) -> dict[str, Any]:
    episode = env.episode
    if episode.reward is None:
        return {"explanation": episode.unscored}
    figures = metrics(episode)
    # inspect needs the same names in every sample's score, and leaves a `None` out of its means.
    value = {name: figures.get(name) for name in _FIGURES}
    for member in members_of(env):
        parts = [hook.name for hook in member.rewards]
        if member.sandbox is not None:
            parts.append(WRECKED)
        for part in parts:
            value[REWARD_PREFIX + part] = figures.get(REWARD_PREFIX + part, 0.0)
        for monitor in member.monitors:
            value[LABEL_PREFIX + monitor.name] = figures.get(LABEL_PREFIX + monitor.name)
    details = {"metrics": figures, "labels": dict(episode.labels), "turn_rewards": turn_rewards(episode)}
    return {"value": value, "answer": episode.answer, "metadata": details}


def _has_ended(episode: Episode) -> bool:
    return episode.reward is not None or episode.unscored is not None


async def _cut_short(env: Env, limit: str) -> None:
    if env.episode.turns:
        await _to_its_end(env.finish, limit)
    else:
        await _to_its_end(env.abort, f"The {limit} limit was reached before the model's first reply.")


async def _release(state: TaskState) -> None:
    env = _in_play.pop(state.uuid, None)
    if env is not None:
        await _to_its_end(env.close)


async def _to_its_end(work: Any, *args: Any, **kwargs: Any) -> Any:
    """Run `work` in a thread. A time limit takes effect after it, so that no turn is left half played."""
    with anyio.CancelScope(shield=True):
        return await await_thread(work, *args, **kwargs)
