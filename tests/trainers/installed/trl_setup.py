"""A TRL trainer on the tiny model. As a script, it is one process of a run that has two."""

import json
import sys
from pathlib import Path

from trl import GRPOConfig

import sandgym
from sandgym.trainers.trl import TurnLevelTrainer, grpo_arguments
from tests.trainers.installed.tiny import only_saying, tiny_model, tiny_tokenizer
from tests.trainers.scripts import CODING_TASK, SEARCH_TASK, replies_of, say


def one_task(name, actions="mcp", **settings):
    """An environment, and replies to choose from: some help, some do not, and one ends the episode."""
    task_id = CODING_TASK if name == "coding" else SEARCH_TASK
    tasks = [task for task in sandgym.make_env(name).tasks if task.id == task_id]
    env = sandgym.make_env(name, tasks=tasks, actions=actions, parser="tool_call", max_turns=4, **settings)
    with sandgym.make_env(name, tasks=tasks, actions=actions) as plain:
        replies = replies_of(plain, "oracle", task_id) + replies_of(plain, "messy", task_id)
    return env, list(dict.fromkeys([*replies, say("no_such_tool")]))


def trainer_of(kind, env, replies, folder, config=(), **arguments):
    """The trainer, and the inputs that TRL's own loss function gets."""
    env.reset()
    tokenizer = tiny_tokenizer(str(env.episode.prompt), json.dumps(env.episode.tools), repr(env.tasks))
    env.close()
    settings = {
        "use_cpu": True,
        "bf16": False,
        "gradient_checkpointing": False,
        "report_to": "none",
        "save_strategy": "no",
        "logging_steps": 1,
        "max_steps": 2,
        "learning_rate": 0.01,
        "num_generations": 8,
        "per_device_train_batch_size": 2,
        "gradient_accumulation_steps": 4,
        "scale_rewards": "none",
        **only_saying(tokenizer, replies),
        **dict(config),
    }
    trainer = kind(
        tiny_model(tokenizer),
        args=GRPOConfig(str(folder), **settings),
        processing_class=tokenizer,
        **grpo_arguments(env) | arguments,
    )
    at_loss, compute = [], trainer._compute_loss
    trainer._compute_loss = lambda model, inputs: at_loss.append(inputs) or compute(model, inputs)
    return trainer, at_loss


def on_replies(at_loss):
    """For each episode at the loss, its replies' ids with their advantages. Each reply has two tokens."""
    found = []
    for inputs in at_loss:
        masks = (inputs["completion_mask"] * inputs["tool_mask"]).bool()
        for ids, values, mask in zip(inputs["completion_ids"], inputs["advantages"], masks, strict=True):
            assert values.shape == ids.shape
            assert not values[~mask].any()
            assert values[mask][::2].equal(values[mask][1::2])
            found.append([ids[mask][::2].tolist(), rounded(values[mask][::2].tolist())])
    return sorted(found)


def rounded(values):
    """Nudged, so that a tie such as 0.16875 goes the same way in single and double precision."""
    return [round(value + 1e-6, 4) for value in values]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    config = {"max_steps": 1, "gradient_accumulation_steps": 2, "ddp_backend": "gloo"}
    trainer, at_loss = trainer_of(TurnLevelTrainer, *one_task("search"), folder, config, method="mt_grpo")
    generate, generated = trainer._generate_single_turn, []
    trainer._generate_single_turn = lambda *args: generated.append(1) or generate(*args)
    # The second process ends its episodes on the first turn, and so has to wait for the first.
    if trainer.accelerator.process_index:
        trainer.rollout_func.env = sandgym.make_env("search", max_turns=1)
    trainer.train()
    episodes = [rollout.episode.model_dump(mode="json") for rollout in trainer.rollout_func.last]
    result = {"episodes": episodes, "at_loss": on_replies(at_loss), "generated": len(generated)}
    (folder / f"{trainer.accelerator.process_index}.json").write_text(json.dumps(result))
