"""TRL on the episodes of an agent program, and what the adapter logs, records and refuses."""

import types

import pytest
import torch
from trl import GRPOConfig, GRPOTrainer

import sandgym
from sandgym.trainers.trl import TurnLevelTrainer, grpo_arguments
from tests.envs import shop
from tests.envs.harness.programs import FORGETFUL, LOOP, quiz
from tests.trainers.installed.tiny import tiny_model
from tests.trainers.installed.trl_setup import trainer_of
from tests.trainers.scripts import say

REPLIES = [*(say("bash", command=f"echo {word}") for word in "abc"), "42", "41"]


def watch_sampling(trainer):
    """Every prompt that the model is given, with what it samples."""
    seen, generate = [], trainer._generate_single_turn

    def watched(prompts, *args):
        found = generate(prompts, *args)
        seen.extend(zip(prompts, found[0], strict=True))
        return found

    trainer._generate_single_turn = watched
    return seen


def log_probabilities(model, prompt, reply):
    logits = model(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(reply)), reply].tolist()


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("harness", "kind", "config"),
    [
        (LOOP, GRPOTrainer, {}),
        (FORGETFUL, GRPOTrainer, {"loss_type": "grpo", "num_iterations": 3}),
        (FORGETFUL, TurnLevelTrainer, {"loss_type": "grpo", "pad_to_multiple_of": 8}),
    ],
    ids=["one row", "rows", "rows and turn credit"],
)
def test_the_update_is_on_the_sampled_tokens_each_after_its_own_prompt(harness, kind, config, tmp_path):
    arguments = {"method": "dr_grpo"} if kind is TurnLevelTrainer else {}
    config = config | {"max_steps": 1}
    trainer, at_loss = trainer_of(kind, quiz(harness, max_turns=5), REPLIES, tmp_path, config, **arguments)
    sampled = watch_sampling(trainer)
    scored, gradients, compute = [], [], trainer._compute_loss

    def watched_loss(model, inputs):
        score = trainer._get_per_token_logps_and_entropies

        def watched(*args, **kwargs):
            found = score(*args, **kwargs)
            scored.append(found[0].detach())
            found[0].register_hook(gradients.append)
            return found

        trainer._get_per_token_logps_and_entropies = watched
        loss = compute(model, inputs)
        trainer._get_per_token_logps_and_entropies = score
        return loss

    trainer._compute_loss = watched_loss
    trainer.train()
    before = tiny_model(trainer.processing_class)
    assert not trainer.model.lm_head.weight.equal(before.lm_head.weight)
    rollouts = trainer.rollout_func.last
    assert (max(len(rollout.rows) for rollout in rollouts) > 1) == (harness is FORGETFUL)

    trained, weights = [], []
    for inputs, values, gradient in zip(at_loss, scored, gradients, strict=True):
        mask = (inputs["completion_mask"] * inputs["tool_mask"]).bool()
        trained += zip(inputs["completion_ids"][mask].tolist(), values[mask].tolist(), strict=True)
        assert not gradient[~mask].any()
        weights += (-gradient.sum(1)).tolist()
    expected = []
    for prompt, reply in sampled:
        expected += zip(reply, log_probabilities(before, prompt, reply), strict=True)
    for (token, value), (expected_token, expected_value) in zip(
        sorted(trained), sorted(expected), strict=True
    ):
        assert (token, value) == (expected_token, pytest.approx(expected_value, abs=1e-5))

    if config.get("loss_type") == "grpo":  # It weighs each sequence alike, so rows must not count as such.
        rewards = [rollout.episode.reward for rollout in rollouts]
        assert set(rewards) == {0, 1}
        advantages = [(reward - sum(rewards) / 8) / 8 for reward in rewards]
        assert sorted(weights) == pytest.approx(sorted(advantages), abs=1e-6)


def test_the_log_has_the_metrics_of_the_recorded_episodes(tmp_path):
    env, replies = shop.make(max_turns=2), [say("add", item="pear"), say("submit")]
    recording = grpo_arguments(env, record=tmp_path / "run")
    trainer, _ = trainer_of(GRPOTrainer, env, replies, tmp_path, {"max_steps": 1}, **recording)
    trainer.train()
    expected = sandgym.metrics(tmp_path / "run", prefix="sandgym/")
    assert expected["sandgym/episodes"] == 8
    assert {name: trainer.state.log_history[0][name] for name in expected} == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"top_p": 0.9}, "top_p"),
        ({"generation_kwargs": {"top_k": 20}}, "top_k"),
        ({"min_p": 0.1}, "min_p"),
        ({"vllm_structured_outputs_regex": "a+"}, "structured outputs"),
    ],
)
def test_filtered_sampling_under_vllms_correction_is_refused(config, named, tmp_path):
    """vLLM needs a GPU, so the trainer is a stand-in with TRL's own configuration."""
    args = GRPOConfig(str(tmp_path), use_cpu=True, bf16=False, **config)
    trainer = types.SimpleNamespace(
        args=args, tools=[], use_vllm=True, vllm_importance_sampling_correction=True
    )
    with pytest.raises(sandgym.SetupError, match=f"With {named},"):
        grpo_arguments(shop.make())["rollout_func"](["pear"], trainer)
