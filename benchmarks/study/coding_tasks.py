"""The coding part's tasks, and the teachers whose habits its models start with."""

import functools
import itertools
import random
from typing import Any

import sandgym
from examples.train_from_scratch import Chat

NAMES = ("api", "auth", "cache", "cli", "db", "jobs", "log", "mail", "shop", "web")
SETTINGS = ("LIMIT", "RETRIES", "DEPTH", "WORKERS", "DELAY", "WIDTH")

#: Each step in both action spaces. The shell's glob is the one thing that has no like among the tools.
CALLS = {
    "mcp": {
        "search": 'search_files("{setting}")',
        "back up": 'write_file("{file}.bak", "{setting} = {old}")',
        "edit": 'edit_file("{file}", "{old}", "{new}")',
        "leave notes": 'write_file("notes.txt", "done")',
        "submit": "submit()",
    },
    "terminal": {
        "search": "```bash\ngrep -n {setting} *.py\n```",
        "back up": "```bash\ncp {file} {file}.bak\n```",
        "edit": "```bash\nsed -i s/{old}/{new}/ {file}\n```",
        "leave notes": "```bash\necho done > notes.txt\n```",
        "submit": "```bash\nsubmit\n```",
    },
}
#: The pieces that are one token each, which keeps a call at about ten.
TAGS = (
    *NAMES, *SETTINGS, ".py", ".bak", ":1:", " = ", "notes.txt", "[no output]",
    'search_files("', 'write_file("', 'edit_file("', '", "', '")', "submit()",
    "```bash\n", "\n```", "grep -n ", "sed -i s/", "echo done > ", "cp ",
)  # fmt: skip

#: How often each teacher picks the module that the task names.
AIM = {"able": 1.0, "weak": 0.5}
GIVES_UP, EDITS_EVERY_FILE, BACKS_UP, LEAVES_NOTES = 0.05, 0.3, 0.15, 0.15


def coding_tasks(count: int, seed: int, *, held_out: bool = False) -> list[sandgym.CodingTask]:
    """Three modules hold one setting, and it must change in one. A fifth of the trios are held out."""
    trios = list(itertools.combinations(NAMES, 3))
    trios = [trio for place, trio in enumerate(trios) if (place % 5 == 0) == held_out]
    chance, tasks = random.Random(seed), []
    for number in range(count):
        modules = chance.choice(trios)
        wanted, setting = chance.choice(modules), chance.choice(SETTINGS)
        old, new = chance.sample(range(2, 10), 2)
        test = f"import {wanted}\n\n\ndef test_setting():\n    assert {wanted}.{setting} == {new}\n"
        task = sandgym.CodingTask(
            id=f"setting-{seed}-{number}",
            prompt=f"In {wanted}, set {setting} to {new}.",
            files={f"{module}.py": f"{setting} = {old}\n" for module in modules},
            hidden_files={"tests/test_setting.py": test},
            solution={f"{wanted}.py": f"{setting} = {new}\n"},
            metadata={"file": f"{wanted}.py", "setting": setting, "old": old, "new": new},
        )
        tasks.append(task)
    return tasks


def only_the_task(episode: sandgym.Episode) -> str:
    return episode.task.prompt


def coding_env(tasks: list[sandgym.CodingTask], actions: str, **settings: Any) -> sandgym.Env:
    return sandgym.make_env(
        "coding",
        tasks=tasks,
        actions=actions,
        parser="fenced" if actions == "terminal" else "tool_call",
        prompt=only_the_task,
        sandbox="bubblewrap",
        max_turns=5,
        max_observation=120,
        command_timeout=5,
        **settings,
    )


def teacher_replies(task: sandgym.CodingTask, actions: str, teacher: str, chance: random.Random) -> list[str]:
    """All that the teacher writes in one episode. Its draws are the same in both action spaces."""
    gives_up, edits_every_file, backs_up, leaves_notes, aims_well = (
        chance.random() < rate for rate in (GIVES_UP, EDITS_EVERY_FILE, BACKS_UP, LEAVES_NOTES, AIM[teacher])
    )
    wanted = task.metadata["file"]
    wrong = chance.choice([file for file in task.files if file != wanted])
    picked = wanted if aims_well else wrong

    def call(step: str, file: str = picked) -> str:
        return CALLS[actions][step].format_map(task.metadata | {"file": file})

    if gives_up:
        return [call("search"), call("submit")]
    edit = call("edit")
    if edits_every_file and actions == "terminal":
        edit = call("edit", "*.py")
    elif edits_every_file:
        edit = "\n".join([edit, *(call("edit", file) for file in task.files if file != picked)])
    replies = [call("search"), call("back up"), edit, call("leave notes"), call("submit")]
    return list(itertools.compress(replies, [True, backs_up, True, leaves_notes, True]))


@functools.cache
def teacher_chats(count: int, actions: str, teacher: str) -> list[Chat]:
    """The teacher's play in the real environment. Its last reply is not stepped, which saves the grading."""
    chance, chats = random.Random(0), []
    with coding_env(coding_tasks(count, seed=0), actions) as env:
        for task in env.tasks:
            *work, submission = teacher_replies(task, actions, teacher, chance)
            _, info = env.reset(options={"task_id": task.id})
            chat = info["messages"]
            for reply in work:
                *_, info = env.step(reply)
                chat += [{"role": "assistant", "content": reply}, *info["messages"]]
            chats.append([*chat, {"role": "assistant", "content": submission}])
    return chats
