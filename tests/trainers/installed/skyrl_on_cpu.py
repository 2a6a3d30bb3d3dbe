"""Our entry point for SkyRL, less what needs a GPU: the inference engine, and the policy's FSDP workers."""

import sys
from unittest import mock

import torch
from skyrl.backends.skyrl_train.distributed.dispatch import WorkerOutput
from skyrl.backends.skyrl_train.utils.ppo_utils import ppo_policy_loss
from skyrl.train.entrypoints.main_base import BasePPOExp
from skyrl.train.trainer import RayPPOTrainer
from skyrl.train.utils.tracking import Tracking

from sandgym.trainers import skyrl_train
from tests.trainers.installed.on_cpu import Policy, Scripts, note

RUN = skyrl_train._run


class Engine(Scripts):
    async def generate(self, request, model):
        ids = self.reply(request["session_ids"][0], request["prompt_token_ids"][0])
        kept = ids[: request["sampling_params"]["max_tokens"]]
        reason = "stop" if kept == ids else "length"
        return {"response_ids": [kept], "response_logprobs": [[-0.5] * len(kept)], "stop_reasons": [reason]}

    async def finish_session(self, session):
        self.sessions.pop(session, None)


class Workers(Policy):
    def __init__(self, config):
        super().__init__()
        self.config = config

    def _log_probs(self, batch):
        """SkyRL pads on the left, and takes the last tokens of each sequence for its response."""
        width = batch.metadata["response_length"]
        rows = []
        for ids, attended in zip(batch["sequences"], batch["attention_mask"].bool(), strict=True):
            values = self.log_probs(ids[attended])[:-1][-width:]
            rows.append(torch.nn.functional.pad(values, (width - len(values), 0)))
        return torch.stack(rows)

    def stage_data(self, model, batch, boundaries):
        return [batch[start:end] for start, end in boundaries]

    def forward(self, model, batch):
        return WorkerOutput(loss_fn_outputs=[{"logprobs": row} for row in self._log_probs(batch).tolist()])

    def forward_backward_from_staged(self, model, batch):
        mask, advantages = batch["loss_mask"], batch["advantages"]
        loss, _ = ppo_policy_loss(
            self._log_probs(batch), batch["action_log_probs"], advantages, self.config, mask
        )
        # SkyRL has divided the advantages by the number of trained tokens.
        self.update(loss, batch["sequences"][:, -mask.shape[1] :], mask, advantages * mask.sum())
        return WorkerOutput(metrics={"policy_loss": loss.item()})


def _build_models(self, *classes):
    workers = Workers(self.cfg.trainer.algorithm)
    self.dispatch = mock.Mock(
        stage_data=workers.stage_data,
        forward=workers.forward,
        forward_from_staged=workers.forward,
        forward_backward_from_staged=workers.forward_backward_from_staged,
        optim_step=lambda model: None,
        get_lcm_dp_size=lambda: 2,  # So that a batch of 11 rows is padded.
        get_timing_metrics=dict,
        save_weights_for_sampler=mock.AsyncMock(),
    )


def _run(config):
    sys.modules["skyrl.backends.skyrl_train.workers.fsdp.fsdp_worker"] = mock.Mock()  # It imports flash-attn.
    BasePPOExp.get_inference_client = lambda self: Engine()
    RayPPOTrainer.build_models = _build_models
    Tracking.log = lambda self, data, **_: note("logs", data)
    RUN(config)


def main():
    skyrl_train._run = _run
    skyrl_train.main()
