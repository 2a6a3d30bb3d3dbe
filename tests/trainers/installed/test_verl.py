"""verl's own `main_ppo`, less what verl_on_cpu.py replaces; then the legacy trainer's `AgentLoopWorker`."""

import asyncio

import numpy as np
import pytest
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf
from verl.experimental.agent_loop.agent_loop import AgentLoopWorker
from verl.protocol import DataProto
from verl.trainer.ppo.metric_utils import process_validation_metrics
from verl.trainer.ppo.reward import extract_reward
from verl.workers.rollout.replica import TokenOutput

from sandgym import SetupError
from sandgym.trainers.verl_plugin import TurnLevelTrainer, turn_advantages
from tests.trainers.installed import on_cpu
from tests.trainers.installed.tiny import tiny_model, tiny_tokenizer
from tests.trainers.labelled import LABELLED_SHOP
from tests.trainers.scripts import CASES, CODING_TASK, say, script, turn_of

SHOP = "tests.envs.shop:make"
ADD, SUBMIT = say("add", item="pear"), say("submit")
TOKENIZER = tiny_tokenizer(ADD, SUBMIT)


def train(home, *more):
    on_cpu.prepare(home)
    entry = {"_target_": "sandgym.trainers.verl.AgentLoop", "env": on_cpu.MIXTURE, "record": "record"}
    OmegaConf.save([{"name": "sandgym", **entry}], home / "agents.yaml")
    rollout = [
        *("name=vllm", "n=5", "val_kwargs.n=5", "log_prob_micro_batch_size_per_gpu=1", "agent.num_workers=1"),
        *("agent.agent_loop_config_path=agents.yaml", "agent.default_agent_loop=sandgym"),
    ]
    overrides = [
        *(f"actor_rollout_ref.rollout.{each}" for each in rollout),
        *("actor_rollout_ref.model.path=model", "actor_rollout_ref.actor.ppo_mini_batch_size=2"),
        "actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=1",
        *("data.train_files=rows.jsonl", "data.val_files=rows.jsonl", "data.dataloader_num_workers=0"),
        *("data.train_batch_size=2", "data.max_prompt_length=4000", "data.max_response_length=1000"),
        *("trainer.n_gpus_per_node=1", "trainer.total_epochs=2", "trainer.logger=[file]"),
        *("trainer.val_before_train=false", "trainer.test_freq=2", "reward.num_workers=0"),
        "transfer_queue.backend.SimpleStorage.num_data_storage_units=1",
    ]
    on_cpu.train(
        home,
        "verl.trainer.main_ppo",
        [*overrides, *more],
        VERL_USE_EXTERNAL_MODULES="sandgym.trainers.verl_plugin,tests.trainers.installed.verl_on_cpu",
        VERL_FILE_LOGGER_PATH=str(home / "logs.jsonl"),
    )
    return [line["data"] for line in on_cpu.noted(home, "logs")]


def test_turn_credit_reaches_the_loss_and_unscored_episodes_do_not(tmp_path):
    ours = ["algorithm.adv_estimator=sandgym", "trainer.v1.trainer_mode=sandgym", "+sandgym.scale=false"]
    first, second = train(tmp_path, *ours)
    on_cpu.check_updates(tmp_path, on_cpu.TURN_CREDIT)
    on_cpu.check_metrics(first)
    on_cpu.check_metrics(second)
    assert second["val-aux/pear/label/bought/mean@3"] == pytest.approx(2 / 3)
    on_cpu.check_record(tmp_path, batches=3)


