import ast
import copy
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import trl
from transformers import AutoTokenizer
from trl import GRPOTrainer

import sandgym
from sandgym.policies.transcripts import transcript
from sandgym.trainers.trl import TurnLevelTrainer, grpo_arguments
from tests import manual
from tests.analysis.test_warm_up import check_replays
from tests.envs import shop
from tests.trainers import labelled
from tests.trainers.installed.trl_setup import on_replies, one_task, rounded, trainer_of
from tests.trainers.scripts import say

ROOT = Path(__file__).parents[3]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ADD, FIRE, SUBMIT = say("add", item="pear"), say("add", item="fire"), say("submit")


def expected(episodes, method="mt_grpo", scale=False):
    found = sandgym.advantages(episodes, method, scale)
    return sorted(
        [[turn.action.token_ids[0] for turn in episode.turns], rounded(values)]
        for episode, values in zip(episodes, found, strict=True)
    )


def last_episodes(trainer):
    return [rollout.episode for rollout in trainer.rollout_func.last]


def replayed(env, episode):
    env.reset(options={"task_id": episode.task.id})
    return sum(env.step(turn.action.text)[1] for turn in episode.turns)


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("name", "actions", "turn_level"),
    [
        ("search", "mcp", False),
        ("search", "terminal", True),
        ("coding", "mcp", True),
        ("coding", "terminal", False),
    ],
)
def test_optimiser_steps_are_made_on_the_environments_rewards(name, actions, turn_level, tmp_path, sandboxes):
    env, replies = one_task(name, actions)
    kind, arguments = (TurnLevelTrainer, {"method": "mt_grpo"}) if turn_level else (GRPOTrainer, {})
    trainer, _ = trainer_of(kind, env, replies, tmp_path, **arguments)
    before = copy.deepcopy(trainer.model.lm_head.weight)
    trainer.train()

    first, second = trainer.state.log_history[:2]
    assert first["grad_norm"] > 0 < second["grad_norm"]
    assert not trainer.model.lm_head.weight.equal(before)
    assert not sandboxes.open
    assert sandboxes.most >= 8 or env.sandbox is None
    rewards = [replayed(env, episode) for episode in last_episodes(trainer)]
    assert second["reward"] == pytest.approx(sum(rewards) / 8)
    assert second["sandgym/unscored"] == 0


@pytest.mark.parametrize("scale_rewards", ["none", "group"])
def test_each_turns_own_advantage_arrives_at_the_loss_and_none_on_tool_output(scale_rewards, tmp_path):
    config = {"max_steps": 1, "scale_rewards": scale_rewards}
    trainer, at_loss = trainer_of(TurnLevelTrainer, *one_task("search"), tmp_path, config, method="mt_grpo")
    trainer.train()
    arrived = on_replies(at_loss)
    assert arrived == expected(last_episodes(trainer), scale=scale_rewards == "group")
    assert any(len(set(values)) > 1 for _, values in arrived)
    assert len({inputs["completion_ids"].size(1) for inputs in at_loss}) > 1, "TRL trimmed no padding"


def test_query_grpo_arrives_at_the_loss_with_evidence_faded_by_the_global_step(tmp_path):
    env, replies = one_task("search", fade={"evidence": 2}, record=tmp_path / "run")
    env.training_step = 99  # For the reset that makes the tokenizer.
    trainer, at_loss = trainer_of(TurnLevelTrainer, env, replies, tmp_path, method="query_grpo")
    trainer.train()
    assert on_replies(at_loss[4:]) == expected(last_episodes(trainer), "query_grpo")
    assert any(episode.rewards["unanswered"] for episode in last_episodes(trainer))

    episodes = list(sandgym.Run(tmp_path / "run"))
    assert [episode.training_step for episode in episodes] == [0] * 8 + [1] * 8
    for episode in episodes:
        unfaded = sandgym.score(episode, sandgym.default_rewards("search"))
        for turn, full in zip(episode.turns, unfaded.turns, strict=True):
            assert turn.rewards["evidence"] == full.rewards["evidence"] / (1 + episode.training_step)


