"""SkyRL's own `main_base`, configuration and training loop. skyrl_on_cpu.py says what is replaced."""

import asyncio

import pytest
from skyrl.train.generators.utils import prepare_generator_input

from sandgym import HarnessError, SetupError
from sandgym.trainers.skyrl_train import Config
from sandgym.trainers.skyrl_train.generator import Generator
from tests.trainers.installed import on_cpu
from tests.trainers.installed.skyrl_on_cpu import Engine
from tests.trainers.scripts import CASES, script


def test_turn_credit_reaches_the_loss_and_unscored_episodes_do_not(tmp_path):
    on_cpu.prepare(tmp_path)
    overrides = [
        "trainer.override_entrypoint=tests.trainers.installed.skyrl_on_cpu",
        *(f"sandgym.env={on_cpu.MIXTURE}", "sandgym.scale=false", "sandgym.record=record"),
        *("data.train_data=[rows.jsonl]", "data.val_data=[rows.jsonl]", "data.dataloader.num_workers=0"),
        *("trainer.policy.model.path=model", "trainer.max_prompt_length=4000"),
        *("trainer.train_batch_size=2", "trainer.policy_mini_batch_size=2", "trainer.epochs=2"),
        *("trainer.eval_before_train=false", "trainer.eval_interval=2", "trainer.ckpt_interval=-1"),
        *("generator.n_samples_per_prompt=5", "generator.eval_n_samples_per_prompt=5"),
        *("trainer.logger=console", "trainer.resume_mode=none", f"trainer.log_path={tmp_path}"),
        *("trainer.placement.colocate_all=false", "trainer.enable_ray_gpu_monitor=false"),
        "generator.inference_engine.enable_ray_prometheus_stats=false",
    ]
    on_cpu.train(tmp_path, "skyrl.train.entrypoints.main_base", overrides)

    on_cpu.check_updates(tmp_path, on_cpu.TURN_CREDIT)
    first, second = on_cpu.noted(tmp_path, "logs")
    on_cpu.check_metrics(first)
    on_cpu.check_metrics(second, "eval/sandgym/")
    on_cpu.check_record(tmp_path, batches=3)


class Replaying(Engine):
    def __init__(self, replies):
        super().__init__({"": [replies]})


def generate(replies, name, task_id, *overrides):
    config = Config.from_cli_overrides([f"sandgym.env={name}", "trainer.max_prompt_length=30000", *overrides])
    row = {"prompt": [], "env_class": None, "env_extras": {"task_id": task_id}, "uid": "0"}
    batch, _ = prepare_generator_input([row], 2, {"max_tokens": 9000, "logprobs": 1}, "unused", "train", 1)
    return asyncio.run(Generator(config, on_cpu.TOKENIZER, Replaying(replies), None).generate(batch))


@pytest.mark.parametrize(("name", "actions", "task_id"), CASES)
def test_each_rollout_earns_what_env_step_pays(name, actions, task_id, sandboxes):
    replies, rewards = script(name, actions, task_id)
    output = generate(replies, name, task_id, f"sandgym.arguments.actions={actions}")
    assert output["rewards"] == pytest.approx([sum(rewards)] * 2)
    assert output["rollout_logprobs"][0] == [-0.5 * each for each in output["loss_masks"][0]]
    assert not sandboxes.open


def test_skyrls_turn_limit_applies_once_it_is_set():
    output = generate([on_cpu.ADD] * 3, on_cpu.SHOP, "pear", "generator.max_turns=2")
    assert output["rollout_metrics"]["sandgym/turns"] == 2


def test_a_prompt_over_skyrls_limit_is_refused():
    with pytest.raises(SetupError, match=r"Raise trainer\.max_prompt_length"):
        generate(on_cpu.SOLVES, on_cpu.SHOP, "pear", "trainer.max_prompt_length=512")


def test_a_loss_that_weighs_each_row_refuses_a_harness():
    with pytest.raises(SetupError, match="several rows"):
        generate(on_cpu.RIGHT, on_cpu.MIXTURE, "quiz", "trainer.algorithm.loss_reduction=sequence_mean")


def test_a_batch_with_no_scored_episode_stops_the_run():
    with pytest.raises(HarnessError, match="no engine"):
        generate(on_cpu.LOSES_ITS_ENGINE, on_cpu.SHOP, "pear")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainer.algorithm.advantage_estimator=rloo", "sandgym.method"),
        ("trainer.algorithm.dynamic_sampling.type=replace", "dynamic_sampling"),
        ("sandgym.method=ppo", "no advantage method"),
        ("sandgym.env=''", "Set sandgym.env"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_at_once(override, message):
    with pytest.raises(SetupError, match=message):
        Config.from_cli_overrides(["sandgym.env=search", override])
