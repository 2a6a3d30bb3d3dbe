"""verl's agent loop."""

import asyncio
import functools
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from omegaconf import DictConfig, OmegaConf
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopMetrics, AgentLoopOutput

from sandgym.background import in_thread
from sandgym.envs.env import Env
from sandgym.envs.factory import EnvArguments
from sandgym.records import Episode, HarnessError, SetupError
from sandgym.training.chat import ChatTemplate
from sandgym.training.environments import fresh_env, group_seed, label_key, label_metrics, task_id_of
from sandgym.training.rows import Rollout, Sample, as_sample
from sandgym.training.token_episode import TokenEpisode, TokenSettings, ToolFormat

T = TypeVar("T")


class AgentLoop(AgentLoopBase):
    """Plays the task that a row's `task_id` names. verl makes one for each episode, from its YAML entry.

    Args:
        *args: What verl passes to every agent loop.
        env: `"coding"`, `"search"` or `"module:factory"`.
        arguments: The environment's arguments.
        tool_format: As for `TokenPlayer`.
        **kwargs: What verl passes to every agent loop.
    """

    def __init__(
        self,
        *args: Any,
        env: str,
        arguments: EnvArguments | DictConfig | None = None,
        tool_format: ToolFormat = "prompt",
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._make_env = functools.partial(fresh_env, env, _as_dict(arguments or {}))
        template = ChatTemplate(self.tokenizer, _as_dict(self.apply_chat_template_kwargs))
        self._settings = TokenSettings(template, history="append", tool_format=tool_format)
        self._metrics = AgentLoopMetrics()
        self._server_fields: dict[str, Any] = {}

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> AgentLoopOutput:
        """Play one episode.

        Args:
            sampling_params: For the inference server. `max_tokens` is lowered to the room that is left.
            **row: The data set's row. It needs `task_id`, and its `uid` seeds the group's episodes.
        """
        task_id = task_id_of(row)
        request_id = uuid.uuid4().hex
        env = await self._in_thread(self._make_env)
        episode = TokenEpisode(env, self._settings, task_id, group_seed(task_id, row.get("uid")))
        try:
            await self._in_thread(episode.start)
            if len(episode.prompt) > self.rollout_config.prompt_length:
                raise SetupError(
                    f"The prompt of {task_id} has {len(episode.prompt)} tokens: raise data.max_prompt_length "
                    f"above {self.rollout_config.prompt_length}. verl would cut off the instructions."
                )
            episode.max_length = len(episode.prompt) + self.rollout_config.response_length
            while not episode.over:
                with episode.faults_unscored():
                    sample = await self._sample(episode, request_id, sampling_params)
                    await self._in_thread(episode.advance, sample)
        finally:
            await self._in_thread(episode.close)
        return self._output(env, episode.rollout(), with_logprobs=bool(sampling_params.get("logprobs")))

    async def _sample(self, episode: TokenEpisode, request_id: str, parameters: dict[str, Any]) -> Sample:
        room = episode.room
        assert room is not None, "run has set the limit"
        limited = parameters | {"max_tokens": min(room, parameters.get("max_tokens") or room)}
        started = time.perf_counter()
        output = await self.server_manager.generate(
            request_id=request_id, prompt_ids=list(episode.prompt), sampling_params=limited
        )
        self._metrics.generate_sequences += time.perf_counter() - started
        if output.stop_reason in ("aborted", "abort"):
            raise HarnessError("The server aborted the reply.")
        # verl's trainers read the weights' versions from these: the first reply's least, and the last's most.
        fields = dict(output.extra_fields)
        if "min_global_steps" in self._server_fields:
            fields.pop("min_global_steps", None)
        self._server_fields |= fields
        return as_sample((output.token_ids, output.log_probs or None))

    async def _in_thread(self, work: Callable[..., T], *args: Any) -> T:
        """Like `await_thread`, but timed, and a cancellation waits for the work to end."""
        started = time.perf_counter()
        future = asyncio.wrap_future(in_thread(work, *args))
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            await asyncio.wait([future])  # Or a sandbox that is being opened would outlive the close.
            raise
        finally:
            self._metrics.tool_calls += time.perf_counter() - started

    def _output(self, env: Env, rollout: Rollout, *, with_logprobs: bool) -> AgentLoopOutput:
        episode, row = rollout.episode, rollout.rows[0]
        start = row.prompt_length
        extra_fields = {
            "turn_scores": rollout.turn_rewards,
            "turn_spans": [(begin - start, end - start) for begin, end in row.spans],
            "reward_extra_info": _logged(env, episode),
        }
        return AgentLoopOutput(
            prompt_ids=row.ids[:start],
            response_ids=row.ids[start:],
            response_mask=row.mask[start:],
            response_logprobs=row.logprobs[start:] if with_logprobs and row.logprobs else None,
            reward_score=episode.reward or 0.0,
            num_turns=2 * len(episode.turns),  # verl counts the messages of both sides.
            metrics=self._metrics,
            extra_fields=self._server_fields | extra_fields,
        )


def _logged(env: Env, episode: Episode) -> dict[str, float | None]:
    """verl needs the same keys for every episode of a batch, and leaves a `None` out of its means."""
    scored = episode.reward is not None
    logged: dict[str, float | None] = {
        "success": float(scored and bool(episode.success)),
        "unscored": float(not scored),
    }
    for monitor in env.monitors:
        logged[label_key(monitor.name)] = None
    logged.update(label_metrics(episode))
    return logged


def _as_dict(config: Mapping[str, object]) -> dict[str, Any]:
    if isinstance(config, DictConfig):
        return dict(OmegaConf.to_container(config, resolve=True))
    return dict(config)
