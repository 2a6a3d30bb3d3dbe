"""TRL's `GRPOTrainer`: the arguments that make it play an environment, and a subclass for turn credit.

TRL's own `environment_factory` plays rollouts one after another and never closes them, so this uses
`rollout_func`.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, TypedDict

import torch
from accelerate.utils import gather_object
from datasets import Dataset
from trl import GRPOTrainer

from sandgym.envs.env import Env
from sandgym.envs.recording import Recording
from sandgym.records import Episode, SetupError, Task
from sandgym.rewards.advantages import Method, advantages
from sandgym.rollouts.environments import EnvSource
from sandgym.runs.metrics import MetricSums
from sandgym.trainers.trl_rows import RowByRow, end_to_end
from sandgym.training.environments import group_seed, model_env
from sandgym.training.rows import Rollout, Sample, TokenPrompt
from sandgym.training.token_episode import ToolFormat
from sandgym.training.tokens import TokenPlayer


class GRPOArguments(TypedDict):
    """Keyword arguments of `GRPOTrainer` and `TurnLevelTrainer`."""

    train_dataset: Dataset
    rollout_func: Callable[..., dict[str, object]]
    reward_funcs: list[Callable[..., list[float | None]]]


def grpo_arguments(
    env: EnvSource,
    *,
    max_length: int | None = None,
    tool_format: ToolFormat = "prompt",
    thinking_budget: int | None = None,
    record: str | os.PathLike[str] | None = None,
) -> GRPOArguments:
    """The arguments that make `GRPOTrainer` or `TurnLevelTrainer` play an environment.

    Args:
        env: `"coding"`, `"conduct"`, `"search"` or `"module:factory"`; or an environment that reads model
            text.
        max_length: The most tokens in a whole episode, or in each of a harness's conversations. The default
            fits the model's context. TRL's own `max_completion_length` bounds one reply.
        tool_format: As for `TokenPlayer`.
        thinking_budget: As for `TokenPlayer`. Keep it below `max_completion_length`, or it is never reached.
        record: A run folder, to which each finished episode is added. All processes may share it.

    Returns:
        `train_dataset`, `rollout_func` and `reward_funcs`. TRL hands a rollout nothing but the prompt, so
        each row's prompt is a task's id.
    """
    made = model_env(env)
    if record is not None:
        made = made.clone()
        made.recording = Recording(record)
    rollouts = _Rollouts(made, max_length, tool_format, thinking_budget)
    return {
        "train_dataset": Dataset.from_dict({"prompt": [task.id for task in rollouts.env.tasks]}),
        "rollout_func": rollouts,
        "reward_funcs": [rollouts.sandgym],
    }


class _Rollouts:
    """The `rollout_func`. `last` holds this process's rollouts of the latest batch."""

    def __init__(
        self, env: Env, max_length: int | None, tool_format: ToolFormat, thinking_budget: int | None
    ) -> None:
        self.env = env
        self.last: list[Rollout] = []
        self._max_length, self._tool_format = max_length, tool_format
        self._thinking_budget = thinking_budget
        self._player: TokenPlayer | None = None

    def __call__(self, prompts: list[Any], trainer: Any) -> dict[str, Any]:
        if not all(isinstance(prompt, str) for prompt in prompts):
            raise SetupError("Each row's prompt must be a task's id, as in grpo_arguments' train_dataset.")
        if trainer.tools:
            raise SetupError("Give tools to the environment, as extra_tools, and not to the trainer.")
        if self._player is None:
            _check_sampling(trainer)
            self._player = self._new_player(trainer)
        # TRL has already repeated each prompt once for each generation.
        seed, step = trainer.args.seed, trainer.state.global_step
        jobs = [(task_id, group_seed(seed, step, task_id)) for task_id in prompts]
        self._player.env.training_step = step
        self.last = self._player.play_each(functools.partial(_generate, trainer), jobs, batched=True)
        one_token = self.last[0].rows[0].ids[:1]
        while _any_process_generates(trainer, this_one=False):
            trainer._generate_single_turn([one_token], None, {}, 1)
        _expect_rows(trainer, self.last)
        return _as_batch(self.last, with_logprobs=trainer.use_vllm)

    def sandgym(self, log_metric: Callable[[str, float], None], **_: Any) -> list[float | None]:
        """The reward function, whose name TRL logs. It leaves a `None` out of the group's mean."""
        own, of_all = MetricSums(), MetricSums()
        for rollout in self.last:
            own.add(rollout.episode)
        for sums in gather_object([own]):
            of_all.merge(sums)
        for name, value in of_all.means().items():
            log_metric(f"sandgym/{name}", value)
        return [rollout.episode.reward for rollout in self.last]

    def _new_player(self, trainer: Any) -> TokenPlayer:
        return TokenPlayer(
            self.env,
            trainer.processing_class,
            max_length=self._max_length or _usable_context(trainer),
            history="append",  # Only a harness that rewrites its history then needs a second row.
            tool_format=self._tool_format,
            template_arguments=trainer.chat_template_kwargs,
            thinking_budget=self._thinking_budget,
        )