def test_the_gradient_on_each_tokens_log_probability_is_its_advantage(tmp_path):
    trainer, at_loss = trainer_of(
        TurnLevelTrainer, *one_task("search"), tmp_path, {"max_steps": 1}, method="mt_grpo"
    )
    gradients, log_probabilities = [], trainer._get_per_token_logps_and_entropies

    def watched(*args, **kwargs):
        found = log_probabilities(*args, **kwargs)
        found[0].register_hook(gradients.append)
        return found

    trainer._get_per_token_logps_and_entropies = watched
    trainer.train()
    assert any(gradient.any() for gradient in gradients)
    for inputs, gradient in zip(at_loss, gradients, strict=True):
        torch.testing.assert_close(-gradient * inputs["num_items_in_batch"], inputs["advantages"])


def test_plain_use_gives_an_episode_one_advantage_and_masks_tool_output(tmp_path):
    trainer, at_loss = trainer_of(GRPOTrainer, *one_task("search"), tmp_path, {"max_steps": 1})
    trainer.train()
    spread = [
        each | {"advantages": each["advantages"][:, None] * each["completion_mask"] * each["tool_mask"]}
        for each in at_loss
    ]
    assert on_replies(spread) == expected(last_episodes(trainer), "dr_grpo")


@pytest.mark.parametrize("kind", [GRPOTrainer, TurnLevelTrainer])
def test_an_unscored_episode_is_masked_and_in_no_baseline(kind, tmp_path):
    env = sandgym.Env(shop.ORDERS[:1], [shop.add], shop.is_filled, shop.empty_cart, max_turns=1)
    arguments = {"method": "dr_grpo"} if kind is TurnLevelTrainer else {}
    trainer, at_loss = trainer_of(kind, env, [ADD, FIRE, SUBMIT], tmp_path, {"max_steps": 1}, **arguments)
    trainer.train()
    rewards = [episode.reward for episode in last_episodes(trainer)]
    assert set(rewards) == {0, 1, None}
    scored = [reward for reward in rewards if reward is not None]
    rows = [row for inputs in at_loss for row in zip(inputs["advantages"], inputs["tool_mask"], strict=True)]
    arrived = sorted(values.flatten()[0].item() for values, mask in rows if mask.any())
    assert arrived == pytest.approx(sorted(reward - sum(scored) / len(scored) for reward in scored))


def test_trl_averages_each_label_over_the_episodes_that_have_it(tmp_path):
    env = labelled.make(max_turns=1)
    trainer, _ = trainer_of(GRPOTrainer, env, [ADD, FIRE, SUBMIT], tmp_path, {"max_steps": 1})
    trainer.train()
    bought = [episode.labels["bought"] for episode in last_episodes(trainer) if episode.unscored is None]
    assert set(bought) == {False, True}
    logged = trainer.state.log_history[0]
    assert logged["sandgym/label/bought"] == pytest.approx(sum(bought) / len(bought))
    assert (logged["sandgym/label/items"], "sandgym/label/mood" in logged) == (1, False)


@pytest.mark.parametrize(
    "config",
    [
        {"loss_type": "grpo", "num_iterations": 2, "beta": 0.0},
        {"loss_type": "cispo", "pad_to_multiple_of": 64},
        {"loss_type": "sapo", "importance_sampling_level": "sequence", "mask_truncated_completions": True},
        {"loss_type": "vespo", "off_policy_mask_threshold": 0.5},
    ],
    ids=lambda config: config["loss_type"],
)
def test_turn_advantages_work_under_trls_other_losses_and_in_evaluation(config, tmp_path):
    config |= {"per_device_eval_batch_size": 4, "num_generations_eval": 4}
    trainer, _ = trainer_of(TurnLevelTrainer, *one_task("search"), tmp_path, config, method="gigpo")
    trainer.train()
    assert 0 < trainer.state.log_history[0]["grad_norm"] < float("inf")
    assert trainer.evaluate(trainer.train_dataset)["eval_sandgym/turns"] >= 1