def test_verls_own_grpo_leaves_unscored_episodes_out_of_its_baseline(tmp_path):
    train(tmp_path, "algorithm.adv_estimator=grpo", "algorithm.norm_adv_by_std_in_grpo=false")
    on_cpu.check_updates(tmp_path, on_cpu.EPISODE_CREDIT)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algorithm.adv_estimator=gae", "needs algorithm.adv_estimator"),
        ("algorithm.use_kl_in_reward=true", "use_kl_loss"),
        ("+sandgym.method=ppo", "no advantage method"),
        ("+sandgym.scaled=false", "no setting sandgym.scaled"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_at_once(override, message):
    with initialize_config_module("verl.trainer.config", version_base=None):
        config = compose("ppo_trainer", ["algorithm.adv_estimator=sandgym", override])
    with pytest.raises(SetupError, match=message):
        TurnLevelTrainer(config)


def test_the_estimator_names_the_trainer_mode_that_it_needs():
    with pytest.raises(SetupError, match="trainer_mode=sandgym"):
        turn_advantages(response_mask=None)


class Server:
    """Gives each new request id the next list of replies, a character at a time as no encoder would."""

    def __init__(self, scripts):
        self.scripts, self.given = iter(scripts), {}

    async def generate(self, request_id, prompt_ids, sampling_params):
        if request_id not in self.given:
            self.given[request_id] = next(self.scripts)
        turn = turn_of(TOKENIZER.decode(prompt_ids))
        reply = self.given[request_id][turn]
        if callable(reply):
            reply = await reply()
        ids = spelled([reply])[: sampling_params["max_tokens"]]
        versions = {"min_global_steps": turn, "max_global_steps": turn}
        return TokenOutput(token_ids=ids, log_probs=[-0.5] * len(ids), extra_fields=versions)


def spelled(replies):
    pieces = [piece for reply in replies for piece in [*reply, TOKENIZER.eos_token]]
    return [number for piece in pieces for number in TOKENIZER.encode(piece)]


@pytest.fixture
def generate(tmp_path):
    TOKENIZER.save_pretrained(tmp_path)
    tiny_model(TOKENIZER).save_pretrained(tmp_path)

    async def run(scripts, name, task_id, prompt_length=8192, response_length=16_384, **arguments):
        entry = {"_target_": "sandgym.trainers.verl.AgentLoop", "env": name, "arguments": arguments}
        OmegaConf.save([{"name": "sandgym", **entry}], tmp_path / "agents.yaml")
        overrides = [
            f"actor_rollout_ref.model.path={tmp_path}",
            "actor_rollout_ref.rollout.name=vllm",
            "actor_rollout_ref.rollout.calculate_log_probs=true",
            f"actor_rollout_ref.rollout.agent.agent_loop_config_path={tmp_path / 'agents.yaml'}",
            "actor_rollout_ref.rollout.agent.default_agent_loop=sandgym",
            f"data.max_prompt_length={prompt_length}",
            f"data.max_response_length={response_length}",
        ]
        with initialize_config_module("verl.trainer.config", version_base=None):
            worker = AgentLoopWorker(compose("ppo_trainer", overrides), Server(scripts))
        row = {"task_id": task_id, "uid": "group", "raw_prompt": task_id}
        columns = {key: np.array([value] * len(scripts), dtype=object) for key, value in row.items()}
        return await worker.generate_sequences(DataProto(non_tensor_batch=columns))

    return run


@pytest.mark.parametrize(("name", "actions", "task_id"), CASES)
def test_each_rollout_earns_what_env_step_pays(name, actions, task_id, generate, sandboxes):
    replies, rewards = script(name, actions, task_id)
    output = asyncio.run(generate([replies] * 2, name, task_id, actions=actions))
    batch, columns = output.batch, output.non_tensor_batch
    assert batch["rm_scores"].sum(1).tolist() == pytest.approx([sum(rewards)] * 2)
    assert list(columns["turn_scores"][0]) == pytest.approx(rewards)
    ids, mask = batch["responses"][0], batch["response_mask"][0]
    assert ids[mask.bool()].tolist() == spelled(replies)
    assert [ids[start:end].tolist() for start, end in columns["turn_spans"][0]] == [
        spelled([r]) for r in replies
    ]
    assert batch["rollout_log_probs"][0].equal(-0.5 * mask)
    assert (columns["min_global_steps"][0], columns["max_global_steps"][0]) == (0, len(replies) - 1)
    assert not sandboxes.open


def test_an_unscored_episode_is_masked_and_the_others_are_kept(generate):
    async def down():
        raise ConnectionError("no server")

    scripts = [[ADD, SUBMIT], [ADD, say("add", item="fire")], [down]]
    output = asyncio.run(generate(scripts, SHOP, "pear"))
    trained, rewards = output.batch["response_mask"].any(1), output.batch["rm_scores"].sum(1)
    outcomes = zip(trained.tolist(), rewards.tolist(), output.non_tensor_batch["unscored"], strict=True)
    assert sorted(outcomes) == [(False, 0, 1), (False, 0, 1), (True, 1, 0)]


def test_verl_averages_each_label_over_the_episodes_that_have_it(generate):
    scripts = [[SUBMIT], [say("add", item="pear", count=3), SUBMIT], [say("add", item="fire")]]
    _, columns = extract_reward(asyncio.run(generate(scripts, LABELLED_SHOP, "pear")))
    lists = {name: column.tolist() for name, column in columns.items()}
    logged = process_validation_metrics(["shop"] * 3, ["group"] * 3, lists)["shop"]
    assert (logged["label/bought"]["mean@2"], logged["label/items"]["mean@1"]) == (0.5, 3)
    assert "label/mood" not in logged


def test_an_episode_that_fills_the_response_is_graded_and_fits(generate):
    output = asyncio.run(generate([[ADD] + [say("leaflet")] * 9], SHOP, "pear", response_length=200))
    assert output.batch["responses"].shape == (1, 200)
    assert output.batch["rm_scores"].sum() == 1


def test_the_legacy_trainer_refuses_a_harness(generate):
    with pytest.raises(SetupError, match=r"several rows, and trainer\.use_v1=false"):
        asyncio.run(generate([[SUBMIT]], on_cpu.MIXTURE, "quiz"))


def test_a_prompt_that_verl_would_cut_is_refused(generate):
    with pytest.raises(SetupError, match=r"raise data\.max_prompt_length"):
        asyncio.run(generate([[SUBMIT]], SHOP, "pear", prompt_length=16))


@pytest.mark.sandbox
def test_a_cancelled_rollout_releases_its_sandbox(generate, sandboxes):
    async def cancel():
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(generate([[cancel]], "coding", CODING_TASK))
    assert (sandboxes.most, sandboxes.open) == (1, set())
