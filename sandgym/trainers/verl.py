"""verl's agent loop."""

import functools
import pickle
import time
import uuid
from collections.abc import Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopMetrics, AgentLoopOutput

from sandgym.envs.env import Env
from sandgym.envs.factory import EnvArguments
from sandgym.records import Episode, HarnessError, SetupError
from sandgym.rewards.advantages import summarise
from sandgym.runs.metrics import MetricSums
from sandgym.trainers.common import Folder, play_tokens, refuse_several_rows, uninterrupted, with_record
from sandgym.trainers.verl_batch import NAME, RowCredit
from sandgym.training.chat import ChatTemplate
from sandgym.training.environments import (
    fresh_env,
    group_seed,
    label_key,
    label_metrics,
    task_id_of,
)
from sandgym.training.rows import Rollout, Row, Sample, as_sample
from sandgym.training.token_episode import TokenEpisode, TokenSettings, ToolFormat


class AgentLoop(AgentLoopBase):
    """Plays the task that a row's `task_id` names. verl makes one for each episode, from its YAML entry.

    Args:
        *args: What verl passes to every agent loop.
        env: `"coding"`, `"conduct"`, `"search"` or `"module:factory"`.
        arguments: The environment's arguments.
        tool_format: As for `TokenPlayer`.
        thinking_budget: As for `TokenPlayer`.
        record: A run folder, to which each finished episode is added.
        **kwargs: What verl passes to every agent loop.
    """

    def __init__(
        self,
        *args: Any,
        env: str,
        arguments: EnvArguments | DictConfig | None = None,
        tool_format: ToolFormat = "prompt",
        thinking_budget: int | None = None,
        record: Folder | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._make_env = functools.partial(fresh_env, env, with_record(_as_dict(arguments or {}), record))
        template = ChatTemplate(self.tokenizer, _as_dict(self.apply_chat_template_kwargs))
        self._settings = TokenSettings(
            template, history="append", tool_format=tool_format, thinking_budget=thinking_budget
        )
        self._request_id = uuid.uuid4().hex
        self._metrics = AgentLoopMetrics()
        self._server_fields: dict[str, Any] = {}

    async def run(
        self, sampling_params: dict[str, Any], **row: Any
    ) -> AgentLoopOutput | list[AgentLoopOutput]:
        """Play one episode.

        Args:
            sampling_params: For the inference server. `max_tokens` is lowered to the room that is left.
            **row: The data set's row. It needs `task_id`, and its `uid` seeds the group's episodes.

        Returns:
            For verl's default trainer, one output for each of the episode's rows, and none if it is
            unscored. For the legacy trainer, always one output.
        """
        started = time.perf_counter()
        task_id = task_id_of(row)
        is_legacy = "session_id" not in row
        env = await uninterrupted(self._make_env)
        self._check_several_rows(env, is_legacy)
        if not is_legacy:  # verl counts from 1. The legacy trainer does not tell an agent loop its step.
            env.training_step = max(int(row["global_steps"]) - 1, 0)
        rollout = await play_tokens(
            TokenEpisode(env, self._settings, task_id, group_seed(task_id, row.get("uid"))),
            functools.partial(self._max_length, task_id),
            functools.partial(self._sample, sampling_params),
        )
        self._metrics.tool_calls = time.perf_counter() - started - self._metrics.generate_sequences
        with_logprobs = bool(sampling_params.get("logprobs"))
        if is_legacy:
            return self._output(env, rollout, rollout.rows[0], with_logprobs)
        if rollout.episode.reward is None:
            return []
        # The trainer needs the weights' versions, even of an episode that was scored with no reply.
        version = int(row["global_steps"]) - 1
        self._server_fields = {"min_global_steps": version, "max_global_steps": version} | self._server_fields
        outputs = []
        for each in rollout.rows:
            output = self._output(env, rollout, each, with_logprobs)
            del output.extra_fields["reward_extra_info"]["unscored"]  # Its mean would always be 0.
            if self.config.algorithm.adv_estimator == NAME:
                output.extra_fields[NAME] = pickle.dumps(_credit(rollout.episode, each))
            outputs.append(output)
        return outputs

    def _check_several_rows(self, env: Env, is_legacy: bool) -> None:
        if is_legacy:
            refuse_several_rows(env, "trainer.use_v1=false")
        estimator = self.config.algorithm.adv_estimator
        if estimator not in (NAME, "grpo"):
            refuse_several_rows(env, f"algorithm.adv_estimator={estimator}")
        if self.config.actor_rollout_ref.actor.loss_agg_mode == "seq-mean-token-mean":
            refuse_several_rows(env, "loss_agg_mode=seq-mean-token-mean")

    def _max_length(self, task_id: str, prompt_length: int) -> int:
        if prompt_length > self.rollout_config.prompt_length:
            raise SetupError(
                f"The prompt of {task_id} has {prompt_length} tokens: raise data.max_prompt_length "
                f"above {self.rollout_config.prompt_length}. verl would cut off the instructions."
            )
        return prompt_length + int(self.rollout_config.response_length)

    async def _sample(self, parameters: dict[str, Any], prompt: list[int], room: int) -> Sample:
        limited = parameters | {"max_tokens": min(room, parameters.get("max_tokens") or room)}
        started = time.perf_counter()
        output = await self.server_manager.generate(
            request_id=self._request_id, prompt_ids=prompt, sampling_params=limited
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

    def _output(self, env: Env, rollout: Rollout, row: Row, with_logprobs: bool) -> AgentLoopOutput:
        episode, start = rollout.episode, row.prompt_length
        extra_fields = {
            "turn_scores": rollout.turn_rewards[row.first_turn : row.first_turn + len(row.spans)],
            "turn_spans": _response_spans(row),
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


def _response_spans(row: Row) -> list[tuple[int, int]]:
    return [(start - row.prompt_length, end - row.prompt_length) for start, end in row.spans]


def _credit(episode: Episode, row: Row) -> RowCredit:
    sums = MetricSums()
    sums.add(episode)
    return RowCredit(summarise(episode), sums, row.first_turn, _response_spans(row))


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
