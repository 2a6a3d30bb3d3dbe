"""SkyRL's trainer, with the generator's advantages in place of its own.

A function in SkyRL's registry of estimators would not do. It sees no loss mask, so it cannot tell an unscored
episode from a failed one, and of an episode with several rows it sees only the last.
"""

from typing import Any

import torch
from skyrl.train.trainer import RayPPOTrainer

from sandgym.runs.metrics import MetricSums
from sandgym.trainers.common import LOG_PREFIX


class TurnLevelTrainer(RayPPOTrainer):
    def convert_to_training_input(self, generator_output: dict[str, Any], uids: list[str]) -> Any:
        batch = super().convert_to_training_input(generator_output, uids)
        in_response = batch["response_mask"].bool()
        advantages = torch.zeros_like(in_response, dtype=torch.float32)
        for place, values in enumerate(generator_output["advantages"]):  # Rows of padding keep their 0.
            advantages[place, in_response[place]] = torch.tensor(values, dtype=torch.float32)
        batch["advantages"] = advantages
        return batch

    def compute_advantages_and_returns(self, data: Any) -> Any:
        data["returns"] = data["advantages"]
        trained = data["advantages"][data["loss_mask"] > 0]
        if len(trained):
            self.all_metrics["loss/avg_raw_advantages"] = trained.mean().item()
            self.all_metrics["loss/avg_raw_advantages_abs"] = trained.abs().mean().item()
        return data

    def _execute_forward_pass(
        self, model: str, batch: Any, key: str, mini_batch_boundaries: list[tuple[int, int]] | None
    ) -> Any:
        # SkyRL pads a mini-batch that does not divide among the ranks, and keeps the padding's outputs,
        # which shifts every later row's log-probabilities. One pass over the whole batch does not.
        ranks = self.dispatch.get_lcm_dp_size()
        if any((end - start) % ranks for start, end in mini_batch_boundaries or ()):
            mini_batch_boundaries = None
        return super()._execute_forward_pass(model, batch, key, mini_batch_boundaries)

    async def eval(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        sums = self.generator.evaluated = MetricSums()
        logged: dict[str, float] = await super().eval(*args, **kwargs)
        return logged | {f"eval/{LOG_PREFIX}{name}": value for name, value in sums.means().items()}
