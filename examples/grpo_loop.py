"""GRPO on `env.step`, in plain PyTorch, with credit for each turn. It needs torch and transformers.

python examples/grpo_loop.py
python examples/grpo_loop.py --model Qwen/Qwen2.5-1.5B-Instruct --steps 200 --group 8 --turns 5 --tokens 256
"""

import argparse

import gymnasium as gym
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import sandgym

flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
flags.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
flags.add_argument("--steps", type=int, default=8)
flags.add_argument("--group", type=int, default=4, help="episodes of one task in each step")
flags.add_argument("--turns", type=int, default=2)
flags.add_argument("--tokens", type=int, default=24, help="the most tokens in a reply")
flags.add_argument("--learning-rate", type=float, default=1e-5)
flags.add_argument("--out", help="a folder for the trained model")
args = flags.parse_args()

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer = AutoTokenizer.from_pretrained(args.model)
model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=args.learning_rate, weight_decay=0)
env = gym.make("sandgym/WikiSearch-v0", parser="search-r1", max_turns=args.turns, max_observation=500)


def play(seed):
    """One episode, and for each turn the ids that the model read and those that it sampled."""
    _, info = env.reset(seed=seed)  # The seed picks the task.
    messages, turns, over = info["messages"], [], False
    while not over:
        # A model this small never finds the tags by chance, so its first reply is begun for it.
        begun = "" if turns else "<search>"
        chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        prompt = tokenizer(chat + begun, add_special_tokens=False, return_tensors="pt").to(device)
        # The loss takes the model's own distribution, so nothing may reshape it.
        sampling = {
            "do_sample": True,
            "temperature": 1.0,
            "top_k": 0,
            "top_p": 1.0,
            "repetition_penalty": 1.0,
        }
        ids = model.generate(**prompt, **sampling, max_new_tokens=args.tokens)[0]
        reply = ids[prompt.input_ids.size(1) :]
        text = begun + tokenizer.decode(reply, skip_special_tokens=True)
        _, _, terminated, truncated, info = env.step(sandgym.Action(text, token_ids=reply.tolist()))
        messages += [{"role": "assistant", "content": text}, *info["messages"]]
        turns.append((ids, len(reply)))
        over = terminated or truncated
    return env.unwrapped.episode, turns


def log_probability(ids, sampled):
    """Of the last `sampled` tokens. The prompt and tool output before them get no gradient of their own."""
    logits = model(ids[None, :-1], logits_to_keep=sampled).logits[0]
    return -torch.nn.functional.cross_entropy(logits, ids[-sampled:], reduction="sum")


for step in range(args.steps):
    episodes, played = zip(*(play(seed=step) for _ in range(args.group)), strict=True)
    advantages = sandgym.advantages(episodes, "mt_grpo", scale=False)
    # One update a batch is on policy: the ratio is 1, and there is nothing to clip.
    for turns, of_turns in zip(played, advantages, strict=True):
        for (ids, sampled), advantage in zip(turns, of_turns or (), strict=False):  # None: unscored.
            if advantage:
                (-advantage * log_probability(ids, sampled) / (args.group * args.tokens)).backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    print(
        f"step {step + 1}: rewards {[each.reward for each in episodes]}, gradient norm {norm:.3f}", flush=True
    )

env.close()
if args.out:
    model.save_pretrained(args.out)
    tokenizer.save_pretrained(args.out)
