"""The steps that all parts share. The model and its learning rule are those of the example."""

import shutil
from collections.abc import Callable, Sequence

import torch
from filelock import FileLock
from transformers import PreTrainedTokenizerFast

import sandgym
from benchmarks.study.part import Figures, Job
from examples.train_from_scratch import Model, evaluate, reinforce, sampler
from sandgym.atomic import replacing

Policy = tuple[Model, PreTrainedTokenizerFast]
Measure = Callable[[Sequence[sandgym.Episode]], Figures]


def warmed_up(
    job: Job, make: Callable[[], tuple[Policy, Figures]], name: str = "warm-up"
) -> tuple[Policy, Figures]:
    """The policy that all arms of this seed start from, and its held-out figures. It is made only once."""
    path = job.folder / f"{name}-{job.seed}.pt"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            torch.manual_seed(job.seed)
            made = make()
            with replacing(path) as temporary:
                torch.save(made, temporary)
    policy, figures = torch.load(path, weights_only=False)
    return policy, figures


def train(
    job: Job,
    policy: Policy,
    env: sandgym.Env,
    measure: Measure,
    *,
    updates: int,
    tasks: int,
    group: int = 8,
    method: str = "dr_grpo",
    learning_rate: float = 5e-4,
    most_tokens: int = 12,
) -> list[Figures]:
    """GRPO on the environment's tasks in order, `tasks` groups an update. Returns each update's figures."""
    model, tokenizer = policy
    torch.manual_seed(job.seed)
    player, sample = sandgym.TokenPlayer(env, tokenizer), sampler(model, most_tokens)
    optimizer = torch.optim.Adam(model.parameters(), lr=learning_rate)
    curve = []
    for update in range(updates):
        env.training_step = update
        places = range(update * tasks, (update + 1) * tasks)
        task_ids = [env.tasks[place % len(env.tasks)].id for place in places]
        seed = 10_000 * job.seed + update
        rollouts = player.play(sample, task_ids, group, method=method, scale=False, batched=True, seed=seed)
        reinforce(model, optimizer, rollouts)
        episodes = [rollout.episode for rollout in rollouts]
        curve.append({"episodes": (update + 1) * tasks * group} | figures_of(episodes, measure))
    return curve


def held_out(
    policy: Policy, env: sandgym.Env, measure: Measure, most_tokens: int = 12, at_once: int = 50
) -> Figures:
    """The figures of one sampled episode a task. An earlier attempt's record is replaced."""
    model, tokenizer = policy
    if env.settings.record:
        shutil.rmtree(env.settings.record, ignore_errors=True)
    torch.manual_seed(0)
    episodes = evaluate(sandgym.TokenPlayer(env, tokenizer), sampler(model, most_tokens), at_once)
    return figures_of(episodes, measure)


def figures_of(episodes: Sequence[sandgym.Episode], measure: Measure) -> Figures:
    scored = [episode for episode in episodes if episode.unscored is None]
    return {"unscored": 1 - len(scored) / len(episodes)} | (measure(scored) if scored else {})