def _check_sampling(trainer: Any) -> None:
    """TRL corrects vLLM's filtered sampling over each token's candidates, but drops a `rollout_func`'s."""
    if not (trainer.use_vllm and trainer.vllm_importance_sampling_correction):
        return
    args = trainer.args
    given = {"top_p": args.top_p, "top_k": args.top_k, "min_p": args.min_p} | (args.generation_kwargs or {})
    filters = {
        "top_p": (given["top_p"] or 1) < 1,
        "top_k": (given["top_k"] or 0) > 0,
        "min_p": (given["min_p"] or 0) > 0,
        "structured outputs": args.vllm_structured_outputs_regex or given.get("structured_outputs"),
    }
    in_use = [name for name, is_set in filters.items() if is_set]
    if in_use:
        raise SetupError(
            f"With {' and '.join(in_use)}, TRL's importance ratio shrinks with an episode's length, and the "
            "gradient fades. Sample with no filter, or set vllm_importance_sampling_correction=False."
        )


def _expect_rows(trainer: Any, rollouts: list[Rollout]) -> None:
    """Have the trainer, of whichever class, score each row apart. It is left alone while none needs that."""
    score = trainer._get_per_token_logps_and_entropies
    if not hasattr(trainer, "_sandgym_rows"):
        if all(len(rollout.rows) == 1 for rollout in rollouts):
            return
        trainer._sandgym_rows = trainer._get_per_token_logps_and_entropies = RowByRow(score)
    trainer._sandgym_rows.expect(rollouts, training=trainer.model.training)


def _as_batch(rollouts: list[Rollout], *, with_logprobs: bool) -> dict[str, Any]:
    batch: dict[str, Any] = {"prompt_ids": [], "completion_ids": [], "env_mask": [], "logprobs": []}
    for rollout in rollouts:
        row = end_to_end(rollout)
        start = row.prompt_length
        batch["prompt_ids"].append(row.ids[:start])
        batch["completion_ids"].append(row.ids[start:])
        batch["env_mask"].append(row.mask[start:])
        batch["logprobs"].append((row.logprobs or [])[start:])
    if not with_logprobs:
        batch["logprobs"] = None
    return batch


def _usable_context(trainer: Any) -> int | None:
    """TRL samples a whole `max_completion_length` whatever the prompt, so that much must stay free."""
    context: int | None = getattr(trainer.model.config.get_text_config(), "max_position_embeddings", None)
    if trainer.use_vllm and trainer.vllm_mode == "server":
        context = _servers_context(trainer) or context
    elif trainer.use_vllm and trainer.args.vllm_max_model_length:
        context = trainer.args.vllm_max_model_length
    reply: int = trainer.max_completion_length or 0
    if context and context > 2 * reply:
        return context - reply
    return context


def _servers_context(trainer: Any) -> int | None:
    """Only the main process has a client."""
    found = None
    if trainer.accelerator.is_main_process:
        client = trainer.vllm_generation.vllm_client
        found = client._get(f"{client.base_url}/v1/models")["data"][0].get("max_model_len")
    context: int | None = gather_object([found])[0]
    return context


