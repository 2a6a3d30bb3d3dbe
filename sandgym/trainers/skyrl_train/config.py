"""SkyRL's configuration, with a section `sandgym`."""

import dataclasses
import operator
from typing import Any

from skyrl.train.config import SkyRLTrainConfig

from sandgym.records import SetupError
from sandgym.trainers.common import Estimator
from sandgym.training.token_episode import ToolFormat

_OUR_ADVANTAGES = "sandgym.method chooses the advantages"
_NOT_SAMPLED = "the token path keeps only the sampled ids and their log-probabilities"

#: Settings that would be ignored or would misplace the advantages: the value that works, and why.
_FIXED: dict[str, tuple[object, str]] = {
    "trainer.algorithm.advantage_estimator": ("grpo", _OUR_ADVANTAGES),
    "trainer.algorithm.grpo_norm_by_std": (True, "set sandgym.scale"),
    "trainer.algorithm.use_kl_in_reward": (False, "use trainer.algorithm.use_kl_loss"),
    "trainer.algorithm.dynamic_sampling.type": (None, "it would part rows from their advantages"),
    "trainer.critic.model.path": (None, _OUR_ADVANTAGES),
    "generator.merge_stepwise_output": (False, "turns are already joined where they can be"),
    "generator.zero_reward_on_non_stop": (False, "an episode that is cut for length is graded"),
    "generator.apply_overlong_filtering": (False, "an episode that is cut for length is graded"),
    "generator.chat_template.name_or_path": (None, "the token path uses the tokenizer's own template"),
    "generator.vision_language_generator": (False, "the environments give only text"),
    "generator.inference_engine.enable_return_routed_experts": (False, _NOT_SAMPLED),
    "generator.inference_engine.enable_return_sample_support_set": (False, _NOT_SAMPLED),
}


@dataclasses.dataclass
class SandgymConfig(Estimator):
    """The environment, beside the arguments of `sandgym.advantages`.

    Args:
        env: `"coding"`, `"conduct"`, `"search"` or `"module:factory"`.
        arguments: The environment's arguments.
        tool_format: As for `TokenPlayer`.
        record: A run folder, to which each finished episode is added.
        thinking_budget: As for `TokenPlayer`.
    """

    env: str = ""
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    tool_format: ToolFormat = "prompt"
    record: str | None = None
    thinking_budget: int | None = None


@dataclasses.dataclass
class Config(SkyRLTrainConfig):
    """SkyRL's training configuration, with one more section.

    Args:
        sandgym: The environment and the advantage method, set as `sandgym.env=coding` and so on.
    """

    sandgym: SandgymConfig = dataclasses.field(default_factory=SandgymConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.sandgym.env:
            raise SetupError("Set sandgym.env to coding, conduct, search or module:factory.")
        for name, (value, reason) in _FIXED.items():
            if operator.attrgetter(name)(self) != value:
                raise SetupError(f"Leave {name} at {value}: {reason}.")
        # Only in this mode does SkyRL let an episode be several rows, as a harness's may be.
        self.generator.step_wise_trajectories = True
