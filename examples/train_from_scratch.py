"""Trains a small transformer, from random weights, to answer questions by searching. It needs sandgym[study].

    python examples/train_from_scratch.py                    # a few minutes on one core
    python examples/train_from_scratch.py --reward random    # the control, which should learn nothing
    sandgym view runs/from-scratch                           # watch it, or read its episodes afterwards

The model first imitates a careless teacher, which gives it the language and both good and bad habits.
GRPO on WikiSearch's rewards then has to pick out the good ones. It is tested on another encyclopedia.
"""

import argparse
import random
import re
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor, nn
from transformers import PreTrainedTokenizerFast

import sandgym
from sandgym.tasks.encyclopedia.questions import starter_search_tasks
from sandgym.training.rows import Rollout

Chat = list[dict[str, str]]
Teacher = Callable[[sandgym.Episode, random.Random], str]
#: Token ids, and how much each one's log-probability counts: 1 to imitate it, or its advantage.
Example = tuple[list[int], Sequence[float]]
#: Each layer's keys and values for the tokens so far.
Cache = list[tuple[Tensor, Tensor]]

# 1. The environment: questions that take one or two searches, with only the question as the prompt.

SEARCH_TAGS = ["<search>", "</search>", "<answer>", "</answer>", "<information>", "</information>"]


def only_the_question(episode: sandgym.Episode) -> str:
    return f" {episode.task.question}"


def search_env(questions: int, seed: int, **settings: Any) -> sandgym.Env:
    """Each seed invents another encyclopedia, so no name can be learned by heart."""
    return sandgym.make_env(
        "search",
        tasks=starter_search_tasks(questions, seed, hops=(1, 2)),
        parser="search-r1",
        prompt=only_the_question,
        k=1,
        max_turns=4,
        on_no_call="retry",
        **settings,
    )


@sandgym.outcome_reward()
def coin(episode: sandgym.Episode) -> float:
    """The control: a reward that has nothing to do with the episode."""
    return float(
        random.Random(repr([episode.seed, [turn.action.text for turn in episode.turns]])).random() < 0.5
    )


# 2. The teacher. It knows which pages and answer are right, and often does something else.


def careless_teacher(episode: sandgym.Episode, chance: random.Random) -> str:
    task = episode.task
    seen = " ".join([task.question, *(turn.observation for turn in episode.turns)])
    names = re.findall(r"(?<= )(?!Academy|Chronicle|Company)[A-Z]\w{5,}", seen)
    unread = [title for title in task.evidence if f"[{title}]" not in seen]
    move = chance.choices(["right", "search any name", "search junk", "guess"], [10, 1, 4, 5])[0]
    if move == "search any name":
        return f"<search> {chance.choice(names)}</search>"
    if move == "search junk":
        return f"<search> {chance.choice(['history', 'facts'])}</search>"
    if move == "guess":
        return f"<answer> {chance.choice(['London', '1900'])}</answer>"
    if unread:
        return f"<search> {unread[0]}</search>"
    return f"<answer> {task.answers[0]}</answer>"


def demonstrate(env: sandgym.Env, teacher: Teacher, seed: int) -> list[Chat]:
    """The teacher's chat on each task. It plays the environment, so the warm-up shows just what RL will."""
    chance, chats = random.Random(seed), []
    for task in env.tasks:
        _, info = env.reset(seed=chance.getrandbits(32), options={"task_id": task.id})
        chat, over = info["messages"], False
        while not over:
            reply = teacher(env.episode, chance)
            _, _, terminated, truncated, info = env.step(reply)
            chat += [{"role": "assistant", "content": reply}, *info["messages"]]
            over = terminated or truncated
        chats.append(chat[:-1])  # Nothing is written after the last result.
    return chats


# 3. A tokenizer, learned from the teacher's chats.

CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message.content }}"
    "{{ '<end>' if message.role == 'assistant' else '<reply>' if message.role == 'user' }}{% endfor %}"
)


def train_tokenizer(chats: Iterable[Chat], tags: Sequence[str], size: int = 1000) -> PreTrainedTokenizerFast:
    """Byte pairs, with a token for each digit and each of `tags`."""
    pairs = Tokenizer(models.BPE())
    splits = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    pairs.pre_tokenizer, pairs.decoder = pre_tokenizers.Sequence(splits), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<pad>", "<end>", "<reply>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    pairs.train_from_iterator((message["content"] for chat in chats for message in chat), trainer)
    pairs.add_tokens(list(tags))
    return PreTrainedTokenizerFast(
        tokenizer_object=pairs, pad_token="<pad>", eos_token="<end>", chat_template=CHAT_TEMPLATE
    )


PAD, END, REPLY = range(3)


def to_imitate(chat: Chat, tokenizer: PreTrainedTokenizerFast) -> Example:
    """The chat's ids, of which only the teacher's replies count."""
    ids = tokenizer.encode(tokenizer.apply_chat_template(chat, tokenize=False))
    weights, in_reply = [], False
    for token in ids:
        weights.append(float(in_reply))
        if token in (REPLY, END):
            in_reply = token == REPLY
    return ids, weights


