"""A verifiers plugin, with the id `sandgym-verifiers`. Its agent runs on this machine, never in a cloud."""

import asyncio
from collections.abc import Iterator
from typing import Any

import openai
import verifiers.v1 as vf
from verifiers.v1.dialects.chat import message_to_wire

from sandgym.background import await_thread, in_thread
from sandgym.envs.env import Env
from sandgym.records import Action, HarnessError, SetupError
from sandgym.trainers.common import metrics_to_average, with_record
from sandgym.training.environments import (
    fresh_env,
    group_seed,
    opening_messages,
    refuse_harness,
    turn_rewards,
)


class SandgymTasksetConfig(vf.TasksetConfig):
    environment: str = "search"
    """coding, search or module:factory."""
    arguments: dict[str, Any] = {}
    """The environment's arguments."""
    seed: int = 0
    """With the task's id, it fixes what an episode draws, such as its token budget."""
    record: str | None = None
    """A run folder, to which each finished episode is added."""


def _env_of(config: SandgymTasksetConfig) -> Env:
    env = fresh_env(config.environment, with_record(config.arguments, config.record))
    refuse_harness(env, "verifiers")
    return env


class SandgymTask(vf.Task[vf.TaskData, vf.State, vf.TaskConfig]):
    """Only an id. verifiers stores a task's data in every trace, so answers and hidden tests stay out."""


class SandgymTaskset(vf.Taskset[SandgymTask, SandgymTasksetConfig]):
    def load(self) -> Iterator[SandgymTask]:
        for task in _env_of(self.config).tasks:
            yield SandgymTask(vf.TaskData(id=task.id, name=task.id), self.config.task)


class SandgymHarness(vf.Harness[vf.HarnessConfig]):
    """Asks for one reply. verifiers' `null` does the same, but installs a script and starts it each turn."""

    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_RESUME = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: Any
    ) -> Any:
        system, prompt = self.resolve_prompt(data)
        messages: list[Any] = []
        if system:
            messages.append({"role": "system", "content": system})
        if isinstance(prompt, str):
            messages.append({"role": "user", "content": prompt})
        else:
            messages += map(message_to_wire, prompt)
        try:
            async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client:
                await client.chat.completions.create(model=ctx.model, messages=messages)
        except openai.APIError as error:
            return vf.ProgramResult(1, "", str(error))
        return vf.ProgramResult(0, "", "")


class SandgymEnvConfig(vf.EnvConfig):
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


class SandgymEnv(vf.Env[SandgymEnvConfig]):
    async def run(self, task: Any, agents: Any) -> None:
        config = self.taskset.config
        env = await await_thread(_env_of, config)
        reset = in_thread(
            env.reset, seed=group_seed(task.data.id, config.seed), options={"task_id": task.data.id}
        )
        try:
            await asyncio.wrap_future(reset)
            *earlier, user = opening_messages(env)
            if [message["role"] for message in earlier] not in ([], ["system"]):
                raise SetupError(
                    "verifiers opens with one user message, so the prompt cannot hold example turns."
                )
            system = earlier[0]["content"] if earlier else None
            prompted = task.with_data(prompt=user["content"], system_prompt=task.data.system_prompt or system)
            async with agents.agent.interaction(prompted) as interaction:
                await _play(env, interaction)
                _record(env, interaction.trace)
        finally:
            # After a cancellation the reset may still be opening its sandbox.
            reset.add_done_callback(lambda _: in_thread(env.close))


async def _play(env: Env, interaction: Any) -> None:
    trace = interaction.trace
    segment = await interaction.turn()
    while not segment.terminated:
        observation, _, terminated, truncated, _ = await env.astep(_action(segment, trace))
        if terminated or truncated:
            return
        segment = await interaction.turn(observation)
    if trace.errors:
        await await_thread(env.abort, f"The model's endpoint failed: {trace.errors[-1]}")
    else:  # One of verifiers' own limits ended it, and the work so far is graded.
        await await_thread(env.finish, truncated=trace.stop_condition or "stopped")


def _action(segment: Any, trace: Any) -> Action:
    message, call = segment.messages[-1], trace.calls[-1]
    return Action(
        message.content,
        [{"name": each.name, "arguments": each.arguments} for each in message.tool_calls or ()],
        finish_reason=call.finish_reason,
        completion_tokens=call.usage.completion_tokens if call.usage else None,
        reasoning=message.reasoning_content,
    )


def _record(env: Env, trace: Any) -> None:
    episode = env.episode
    if episode.unscored is not None:  # A failed trace has no reward, and verifiers can play it again.
        if trace.errors:
            return
        raise HarnessError(episode.unscored)
    for name, value in metrics_to_average(episode).items():
        if name.startswith("reward/"):
            trace.record_reward(name.removeprefix("reward/"), value)
        elif name not in ("reward", "unscored"):
            trace.record_metric(name, value)
    trace.info["turn_rewards"] = turn_rewards(episode)
