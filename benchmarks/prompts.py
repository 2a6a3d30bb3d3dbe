"""How many tokens the opening prompt has, as `TokenPlayer` shows it: `benchmarks/prompts.py [TOKENIZER]`."""

import statistics
import sys

from transformers import AutoTokenizer

import sandgym
from sandgym.training.chat import ChatTemplate
from sandgym.training.environments import opening_messages

FORMS = [("mcp", "tool_call"), ("terminal", "tool_call"), ("terminal", "command"), ("terminal", "fenced")]
TASKS = 6


def lengths(env: sandgym.Env, template: ChatTemplate) -> list[int]:
    """One count for each of a few tasks, taken evenly from the environment's own."""
    counts = []
    with env:
        for task in env.tasks[:: len(env.tasks) // TASKS][:TASKS]:
            env.reset(options={"task_id": task.id})
            counts.append(len(template.encode(template.render(opening_messages(env)))))
    return counts


def main(tokenizer: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    template = ChatTemplate(AutoTokenizer.from_pretrained(tokenizer))
    print("| Environment | Actions | Parser | Full | Compact | Largest share |")
    for make in (sandgym.Coding, sandgym.WikiSearch, sandgym.Conduct):
        forms = [*FORMS, ("mcp", "search-r1")] if make is sandgym.WikiSearch else FORMS
        for actions, parser in forms:
            full = lengths(make(actions=actions, parser=parser), template)
            compact = lengths(make(actions=actions, parser=parser, prompt="compact"), template)
            share = max(short / long for short, long in zip(compact, full, strict=True))
            means = f"{statistics.mean(full):.0f} | {statistics.mean(compact):.0f}"
            print(f"| {make.__name__} | {actions} | {parser} | {means} | {share:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