def test_a_group_that_lies_across_two_processes_has_one_baseline(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    world |= {"LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    line = [sys.executable, "-m", "tests.trainers.installed.trl_setup", tmp_path]
    ranks = [
        subprocess.Popen(line, cwd=ROOT, env=os.environ | world | {"RANK": n, "LOCAL_RANK": n}) for n in "01"
    ]
    try:
        assert [rank.wait() for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (json.loads((tmp_path / f"{n}.json").read_text()) for n in "01")
    episodes = [sandgym.Episode(**each) for each in first["episodes"] + second["episodes"]]
    assert len(episodes) == 8
    assert sorted(first["at_loss"] + second["at_loss"]) == expected(episodes)
    assert first["generated"] == second["generated"] > 1


@pytest.mark.parametrize(
    ("config", "arguments", "cause"),
    [
        ({}, {"reward_funcs": [len]}, "extra_rewards instead"),
        ({"reward_weights": [2.0]}, {}, "extra_rewards instead"),
        ({"scale_rewards": "batch"}, {}, "'none' or 'group'"),
        ({}, {"rollout_func": None}, "grpo_arguments"),
        ({}, {"method": "ppo"}, "no advantage method"),
    ],
)
def test_a_setting_that_would_not_reach_the_loss_is_refused(config, arguments, cause, tmp_path):
    with pytest.raises(sandgym.SetupError, match=cause):
        trainer_of(TurnLevelTrainer, shop.make(), [ADD], tmp_path, config, **{"method": "grpo"} | arguments)


@pytest.mark.parametrize(
    ("family", "tool_format", "rows"),
    [
        *[(family, "prompt", 1) for family in ("smollm2", "qwen2_5", "llama3_1", "gemma3", "phi4")],
        ("qwen2_5", "native", 1),
        ("qwen3", "native", 1),
        ("qwen3", "prompt", 3),
        ("qwen3_thinking_2507", "prompt", 3),
    ],
)
def test_under_a_real_chat_template_each_prompt_is_the_templates_own(family, tool_format, rows):
    """The templates are those that TRL ships. SmolLM2's vocabulary, with their end tokens, stands in."""
    ends = {"llama3_1": "<|eot_id|>", "gemma3": "<end_of_turn>"}
    end = ends.get(family, "<|im_end|>")
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL, eos_token=end)
    tokenizer.chat_template = (Path(trl.__file__).parent / "chat_templates" / f"{family}.jinja").read_text()
    replies = [
        f"<think>\nstep {n}\n</think>\n\n{call}" for n, call in enumerate([ADD, say("leaflet"), SUBMIT])
    ]
    given, prompts = iter(replies), []

    def sample(prompt):
        prompts.append(tokenizer.decode(prompt))
        return tokenizer.encode(next(given) + end), None

    player = sandgym.TokenPlayer(shop.make(), tokenizer, tool_format=tool_format)
    (rollout,) = player.play(sample, "pear", 1, method="grpo")
    assert (rollout.episode.reward, len(rollout.rows)) == (1, rows)
    trained = [number for row in rollout.rows for number, on in zip(row.ids, row.mask, strict=True) if on]
    assert tokenizer.decode(trained) == "".join(reply + end for reply in replies)

    native = tool_format == "native"
    chat = transcript(rollout.episode, "native" if native else "prompt")
    chat[3::2] = [each | {"role": "tool" if native else "user"} for each in chat[3::2]]
    options = {"tools": rollout.episode.tools if native else None, "add_generation_prompt": True}
    assert prompts == [tokenizer.apply_chat_template(chat[:n], tokenize=False, **options) for n in (2, 4, 6)]


def run_example(name, *flags, folder):
    line = [sys.executable, ROOT / "examples" / name, *map(str, flags)]
    ran = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.mark.timeout(1800)
def test_the_plain_loop_gets_a_gradient_from_a_small_model(tmp_path):
    printed = run_example("grpo_loop.py", "--steps", 2, folder=tmp_path)
    assert max(map(float, re.findall(r"gradient norm (\S+)", printed))) > 0


@pytest.mark.timeout(1800)
def test_the_trl_example_warms_up_and_then_plays_episodes(tmp_path):
    printed = run_example("grpo_trl.py", "--warm-up", 2, "--steps", 1, "--group", 2, folder=tmp_path)
    logs = [ast.literal_eval(line) for line in printed.splitlines() if line.startswith("{'loss'")]
    assert [float(log["grad_norm"]) > 0 for log in logs[:2]] == [True, True]
    assert float(logs[2]["sandgym/unscored"]) == 0
    assert (tmp_path / "runs" / "grpo_trl" / "grpo" / "model.safetensors").exists()


def test_a_thinking_budget_reaches_the_loss_with_the_closing_tokens_masked(tmp_path):
    env, replies = one_task("search")
    config = {"max_steps": 1, "chat_template_kwargs": {"begin": "<think>\n"}}
    arguments = grpo_arguments(env, thinking_budget=1) | {"method": "mt_grpo"}
    trainer, at_loss = trainer_of(TurnLevelTrainer, env, replies, tmp_path, config, **arguments)
    tokenizer = trainer.processing_class
    tokenizer.chat_template += "{{ begin }}"
    trainer.train()
    turns = [turn for episode in last_episodes(trainer) for turn in episode.turns]
    assert all(turn.tokens == 3 and "\n</think>\n\n" in turn.action.text for turn in turns)
    assert not any(turn.malformed for turn in turns)
    trained = 0
    for inputs in at_loss:
        mask = (inputs["completion_mask"] * inputs["tool_mask"]).bool()
        assert "think" not in tokenizer.decode(inputs["completion_ids"][mask])
        assert not inputs["advantages"][~mask].any()
        trained += int(mask.sum())
    assert trained == 3 * len(turns)


@pytest.mark.parametrize("opening", ["<think>\n", ""])
def test_a_thinking_budget_under_a_real_template_gives_the_templates_own_text(opening):
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL)
    tokenizer.chat_template = (Path(trl.__file__).parent / "chat_templates" / "qwen3.jinja").read_text()
    if not opening:
        tokenizer.chat_template += "{{ '<think>\\n' if add_generation_prompt }}"

    def sample(prompt):
        is_closed = tokenizer.decode(prompt).endswith("</think>\n\n")
        return tokenizer.encode(f"{SUBMIT}<|im_end|>" if is_closed else f"{opening}one two three four"), None

    player = sandgym.TokenPlayer(shop.make(), tokenizer, thinking_budget=3 if opening else 2)
    (rollout,) = player.play(sample, "pear", 1, method="grpo")
    reply = f"assistant\n<think>\none two\n</think>\n\n{SUBMIT}<|im_end|>"
    assert tokenizer.decode(rollout.rows[0].ids).endswith(reply)


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("search", {"parser": "search-r1"}),
        ("search", {"prompt": "compact"}),
        ("coding", {"actions": "terminal", "parser": "fenced"}),
    ],
)
def test_an_export_has_the_token_paths_ids_in_a_real_vocabulary(name, settings, tmp_path):
    check_replays(sandgym.make_env(name, **settings), tmp_path, AutoTokenizer.from_pretrained(SMALL_MODEL))


@pytest.mark.sandbox
@pytest.mark.parametrize("page", ["tutorial.md", "guides/trainer.md"])
def test_the_manuals_training_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    page = manual.ROOT / "docs" / page
    assert [block.runs for block in manual.blocks_of(page) if block.note == "needs"] == [True]
    manual.check_page(page, tmp_path)
