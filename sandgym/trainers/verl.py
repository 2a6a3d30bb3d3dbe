"""verl's agent loop."""

import asyncio
import functools
import time
import uuid
from collections.abc import Callable
from typing import Any

from omegaconf import DictConfig, OmegaConf
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopMetrics, AgentLoopOutput

from sandgym.background import in_thread
from sandgym.records import HarnessError, SetupError
from sandgym.training.chat import ChatTemplate
from sandgym.training.environments import fresh_env, group_seed, task_id_of
from sandgym.training.rows import Rollout, Sample, as_sample
from sandgym.training.token_episode import Layout, TokenEpisode, ToolFormat


class AgentLoop(AgentLoopBase):
    """Plays the task that a row's `task_id` names. verl makes one for each episode, from its YAML entry."""

    def __init__(
        self, *args: Any, env: str, arguments: Any = None, tool_format: ToolFormat = "prompt", **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._make_env = functools.partial(fresh_env, env, _plain(arguments or {}))
        template = ChatTemplate(self.tokenizer, _plain(self.apply_chat_template_kwargs))
        self._layout = Layout(template, history="append", tool_format=tool_format)
        self._metrics = AgentLoopMetrics()
        self._from_server: dict[str, Any] = {}

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> AgentLoopOutput:
        task_id, request_id = task_id_of(row), uuid.uuid4().hex
        env = await self._off_the_loop(self._make_env)
        episode = TokenEpisode(env, self._layout, task_id, group_seed(task_id, row.get("uid")))
        try:
            await self._off_the_loop(episode.start)
            if len(episode.prompt) > self.rollout_config.prompt_length:
                raise SetupError(
                    f"The prompt of {task_id} has {len(episode.prompt)} tokens: raise data.max_prompt_length "
                    f"above {self.rollout_config.prompt_length}. verl would cut off the instructions."
                )
            episode.max_length = len(episode.prompt) + self.rollout_config.response_length
            while not episode.over:
                with episode.faults_unscored():
                    sample = await self._sample(episode, request_id, sampling_params)
                    await self._off_the_loop(episode.advance, sample)
        finally:
            await self._off_the_loop(episode.close)
        return self._output(episode.rollout(), with_logprobs=bool(sampling_params.get("logprobs")))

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
        first = {name: value for name, value in self._from_server.items() if name == "min_global_steps"}
        self._from_server |= output.extra_fields | first
        return as_sample((output.token_ids, output.log_probs or None))

    async def _off_the_loop(self, work: Callable[..., Any], *args: Any) -> Any:
        started = time.perf_counter()
        future = asyncio.wrap_future(in_thread(work, *args))
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            await asyncio.wait([future])  # Or a sandbox that is being opened would outlive the close.
            raise
        finally:
            self._metrics.tool_calls += time.perf_counter() - started

    def _output(self, rollout: Rollout, *, with_logprobs: bool) -> AgentLoopOutput:
        episode, row = rollout.episode, rollout.rows[0]
        start = row.prompt_length
        return AgentLoopOutput(
            prompt_ids=row.ids[:start],
            response_ids=row.ids[start:],
            response_mask=row.mask[start:],
            response_logprobs=row.logprobs[start:] if with_logprobs and row.logprobs else None,
            reward_score=episode.reward or 0.0,
            num_turns=2 * len(episode.turns),  # verl counts the messages of both sides.
            metrics=self._metrics,
            extra_fields=self._from_server
            | {
                "turn_scores": rollout.turn_rewards,
                "turn_spans": [(begin - start, end - start) for begin, end in row.spans],
                "reward_extra_info": {
                    "success": float(bool(episode.success) and episode.reward is not None),
                    "unscored": float(episode.reward is None),
                },
            },
        )


def _plain(config: Any) -> dict[str, Any]:
    return dict(OmegaConf.to_container(config, resolve=True) if isinstance(config, DictConfig) else config)
