"""Plays a batch of SkyRL's through the token path."""

import asyncio
import functools
import uuid
from collections import defaultdict
from typing import Any

from skyrl.train.generators.base import GeneratorInterface
from skyrl.train.generators.utils import build_vllm_cache_salt, get_rollout_metrics

from sandgym.envs.env import Env
from sandgym.records import HarnessError, SetupError
from sandgym.rewards.advantages import summarise
from sandgym.runs.metrics import MetricSums, metrics
from sandgym.trainers.common import LOG_PREFIX, play_tokens, refuse_several_rows, with_record
from sandgym.trainers.skyrl_train.config import Config
from sandgym.training.chat import ChatTemplate
from sandgym.training.environments import fresh_env, group_seed, task_id_of
from sandgym.training.rows import Rollout, Sample, as_sample
from sandgym.training.token_episode import TokenEpisode, TokenSettings


class Generator(GeneratorInterface):
    """Its output has one more column than SkyRL's own: `advantages`, one for each token of a response."""

    def __init__(self, config: Config, tokenizer: Any, engine: Any, model_name: str | None) -> None:
        self.evaluated = MetricSums()
        self._config, self._engine, self._model_name = config, engine, model_name
        ours = config.sandgym
        arguments = with_record(ours.arguments, ours.record)
        if config.generator.max_turns != 1:  # SkyRL's default, which would end every episode at once.
            arguments.setdefault("max_turns", config.generator.max_turns)
        self._env = fresh_env(ours.env, arguments)
        if config.trainer.algorithm.loss_reduction == "sequence_mean":  # It gives each row one weight.
            refuse_several_rows(self._env, "loss_reduction=sequence_mean")
        template = ChatTemplate(tokenizer, dict(config.generator.chat_template_kwargs))
        self._settings = TokenSettings(
            template, history="append", tool_format=ours.tool_format, thinking_budget=ours.thinking_budget
        )

    async def generate(self, input_batch: dict[str, Any]) -> dict[str, Any]:
        """Play each row's task. A row needs `task_id`; its `prompt` and `env_class` are not used."""
        ids, parameters = input_batch["trajectory_ids"], input_batch["sampling_params"]
        is_training = input_batch["batch_metadata"].training_phase == "train"
        step = input_batch["batch_metadata"].global_step if is_training else None
        task_ids = [task_id_of(row) for row in input_batch["env_extras"]]
        env = self._env.clone()
        env.training_step = max(
            (input_batch["batch_metadata"].global_step or 0) - 1, 0
        )  # SkyRL counts from 1.
        rollouts = await self._play_all(env, task_ids, step, parameters)
        episodes = [rollout.episode for rollout in rollouts]
        if is_training:
            self._credit(rollouts, [each.instance_id for each in ids])
        output = _columns(rollouts, ids, with_logprobs=parameters.get("logprobs") is not None)
        logged = get_rollout_metrics(
            output["response_ids"], output["rewards"], loss_masks=output["loss_masks"]
        )
        if is_training:
            logged |= metrics(episodes, LOG_PREFIX)
        else:  # SkyRL would add up the means of an evaluation's batches.
            for episode in episodes:
                self.evaluated.add(episode)
        return output | {"rollout_metrics": logged}

    async def _play_all(
        self, env: Env, task_ids: list[str], step: int | None, parameters: dict[str, Any]
    ) -> list[Rollout]:
        plays = [asyncio.create_task(self._play(env, task_id, step, parameters)) for task_id in task_ids]
        try:
            return await asyncio.gather(*plays)
        finally:  # After a set-up fault in one, the others release their sandboxes.
            for play in plays:
                play.cancel()
            await asyncio.wait(plays)

    async def _play(self, env: Env, task_id: str, step: int | None, parameters: dict[str, Any]) -> Rollout:
        session = uuid.uuid4().hex
        try:
            return await play_tokens(
                TokenEpisode(env.clone(), self._settings, task_id, group_seed(task_id, step)),
                functools.partial(self._max_length, task_id, parameters["max_tokens"]),
                functools.partial(self._sample, session, parameters),
            )
        finally:
            await self._engine.finish_session(session)

    def _max_length(self, task_id: str, reply_length: int, prompt_length: int) -> int:
        limit = int(self._config.generator.max_input_length)
        if prompt_length > limit:
            raise SetupError(
                f"The prompt of {task_id} has {prompt_length} tokens, and a whole conversation may have "
                f"{limit}. Raise trainer.max_prompt_length, and generator.max_input_length if you set it."
            )
        return limit + reply_length

    async def _sample(self, session: str, parameters: dict[str, Any], prompt: list[int], room: int) -> Sample:
        request = {
            "prompt_token_ids": [prompt],
            "session_ids": [session],
            "sampling_params": parameters | {"max_tokens": min(room, parameters["max_tokens"])},
            "cache_salt": self._cache_salt(),
        }
        output = await self._engine.generate(request, model=self._model_name)
        reason = output["stop_reasons"][0]
        if reason not in ("stop", "length"):
            raise HarnessError(f"The engine ended the reply with {reason!r}.")
        logprobs = output.get("response_logprobs") or [None]
        return as_sample((output["response_ids"][0], logprobs[0], reason))

    def _cache_salt(self) -> Any:
        """Keeps the engine from reusing a prefix that older weights computed."""
        version = getattr(self._engine, "weight_version", None)
        if version is None or not self._config.generator.use_cache_salt:
            return None
        return build_vllm_cache_salt(version, self._model_name)

    def _credit(self, rollouts: list[Rollout], group_ids: list[str]) -> None:
        groups: dict[str, list[Rollout]] = defaultdict(list)
        for rollout, group_id in zip(rollouts, group_ids, strict=True):
            if rollout.episode.reward is not None:
                groups[group_id].append(rollout)
        if not groups:
            raise HarnessError(f"Every episode of the batch is unscored: {rollouts[0].episode.unscored}")
        for group in groups.values():
            advantages = self._config.sandgym.advantages([summarise(each.episode) for each in group])
            for rollout, turn_advantages in zip(group, advantages, strict=True):
                rollout.credit(turn_advantages)


def _columns(rollouts: list[Rollout], trajectory_ids: list[Any], *, with_logprobs: bool) -> dict[str, Any]:
    """SkyRL's step-wise output. It logs the reward of an episode's last row."""
    columns: dict[str, Any] = defaultdict(list)
    for rollout, trajectory_id in zip(rollouts, trajectory_ids, strict=True):
        for row in rollout.rows:
            start = row.prompt_length
            columns["prompt_token_ids"].append(row.ids[:start])
            columns["response_ids"].append(row.ids[start:])
            columns["loss_masks"].append(row.mask[start:])
            columns["advantages"].append(row.advantages[start:])
            columns["rewards"].append(rollout.episode.reward or 0.0)
            columns["stop_reasons"].append("length" if rollout.episode.truncated == "context" else "stop")
            columns["trajectory_ids"].append(trajectory_id)
            columns["is_last_step"].append(row is rollout.rows[-1])
            if with_logprobs:
                if row.logprobs is None:
                    raise SetupError("The engine was asked for log-probabilities, and returned none.")
                columns["rollout_logprobs"].append(row.logprobs[start:])
    return {"rollout_logprobs": None, **columns}
