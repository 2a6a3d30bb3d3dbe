"""TRL: an SFT warm-up on exported episodes, then GRPO with credit for each turn. It needs sandgym[trl].

python examples/grpo_trl.py
python examples/grpo_trl.py --model Qwen/Qwen2.5-1.5B-Instruct --hops 3 --warm-up 100 --steps 200 --group 8
"""

import argparse
import os
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Read when trl is imported.

import torch
from datasets import Dataset
from trl import GRPOConfig, SFTConfig, SFTTrainer

import sandgym
from sandgym.trainers.trl import TurnLevelTrainer, grpo_arguments

flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
flags.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
flags.add_argument("--hops", type=int, default=1, choices=(1, 2, 3), help="the most pages that a task needs")
flags.add_argument("--warm-up", type=int, default=16, help="episodes to imitate, one a step")
flags.add_argument("--steps", type=int, default=3, help="GRPO steps")
flags.add_argument("--group", type=int, default=4, help="episodes of one task in each step")
flags.add_argument("--out", type=Path, default=Path("runs/grpo_trl"))
args = flags.parse_args()

tasks = [task for task in sandgym.make_env("search").tasks if task.metadata["hops"] <= args.hops]
shown, unseen = tasks[: args.warm_up], tasks[args.warm_up :]
if not (shown and unseen):
    flags.error(f"--warm-up must be from 1 to {len(tasks) - 1}")
settings = {"max_turns": args.hops + 2, "max_observation": 500}  # Short episodes, for a CPU.
if args.hops == 1:
    settings["allowed_tools"] = ["search"]

on_cpu = not torch.cuda.is_available()
shared = {"use_cpu": on_cpu, "bf16": not on_cpu, "gradient_checkpointing": not on_cpu}
shared |= {"logging_steps": 1, "save_strategy": "no", "report_to": "none", "disable_tqdm": True}

# The scripted oracle stands in for a teacher: the run of a larger model can be exported in the same way.
# "prompt" writes tools and calls as plain text, just as the GRPO rollouts will show and read them.
run = sandgym.run("search", "oracle", args.out / "oracle", tasks=shown, **settings)
sandgym.export(run, args.out / "chats.jsonl", "chat", tool_format="prompt")
warm_up = SFTTrainer(
    args.model,
    args=SFTConfig(
        str(args.out / "sft"),
        assistant_only_loss=True,
        num_train_epochs=1,
        per_device_train_batch_size=1,
        learning_rate=2e-4,
        max_length=None,
        model_init_kwargs={"dtype": torch.float32},
        **shared,
    ),
    train_dataset=Dataset.from_json(str(args.out / "chats.jsonl")),
)
warm_up.train()
warm_up.save_model()
del warm_up

trainer = TurnLevelTrainer(
    str(args.out / "sft"),
    method="mt_grpo",
    args=GRPOConfig(
        str(args.out / "grpo"),
        scale_rewards="none",  # Dividing by the group's spread would erase the size of a reward.
        max_steps=args.steps,
        num_generations=args.group,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=args.group,
        max_completion_length=64,  # Of one reply.
        learning_rate=1e-5,
        model_init_kwargs={"dtype": torch.float32},
        **shared,
    ),
    **grpo_arguments(sandgym.make_env("search", tasks=unseen, **settings)),
)
trainer.train()
trainer.save_model()