# 4. The model: a transformer with rotary positions.

WINDOW = 4


def rotate(heads: Tensor, first_position: int) -> Tensor:
    length, half = heads.size(2), heads.size(3) // 2
    angles = torch.outer(torch.arange(length) + float(first_position), 1e4 ** -(torch.arange(half) / half))
    turned = torch.view_as_complex(heads.unflatten(3, (half, 2))) * torch.polar(torch.ones(()), angles)
    return torch.view_as_real(turned).flatten(3)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.Linear(width, 3 * width, bias=False)
        self.merge = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 2 * width, bias=False)
        self.down = nn.Linear(2 * width, width, bias=False)
        nn.init.zeros_(self.merge.weight)
        nn.init.zeros_(self.down.weight)

    def forward(
        self, hidden: Tensor, visible: Tensor | None, past: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        start = past[0].size(2) if past else 0
        queries, keys, values = self.attend(normed(hidden)).unflatten(2, (3, -1, 32)).permute(2, 0, 3, 1, 4)
        queries, keys = rotate(queries, start), rotate(keys, start)
        if past:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        mixed = F.scaled_dot_product_attention(queries, keys, values, visible, is_causal=visible is None)
        hidden = hidden + self.merge(mixed.transpose(1, 2).flatten(2))
        return hidden + self.down(F.relu(self.up(normed(hidden)))), (keys, values)


def normed(hidden: Tensor) -> Tensor:
    return F.layer_norm(hidden, hidden.shape[-1:])


class Model(nn.Module):
    def __init__(self, vocabulary: int, width: int = 96, layers: int = 2) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        # Each position is also given the tokens just before it, so that the model learns to copy in seconds.
        self.mix = nn.Linear(WINDOW * width, width, bias=False)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))

    def forward(self, ids: Tensor, cache: Cache | None = None) -> tuple[Tensor, Cache]:
        """Hidden states for the ids that `cache` does not cover yet. With a cache, padding is on the left."""
        start, visible = 0, None
        if cache is not None:
            start = cache[0][0].size(2) if cache else 0
            earlier = torch.ones(ids.size(1), ids.size(1), dtype=torch.bool).tril()[start:]
            visible = earlier & (ids != PAD)[:, None, None, :]
        windows = F.pad(ids, (WINDOW - 1, 0), value=PAD).unfold(1, WINDOW, 1)[:, start:]
        hidden = self.embed(ids[:, start:]) + self.mix(self.embed(windows).flatten(2))
        new_cache = []
        for layer, block in enumerate(self.blocks):
            hidden, keys_and_values = block(hidden, visible, cache[layer] if cache else None)
            new_cache.append(keys_and_values)
        return hidden, new_cache

    def logits(self, hidden: Tensor) -> Tensor:
        logits = normed(hidden) @ self.embed.weight.T * (16 / hidden.size(-1))
        return logits.index_fill(-1, torch.tensor([PAD]), -torch.inf)


def sampler(model: Model, most_tokens: int = 12) -> Callable[[list[list[int]]], list[sandgym.Sample]]:
    """What `TokenPlayer` needs from a model: a sampled reply to each prompt."""

    @torch.no_grad()
    def sample(prompts: list[list[int]]) -> list[sandgym.Sample]:
        longest = max(map(len, prompts))
        padded = torch.tensor([[PAD] * (longest - len(prompt)) + prompt for prompt in prompts])
        different, which = padded.unique(dim=0, return_inverse=True)  # A group shares many of its prompts.
        hidden, cache = model(different, [])
        ids, hidden, cache = (
            padded,
            hidden[which, -1:],
            [(keys[which], values[which]) for keys, values in cache],
        )
        for _ in range(most_tokens):
            ids = torch.cat([ids, torch.multinomial(model.logits(hidden[:, -1]).softmax(-1), 1)], 1)
            if (ids[:, longest:] == END).any(1).all():
                break
            hidden, cache = model(ids, cache)
        replies = ids[:, longest:].tolist()
        return [sandgym.Sample(reply[: reply.index(END) + 1] if END in reply else reply) for reply in replies]

    return sample


# 5. Learning. Imitation and GRPO have one loss: weighted log-probabilities.


def backward(model: Model, examples: Sequence[Example]) -> None:
    """Leave in the model the gradient that makes each token likelier, in proportion to its weight."""
    model.zero_grad()
    useful = sorted((each for each in examples if any(each[1])), key=lambda each: len(each[0]))
    for first in range(0, len(useful), 8):  # Rows of like length need little padding.
        rows = useful[first : first + 8]
        ids = nn.utils.rnn.pad_sequence([torch.tensor(row[0]) for row in rows], batch_first=True)
        weights = nn.utils.rnn.pad_sequence([torch.tensor(row[1]) for row in rows], batch_first=True)[:, 1:]
        counted = weights != 0
        hidden, _ = model(ids[:, :-1])
        losses = F.cross_entropy(model.logits(hidden[counted]), ids[:, 1:][counted], reduction="none")
        (losses @ weights[counted].float() / len(examples)).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)


