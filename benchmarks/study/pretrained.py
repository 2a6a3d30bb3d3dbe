"""One run of a pretrained model through a real trainer: TRL's SFT on an export, then its GRPO."""

import functools
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Read when trl is imported.

import torch
from datasets import Dataset
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from trl import GRPOConfig, SFTConfig, SFTTrainer

import sandgym
from benchmarks.study.part import Figures, Job, Part, Result
from benchmarks.study.search import measure
from benchmarks.study.training import figures_of
from examples.train_from_scratch import careless_teacher, demonstrate, evaluate
from sandgym.tasks.encyclopedia.questions import starter_search_tasks
from sandgym.trainers.trl import TurnLevelTrainer, grpo_arguments

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEMONSTRATIONS, UPDATES, TASKS_AN_UPDATE, GROUP, HELD_OUT = 96, 48, 2, 4, 100
MOST_TOKENS = 24
_ON_A_CPU = {
    "use_cpu": True,
    "bf16": False,
    "gradient_checkpointing": False,
    "per_device_train_batch_size": 1,
    "save_strategy": "no",
    "report_to": "none",
    "disable_tqdm": True,
}


def one_hop_env(questions: int, seed: int, **settings: Any) -> sandgym.Env:
    tasks = starter_search_tasks(questions, seed, hops=1)
    return sandgym.make_env(
        "search", tasks=tasks, parser="search-r1", prompt="compact", k=1, max_turns=3, **settings
    )


def warm_up(job: Job, scratch: Path) -> SFTTrainer:
    env = one_hop_env(job.scaled(DEMONSTRATIONS), 1000 + job.seed, record=scratch / "teacher")
    demonstrate(env, careless_teacher, job.seed)
    chats = scratch / "chats.jsonl"
    sandgym.export(scratch / "teacher", chats, "chat", only_clean=False, tool_format="prompt")
    config = SFTConfig(
        str(scratch),
        assistant_only_loss=True,
        num_train_epochs=1,
        gradient_accumulation_steps=2,
        learning_rate=2e-4,
        max_length=None,
        model_init_kwargs={"dtype": torch.float32},
        seed=job.seed,
        **_ON_A_CPU,
    )
    trainer = SFTTrainer(
        MODEL, args=config, train_dataset=Dataset.from_json(str(chats), cache_dir=str(scratch))
    )
    trainer.train()
    return trainer


def reinforce(
    job: Job, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, scratch: Path
) -> list[Figures]:
    updates, batch = job.scaled(UPDATES), TASKS_AN_UPDATE * GROUP
    config = GRPOConfig(
        str(scratch),
        scale_rewards="none",
        max_steps=updates,
        num_generations=GROUP,
        gradient_accumulation_steps=batch,
        max_completion_length=MOST_TOKENS,
        learning_rate=3e-5,
        logging_steps=4,
        seed=job.seed,
        **_ON_A_CPU,
    )
    env = one_hop_env(updates * TASKS_AN_UPDATE, 2000 + job.seed)
    arguments = grpo_arguments(env, record=scratch / "training")
    TurnLevelTrainer(model, method="mt_grpo", args=config, processing_class=tokenizer, **arguments).train()
    episodes = list(sandgym.Run(scratch / "training"))
    ends = range(batch, len(episodes) + 1, batch)
    return [{"episodes": end} | figures_of(episodes[end - batch : end], measure) for end in ends]


def sample(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, prompts: list[list[int]]
) -> list[sandgym.Sample]:
    padded = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
    written = model.generate(**padded, do_sample=True, top_k=0, max_new_tokens=MOST_TOKENS, use_cache=True)
    replies, end = written[:, padded["input_ids"].size(1) :].tolist(), tokenizer.eos_token_id
    return [sandgym.Sample(reply[: reply.index(end) + 1] if end in reply else reply) for reply in replies]


def _test(job: Job, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, **settings: Any) -> Figures:
    torch.manual_seed(0)
    player = sandgym.TokenPlayer(one_hop_env(job.scaled(HELD_OUT), 3000 + job.seed, **settings), tokenizer)
    return figures_of(evaluate(player, functools.partial(sample, model.eval(), tokenizer)), measure)


def run(job: Job) -> Result:
    shutil.rmtree(job.episodes, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        trainer = warm_up(job, Path(scratch))
        trainer.save_model()
        tokenizer = trainer.processing_class
        model = type(trainer.model).from_pretrained(scratch)  # Without what SFTTrainer patches into a model.
        del trainer
        before = _test(job, model, tokenizer)
        print("before RL:", before, flush=True)
        curve = reinforce(job, model, tokenizer, Path(scratch))
    return {"before": before, "after": _test(job, model, tokenizer, record=job.episodes), "curve": curve}


PART = Part(
    arms=("evidence by turn",),
    run=run,
    measures=("accuracy", "evidence found", "wasted searches", "no answer"),
    contrasts=(),
    plotted=("accuracy", "wasted searches"),
    most_seeds=1,
)
