"""Registers the estimator and the trainer mode `sandgym` in verl. `VERL_USE_EXTERNAL_MODULES` names it.

verl gives an estimator only rewards, masks and group ids. They do not say which rows are one episode, or
what was a turn's reward and what the outcome's. So the trainer fetches that for it.
"""

import contextvars
import dataclasses
import pickle
from collections import defaultdict
from typing import Any, NamedTuple

import torch
import transfer_queue
from verl.trainer.ppo.core_algos import register_adv_est
from verl.trainer.ppo.v1 import PPOTrainerSync, register_trainer

from sandgym.records import SetupError
from sandgym.rewards.advantages import Summary
from sandgym.rewards.spans import token_advantages
from sandgym.runs.metrics import MetricSums
from sandgym.trainers.common import LOG_PREFIX, Estimator
from sandgym.trainers.verl_batch import NAME, RowCredit


class _Row(NamedTuple):
    place: int
    group: str
    episode: str
    credit: RowCredit


_batch: contextvars.ContextVar[tuple[Estimator, list[_Row]]] = contextvars.ContextVar("batch")


def turn_advantages(response_mask: Any, **_: Any) -> tuple[Any, Any]:
    """`sandgym.advantages`, with each turn's on its tokens. Returns verl's advantages and returns."""
    batch = _batch.get(None)
    if batch is None:
        raise SetupError(f"algorithm.adv_estimator={NAME} needs trainer.v1.trainer_mode={NAME}.")
    estimator, rows = batch
    groups: dict[str, dict[str, Summary]] = defaultdict(dict)
    for row in rows:
        groups[row.group][row.episode] = row.credit.summary
    by_episode: dict[str, list[float]] = {}
    for group in groups.values():
        by_episode.update(zip(group, estimator.advantages(list(group.values())), strict=True))
    advantages = torch.zeros_like(response_mask, dtype=torch.float32)
    for row in rows:
        first, spans = row.credit.first_turn, row.credit.spans
        in_row = by_episode[row.episode][first : first + len(spans)]
        advantages[row.place] = torch.tensor(token_advantages(in_row, spans, advantages.shape[1]).values)
    advantages *= response_mask  # verl's rejection sampling may have masked more.
    return advantages, advantages


class TurnLevelTrainer(PPOTrainerSync):
    """verl's default trainer, which also feeds our estimator and logs `sandgym.metrics`."""

    def __init__(self, config: Any) -> None:
        if config.algorithm.adv_estimator != NAME:
            raise SetupError(f"trainer.v1.trainer_mode={NAME} needs algorithm.adv_estimator={NAME}.")
        if config.algorithm.use_kl_in_reward:
            raise SetupError(
                f"The estimator {NAME} would ignore algorithm.use_kl_in_reward. "
                "Use actor_rollout_ref.actor.use_kl_loss."
            )
        self._estimator = _estimator_of(config)
        config.trainer.v1.trainer_mode = "sync"  # verl takes any other name for an asynchronous mode.
        super().__init__(config)

    def _compute_advantage(self, batch: Any, metrics: dict[str, Any]) -> Any:
        rows = _rows_of(batch)
        metrics.update(self._episode_metrics(rows))
        token = _batch.set((self._estimator, rows))
        try:
            return super()._compute_advantage(batch, metrics)
        finally:
            _batch.reset(token)

    def _episode_metrics(self, rows: list[_Row]) -> dict[str, float]:
        sums = MetricSums()
        for episode_sums in {row.episode: row.credit.metrics for row in rows}.values():
            sums.merge(episode_sums)
        # An unscored episode sends no row, so it is counted by its absence.
        groups = self.config.data.train_batch_size // self.parameter_sync_step
        sums.episodes = max(sums.episodes, groups * self.config.actor_rollout_ref.rollout.n)
        return {LOG_PREFIX + name: value for name, value in sums.means().items()}


def _estimator_of(config: Any) -> Estimator:
    settings = dict(config.get(NAME) or {})
    known = [field.name for field in dataclasses.fields(Estimator)]
    for name in settings:
        if name not in known:
            raise SetupError(f"There is no setting {NAME}.{name}. They are: {', '.join(known)}.")
    return Estimator(**settings)


def _rows_of(batch: Any) -> list[_Row]:
    """The batch's rows, less verl's padding. Their keys have the form `GROUP_EPISODE_ROW`."""
    fetched = transfer_queue.kv_batch_get(
        keys=batch.keys, partition_id=batch.partition_id, select_fields=["extra_fields"]
    )
    rows = []
    for place, extra_fields in enumerate(fetched.pop("extra_fields").tolist()):
        if batch.tags[place].get("is_padding"):
            continue
        if NAME not in extra_fields:
            raise SetupError(
                f"The estimator {NAME} takes only rows from sandgym.trainers.verl.AgentLoop. "
                "Check default_agent_loop, and the data set's agent_name."
            )
        episode = batch.keys[place].rpartition("_")[0]
        rows.append(_Row(place, episode.rpartition("_")[0], episode, pickle.loads(extra_fields[NAME])))
    return rows


register_adv_est(NAME)(turn_advantages)
register_trainer(NAME)(TurnLevelTrainer)