def orthogonalized(matrix: Tensor) -> Tensor:
    """Muon's Newton-Schulz steps. `torch.optim.Muon` takes them in bfloat16, which is slow on most CPUs."""
    if matrix.size(0) > matrix.size(1):
        return orthogonalized(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (-4.775 * gram + 2.0315 * gram @ gram) @ matrix
    return matrix


def imitate(model: Model, examples: Sequence[Example], steps: int, batch: int = 16) -> None:
    """The warm-up. It uses Muon for the matrices, which gets there several times sooner than Adam."""
    adam = torch.optim.Adam(model.embed.parameters())
    momenta = {each: torch.zeros_like(each) for each in model.parameters() if each is not model.embed.weight}
    for step in range(steps):
        backward(model, [examples[index] for index in torch.randint(len(examples), (batch,))])
        rate = 0.01 * min(1, (step + 1) / 20, 2.5 * (1 - step / steps))
        adam.param_groups[0]["lr"] = 4 * rate
        adam.step()
        for matrix, momentum in momenta.items():
            momentum.mul_(0.9).add_(matrix.grad)
            matrix.data -= rate * orthogonalized(matrix.grad + 0.9 * momentum)


def reinforce(model: Model, optimizer: torch.optim.Optimizer, rollouts: Sequence[Rollout]) -> None:
    """One GRPO update. The episodes come from the very weights that it changes, so nothing needs clipping."""
    backward(model, [(row.ids, row.advantages) for rollout in rollouts for row in rollout.rows])
    optimizer.step()


def evaluate(
    player: sandgym.TokenPlayer, sample: Callable[..., Any], at_once: int = 50
) -> list[sandgym.Episode]:
    """One sampled episode of each task."""
    jobs = [(task.id, seed) for seed, task in enumerate(player.env.tasks)]
    episodes = []
    for first in range(0, len(jobs), at_once):
        rollouts = player.play_each(sample, jobs[first : first + at_once], batched=True)
        episodes += [rollout.episode for rollout in rollouts]
    return episodes


# 6. The run.

WARM_UP_STEPS, UPDATES, LEARNING_RATE = 1400, 40, 5e-4


def warm_up(seed: int, steps: int) -> tuple[Model, PreTrainedTokenizerFast]:
    torch.manual_seed(seed)
    chats = demonstrate(search_env(7 * steps, seed=1000 + seed), careless_teacher, seed)
    tokenizer = train_tokenizer(chats, SEARCH_TAGS)
    model = Model(len(tokenizer))
    imitate(model, [to_imitate(chat, tokenizer) for chat in chats], steps)
    return model, tokenizer


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    flags.add_argument("--reward", choices=("default", "random"), default="default")
    flags.add_argument("--warm-up", type=int, default=WARM_UP_STEPS, help="steps of imitation")
    flags.add_argument(
        "--updates", type=int, default=UPDATES, help="steps of GRPO, each on 6 questions x 8 episodes"
    )
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument("--out", type=Path, help="the run folder (default: runs/from-scratch[-random])")
    args = flags.parse_args()
    is_control = args.reward == "random"
    out = args.out or Path("runs/from-scratch-random" if is_control else "runs/from-scratch")
    started = time.monotonic()
    torch.set_num_threads(1)  # The matrices are too small to share out.

    print("Imitating the teacher...", flush=True)
    model, tokenizer = warm_up(args.seed, args.warm_up)
    sample = sampler(model)
    held_out = sandgym.TokenPlayer(search_env(400, seed=3000 + args.seed), tokenizer)
    before = sandgym.metrics(evaluate(held_out, sample))["success"]

    rewards = {"rewards": [coin]} if is_control else {}
    env = search_env(6 * args.updates, seed=2000 + args.seed, record=out, **rewards)
    player = sandgym.TokenPlayer(env, tokenizer)
    optimizer = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE)
    for update in range(args.updates):
        task_ids = [task.id for task in env.tasks[6 * update : 6 * update + 6]]
        rollouts = player.play(sample, task_ids, 8, method="dr_grpo", batched=True, seed=update)
        reinforce(model, optimizer, rollouts)
        logged = sandgym.metrics(rollout.episode for rollout in rollouts)
        print(
            f"update {update + 1}: reward {logged['reward']:.2f}, accuracy {logged['success']:.2f}",
            flush=True,
        )

    after = sandgym.metrics(evaluate(held_out, sample))["success"]
    seconds = time.monotonic() - started
    print(f"Held-out accuracy: {before:.3f} before GRPO and {after:.3f} after, in {seconds:.0f} s.")
    print(f"To read the episodes: sandgym view {out}")


if __name__ == "__main__":
    main()