def _generate(trainer: Any, prompts: list[TokenPrompt]) -> list[Sample]:
    _any_process_generates(trainer, this_one=True)
    replies, logprobs, _ = trainer._generate_single_turn([list(each) for each in prompts], None, {}, 1)
    if not logprobs:
        logprobs = [None] * len(replies)
    samples = []
    for ids, of_reply in zip(replies, logprobs, strict=True):
        stopped = not ids or ids[-1] in trainer.eos_token_ids
        samples.append(Sample(ids, of_reply, "stop" if stopped else None))
    return samples


def _any_process_generates(trainer: Any, *, this_one: bool) -> bool:
    """Generation can be a collective step, so a process whose episodes have ended still takes part."""
    accelerator = trainer.accelerator
    return bool(accelerator.gather(torch.tensor([int(this_one)], device=accelerator.device)).any())


class TurnLevelTrainer(GRPOTrainer):
    """A `GRPOTrainer` whose loss gets each turn's own advantage, on the tokens of that turn.

    Args:
        *args: For `GRPOTrainer`.
        method: The method of `sandgym.advantages`. Its `scale` is the configuration's `scale_rewards`,
            which must be `"none"` or `"group"`.
        gamma: The discount on later rewards.
        turn_weight: How much a turn's own rewards count beside the outcome. See `sandgym.advantages`.
        **kwargs: For `GRPOTrainer`. They must include those of `grpo_arguments`, and no other rewards.
    """

    def __init__(
        self,
        *args: Any,
        method: Method,
        gamma: float | None = None,
        turn_weight: float | None = None,
        **kwargs: Any,
    ) -> None:
        advantages([], method, gamma=gamma, turn_weight=turn_weight)  # Fail before a model is loaded.
        self._method, self._gamma, self._turn_weight = method, gamma, turn_weight
        super().__init__(*args, **kwargs)
        if not isinstance(self.rollout_func, _Rollouts):
            raise SetupError("TurnLevelTrainer needs the arguments of grpo_arguments(env).")
        if self.reward_funcs != [self.rollout_func.sandgym] or self.args.reward_weights not in (None, [1]):
            raise SetupError(
                "Turn advantages come from the environment's rewards alone, so other reward_funcs or "
                "reward_weights would not reach the loss. Give the environment extra_rewards instead."
            )
        if self.scale_rewards not in ("group", "none"):
            raise SetupError(f"scale_rewards must be 'none' or 'group', not {self.scale_rewards!r}.")

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        batch: dict[str, Any] = super()._generate_and_score_completions(inputs)
        rollouts: list[Rollout] = self.rollout_func.last
        per_token = batch["advantages"].new_zeros(batch["completion_ids"].shape)
        estimates = self._turn_advantages([rollout.episode for rollout in rollouts])
        for index, rollout in enumerate(rollouts):
            rollout.credit(estimates[index])
            row = end_to_end(rollout)
            values = row.advantages[row.prompt_length :]
            per_token[index, : len(values)] = torch.tensor(values)
        return batch | {"advantages": per_token}

    def _turn_advantages(self, own: list[Episode]) -> list[list[float] | None]:
        """A group may lie across processes, so each works on all episodes and keeps its own share."""
        episodes = gather_object([_for_advantages(episode) for episode in own])
        size = self.num_generations if self.model.training else self.num_generations_eval
        estimates = []
        for start in range(0, len(episodes), size):
            estimates += advantages(
                episodes[start : start + size],
                self._method,
                self.scale_rewards == "group",
                gamma=self._gamma,
                turn_weight=self._turn_weight,
            )
        first = self.accelerator.process_index * len(own)
        return estimates[first : first + len(own)]

    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        # TRL drops a micro-batch's padding columns from every tensor but the advantages.
        fitted = inputs["advantages"][:, : inputs["completion_ids"].size(1)]
        return super().compute_loss(model, inputs | {"advantages": fitted}, *args, **kwargs)

    def _send_telemetry(self) -> None:
        """TRL reports each trainer's start to Hugging Face. No class of ours does."""


def _for_advantages(episode: Episode) -> Episode:
    """Without the task's files and the user's state, which are large and may not pickle."""
    turns = [turn.model_copy(update={"state": None, "details": {}}) for turn in episode.turns]
    task = Task(id=episode.task.id, prompt="")
    return episode.model_copy(update={"task": task, "turns": turns, "state": None})
