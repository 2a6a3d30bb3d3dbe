"""GRPO on the coding tasks, with the sandboxes on a Ray cluster. It needs sandgym[trl,ray].

python examples/grpo_cluster.py --ray auto
sbatch examples/slurm.sbatch --steps 200
"""

import argparse
import os
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Read when trl is imported.

import torch
from trl import GRPOConfig

import sandgym
from sandgym.trainers.trl import TurnLevelTrainer, grpo_arguments

flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
flags.add_argument("--ray", required=True, help="auto or HOST:PORT, and then any /RESOURCE")
flags.add_argument("--sandbox", default="auto", help="the back end on the nodes")
flags.add_argument("--model", default="Qwen/Qwen2.5-Coder-1.5B-Instruct")
flags.add_argument("--steps", type=int, default=100)
flags.add_argument("--tasks-a-step", type=int, default=8)
flags.add_argument("--group", type=int, default=8, help="episodes of one task in each step")
flags.add_argument("--turns", type=int, default=8)
flags.add_argument("--tokens", type=int, default=512, help="the most tokens in a reply")
flags.add_argument("--out", type=Path, default=Path("runs/grpo_cluster"))
args = flags.parse_args()

env = sandgym.Coding(
    actions="terminal",
    parser="fenced",
    prompt="compact",
    max_turns=args.turns,
    sandbox=args.sandbox,
    ray=args.ray,
    record=args.out / "episodes",  # Written on this node.
)
on_cpu = not torch.cuda.is_available()
config = GRPOConfig(
    str(args.out / "model"),
    scale_rewards="none",  # Dividing by the group's spread would erase the size of a penalty.
    max_steps=args.steps,
    num_generations=args.group,
    per_device_train_batch_size=1,
    gradient_accumulation_steps=args.group * args.tasks_a_step,
    max_completion_length=args.tokens,
    model_init_kwargs={"dtype": torch.float32},
    use_cpu=on_cpu,
    bf16=not on_cpu,
    logging_steps=1,
    report_to="none",
)
trainer = TurnLevelTrainer(args.model, method="mt_grpo", args=config, **grpo_arguments(env))
trainer.train()
trainer.save_model()
