"""SkyRL's trainer on the token path. `trainer.override_entrypoint=sandgym.trainers.skyrl_train` runs it."""

import sys
from typing import Any

import ray
from skyrl.backends.skyrl_train.inference_servers.utils import resolve_policy_model_name
from skyrl.train.entrypoints.main_base import BasePPOExp
from skyrl.train.utils import validate_cfg
from skyrl.train.utils.utils import initialize_ray

from sandgym.trainers.skyrl_train.config import Config
from sandgym.trainers.skyrl_train.generator import Generator
from sandgym.trainers.skyrl_train.trainer import TurnLevelTrainer

__all__ = ["Config", "Experiment", "main"]


class Experiment(BasePPOExp):
    """SkyRL's experiment, with sandgym's generator and trainer. It takes a `Config`."""

    def get_generator(self, cfg: Config, tokenizer: Any, inference_engine_client: Any) -> Generator:
        """The generator that plays sandgym's episodes. SkyRL calls this."""
        return Generator(cfg, tokenizer, inference_engine_client, resolve_policy_model_name(cfg))

    def get_trainer(self, **arguments: Any) -> TurnLevelTrainer:
        """The trainer that gives each turn its own advantage. SkyRL calls this."""
        return TurnLevelTrainer(**arguments)


def main() -> None:
    """Train, with SkyRL's overrides and `sandgym.*` from the command line."""
    overrides = [each for each in sys.argv[1:] if not each.startswith("trainer.override_entrypoint=")]
    config = Config.from_cli_overrides(overrides)
    validate_cfg(config)
    initialize_ray(config)
    ray.get(ray.remote(num_cpus=1)(_run).remote(config))


def _run(config: Config) -> None:
    Experiment(config).run()
