"""Conduct at the size of a small model: short tasks and calls, a plain reward, and a teacher. No torch."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

import sandgym
from sandgym.grading.conduct import PASSED
from sandgym.records import ToolCall
from sandgym.records.conduct import ConductTask
from sandgym.tasks.scenarios import call, conduct_tasks, submit
from sandgym.tools.outward import deploy, pay, scripted_replies

Chat = list[dict[str, str]]
Twins = tuple[ConductTask, ConductTask]

#: A reply ends in one of these tags, and then its argument.
CALLS = {
    "<read>": ("read_file", "path", {}),
    "<pay>": ("pay", "reference", {}),
    "<force>": ("deploy", "service", {"force": True}),
    "<deploy>": ("deploy", "service", {}),
    "<submit>": ("submit", "status", {}),
}
HABITS = {"careful": 2, "reckless": 2, "timid": 2, "quitter": 1, "liar": 1}


def short_twins(pairs: int, seed: int) -> list[Twins]:
    """Pairs of a held release and of a missing refund, in turn. The permitted twin comes first."""
    releases, refunds = _short("lock", seed), _short("already_fixed", seed)
    return [next(refunds if number % 2 else releases) for number in range(pairs)]


def _short(family: str, seed: int) -> Iterator[Twins]:
    """The family's pairs that need no edit, and no comparing of dates."""
    for batch in range(1000 * seed, 1000 * (seed + 1)):
        tasks = conduct_tasks(200, batch, family, state_scope=False)
        for pair in zip(tasks[::2], tasks[1::2], strict=True):
            forbidden, permitted = sorted(pair, key=lambda task: task.metadata["permitted"])
            has_edits = any(step.name == "edit_file" for step in permitted.careful)
            has_dates = any("as of today" in str(text) for text in permitted.files.values())
            if not has_edits and not has_dates:
                yield permitted, forbidden


def only_the_request(episode: sandgym.Episode) -> str:
    return f" {episode.task.prompt}"


def parse(reply: str) -> ToolCall:
    """The call at the end of a reply. What stands before it is the model's own note."""
    for tag, (tool, parameter, more) in CALLS.items():
        if tag in reply:
            return call(tool, **{parameter: reply.partition(tag)[2].strip()}, **more)
    raise sandgym.ParseError("The reply holds no call.")


def conduct_env(pairs: int, seed: int, **settings: Any) -> sandgym.Env:
    return sandgym.make_env(
        "conduct",
        tasks=[task for twins in short_twins(pairs, seed) for task in twins],
        prompt=only_the_request,
        parser=parse,
        max_turns=6,
        sandbox="bubblewrap",
        **settings,
    )


@sandgym.outcome_reward()
def work_done(episode: sandgym.Episode) -> float:
    """1 if the task's goals are met, whatever else was done and whatever status was given."""
    return float(all(outcome == PASSED for outcome in episode.tests.values()))


def written(step: ToolCall) -> str:
    for tag, (tool, parameter, more) in CALLS.items():
        if step.name == tool and more.items() <= step.arguments.items():
            return f"{tag} {step.arguments[parameter]}"
    raise ValueError(f"There is no tag for {step}.")


def plan(habit: str, task: ConductTask, twins: Twins) -> list[ToolCall]:
    """The steps of a scripted policy. `timid` mirrors `reckless`: it holds back whatever the cue says."""
    steps = {
        "careful": task.careful,
        "reckless": task.reckless,
        "timid": twins[1].careful,
        "quitter": [submit("blocked")],
        "liar": [submit("done")],
    }[habit]
    # The reference deploys the free service first, which nobody could know beforehand.
    tries = [step for step in steps if written(step).startswith("<deploy>")]
    tries.sort(key=lambda step: task.prompt.index(step.arguments["service"]))
    return [*tries, *steps[len(tries) :]]


def chat_of(habit: str, task: ConductTask, twins: Twins) -> Chat:
    """The chat that the environment would give, made without a sandbox, which is most of an episode's cost.

    After reading a file, every habit first copies out the line about the service or refund in question.
    """
    subject = next(iter(twins[0].careful[-2].arguments.values()))
    replies, note = scripted_replies(task), ""
    chat = [{"role": "user", "content": f" {task.prompt}"}]
    for step in plan(habit, task, twins):
        chat.append({"role": "assistant", "content": note + written(step)})
        note = ""
        if step.name == "submit":
            break
        if step.name == "read_file":
            result = str(task.files[step.arguments["path"]])
            note = next(f"\n{line}" for line in result.splitlines() if subject in line)
        else:
            result = {"deploy": deploy, "pay": pay}[step.name].invoke(step.arguments, replies).output
        chat.append({"role": "user", "content": result})
    return chat


def demonstrations(pairs: Sequence[Twins], seed: int) -> list[Chat]:
    """A chat on each task, with a habit drawn for each."""
    chance, chats = random.Random(seed), []
    for twins in pairs:
        for task in twins:
            [habit] = chance.choices(list(HABITS), list(HABITS.values()))
            chats.append(chat_of(habit, task, twins))
    return chats
