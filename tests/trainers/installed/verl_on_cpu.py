"""Replaces what needs a GPU in verl's default trainer: the inference servers, and the actor's FSDP workers.

`VERL_USE_EXTERNAL_MODULES` loads it into each of verl's processes.
"""

from unittest import mock

import torch
import transfer_queue
from tensordict import TensorDict
from verl.trainer.ppo import core_algos
from verl.trainer.ppo.v1 import trainer_base
from verl.utils.config import omega_conf_to_dataclass
from verl.workers.rollout.replica import TokenOutput

from tests.trainers.installed.on_cpu import Policy, Scripts


class Server(Scripts):
    async def generate(self, request_id, prompt_ids, sampling_params):
        ids = self.reply(request_id, prompt_ids)[: sampling_params["max_tokens"]]
        versions = {"min_global_steps": 0, "max_global_steps": 0}
        return TokenOutput(token_ids=ids, log_probs=[-0.5] * len(ids), extra_fields=versions)


class Actor(Policy):
    _dispatch_info = {"actor": [0]}

    def __init__(self, config):
        super().__init__()
        self.config = omega_conf_to_dataclass(config)

    def compute_log_prob(self, batch):
        with torch.no_grad():
            log_probs = self._forward(_get(batch, "input_ids"))
        fields = TensorDict({"log_probs": log_probs, "entropy": log_probs * 0}, batch_size=len(batch))
        return transfer_queue.kv_batch_put(keys=batch.keys, partition_id=batch.partition_id, fields=fields)

    def update_actor(self, batch):
        data = _get(batch, "input_ids", "responses", "response_mask", "old_log_probs", "advantages")
        lengths = data["responses"].offsets().diff().tolist()
        log_probs = []
        for ids, length in zip(data["input_ids"].unbind(), lengths, strict=True):
            log_probs.append(self.log_probs(ids)[-length - 1 : -1])
        padded = data.to_padded_tensor()
        loss, _ = core_algos.get_policy_loss_fn("vanilla")(
            old_log_prob=padded["old_log_probs"],
            log_prob=torch.nn.utils.rnn.pad_sequence(log_probs, batch_first=True),
            advantages=padded["advantages"],
            response_mask=padded["response_mask"].bool(),
            config=self.config,
        )
        norm = self.update(loss, padded["responses"], padded["response_mask"], padded["advantages"])
        return {"metrics": {"mfu": [0.0], "grad_norm": [norm]}}

    def _forward(self, data):
        rows = [self.log_probs(ids) for ids in data["input_ids"].unbind()]
        return torch.nested.as_nested_tensor(rows, layout=torch.jagged)


def _get(batch, *fields):
    return transfer_queue.kv_batch_get(
        keys=batch.keys, partition_id=batch.partition_id, select_fields=list(fields)
    )


def _setup(self):
    self._init_tokenizer()
    self._init_dataloader()
    self._init_dump_executor()
    self._init_resource_pool_mgr()
    self.actor_rollout_wg = Actor(self.config.actor_rollout_ref.actor)
    self.reward_loop_manager = trainer_base.RewardLoopManager(config=self.config)
    self.llm_server_manager = mock.Mock(get_client=Server)
    self.checkpoint_manager = mock.Mock()
    self._load_checkpoint()


trainer_base.PPOTrainer._setup = _setup
