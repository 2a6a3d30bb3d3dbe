"""GRPO on a small transformer, with its sandboxes on two local Ray nodes. One is killed in mid-batch.

python -m benchmarks.lost_node        # needs sandgym[study,ray] and Docker
"""

import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch

import sandgym
from examples import train_from_scratch as small
from tests.rollouts.kills import containers_of, has_ended, local_ray, two_ray_nodes, wait_until

WORDS = ["pear", "plum", "fig", "lime"]
UPDATES, KILLED_IN, GROUP = 12, 4, 4


def note_env(**settings):
    """The task is to write a word into a file. The state says which node and process play the episode."""
    return sandgym.Env(
        [sandgym.Task(id=word, prompt=f" {word}") for word in WORDS],
        [],
        lambda episode, workspace: workspace.sandbox.execute("cat note").output.strip() == episode.task.id,
        lambda task: (os.environ.get("NODE", "first"), os.getpid()),
        workspace=True,
        actions="terminal",
        sandbox="docker",
        parser="fenced",
        prompt=lambda episode: episode.task.prompt,
        max_turns=2,
        command_timeout=5,
        **settings,
    )


def careless_teacher(episode, chance):
    if episode.turns:
        return "done"
    return f"```bash\necho {chance.choice([episode.task.id, *WORDS])} > note\n```"


def warm_up():
    with note_env() as env:
        chats = [chat for seed in range(20) for chat in small.demonstrate(env, careless_teacher, seed)]
    tokenizer = small.train_tokenizer(chats, [])
    model = small.Model(len(tokenizer))
    small.imitate(model, [small.to_imitate(chat, tokenizer) for chat in chats], steps=60)
    return model, tokenizer


def train(env, model, tokenizer, kill_second_node):
    """The second node dies between the two turns of a batch. Returns its worker's process id."""
    player, sample = sandgym.TokenPlayer(env, tokenizer), small.sampler(model, most_tokens=16)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    workers, turns = {}, Counter()

    def sample_and_kill(prompts):
        turns[update] += 1
        if (update, turns[update]) == (KILLED_IN, 2):
            kill_second_node()
            wait_until(lambda: has_ended(workers["second"]))
        return sample(prompts)

    print("update  first  second  unscored  of them trained on  success")
    for update in range(1, UPDATES + 1):
        rollouts = player.play(sample_and_kill, WORDS, GROUP, method="dr_grpo", batched=True)
        small.reinforce(model, optimizer, rollouts)
        episodes = [rollout.episode for rollout in rollouts]
        workers.update(episode.state for episode in episodes)
        nodes = Counter(episode.state[0] for episode in episodes)
        lost = [rollout for rollout in rollouts if rollout.episode.reward is None]
        trained_on = sum(any(any(row.mask) or any(row.advantages) for row in each.rows) for each in lost)
        counts = f"{update:6} {nodes['first']:6} {nodes['second']:7} {len(lost):9} {trained_on:19}"
        print(f"{counts} {sandgym.metrics(episodes)['success']:8.2f}", flush=True)
    return workers["second"]


def step_milliseconds(env):
    times = []
    with env:
        for _ in range(100):
            env.reset()
            started = time.perf_counter()
            env.step("```bash\ntrue\n```")
            times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def main(home):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model, tokenizer = warm_up()
    os.environ.update(local_ray(home))  # Ray reads them on import.
    import ray

    with two_ray_nodes(home, NODE="second") as (address, kill_second_node):
        try:
            killed = train(note_env(ray=address, record=home / "run"), model, tokenizer, kill_second_node)
            episodes = list(sandgym.Run(home / "run"))
            print(
                f"Recorded: {len(episodes)} episodes, {sum(not each.unscored for each in episodes)} scored."
            )
            print(f"Containers of the killed node that are left: {len(containers_of(killed))}.")
            here, there = map(step_milliseconds, (note_env(), note_env(ray=f"{address}/first")))
            print(f"A step that runs `true`: {here:.1f} ms here, and {there:.1f} ms on a node.")
        finally:
            ray.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
