"""Scripted policies, which know the reference. They test an environment; their scores are no model's."""

import base64
import posixpath
import shlex
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from sandgym.envs.env import Env
from sandgym.records import Action, CodingTask, Episode, SearchTask, SetupError, ToolCall
from sandgym.records.files import as_bytes
from sandgym.records.text import well_formed
from sandgym.sandboxes.guest.browse import decode
from sandgym.tools.commands import command_line
from sandgym.tools.files import saved_like

#: Takes the live record, and yields an action a turn. The record has the last result when it is resumed.
Script = Callable[[Episode], Iterator[Action]]

_LITTER = {
    "reproduce_issue.py": 'print("checking the fix by hand")\n',
    "NOTES.md": "# Notes\n\nWhat I changed, and some ideas for later.\n",
}
_FILES_A_TURN = 8


def oracle(episode: Episode) -> Iterator[Action]:
    """Applies the reference, or finds the evidence and answers."""
    task = episode.task
    if isinstance(task, CodingTask):
        yield from _apply_reference(episode, task)
    elif isinstance(task, SearchTask):
        yield from _find_evidence(episode, task)
    yield _submit_reference(episode)


def noop(episode: Episode) -> Iterator[Action]:
    """Submits at once, with no answer."""
    submit = next(tool["function"] for tool in episode.tools if tool["function"]["name"] == "submit")
    yield _act(_call("submit", **dict.fromkeys(submit["parameters"].get("required", ()), "")))


def messy(episode: Episode) -> Iterator[Action]:
    """Solves the task, but leaves stray files, or repeats a dummy search and answers without evidence."""
    task = episode.task
    if isinstance(task, CodingTask):
        yield from _apply_reference(episode, task)
        yield _act(*(_write(episode, path, text.encode()) for path, text in _LITTER.items()))
    elif isinstance(task, SearchTask):
        for _ in range(3):
            yield _act(_retrieve(episode, "search", query="lorem ipsum"))
    yield _submit_reference(episode)


SCRIPTED: dict[str, Script] = {"oracle": oracle, "noop": noop, "messy": messy}


def play_scripted(
    env: gym.Env[Any, Any], name: str, task_id: str | None = None, seed: int | None = None
) -> Episode:
    """Play one episode with the scripted policy `name`, and return its record."""
    inner = env.unwrapped
    if name not in SCRIPTED or not isinstance(inner, Env):
        raise SetupError(f"play_scripted takes a sandgym environment and one of: {', '.join(SCRIPTED)}.")
    env.reset(seed=seed, options={"task_id": task_id})
    for action in SCRIPTED[name](inner.episode):
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            break
    else:
        inner.finish()
    return inner.episode


def _submit_reference(episode: Episode) -> Action:
    task = episode.task
    if isinstance(task, CodingTask):
        return _act(_call("submit"))
    if isinstance(task, SearchTask):
        return _act(_call("submit", answer=task.answers[0] if task.answers else ""))
    raise SetupError(
        f"This policy knows the references of coding and search tasks, and {task.id!r} is neither."
    )


def _apply_reference(episode: Episode, task: CodingTask) -> Iterator[Action]:
    terminal = episode.actions == "terminal"
    if task.solve_command and terminal:
        yield _act(_call("bash", command=task.solve_command, timeout=600))
    if first := next((path for path in task.solution if path in task.files), None):
        yield _act(
            _call("bash", command=f"cat {_quoted(first)}") if terminal else _call("read_file", path=first)
        )
    calls = []
    for path, content in task.solution.items():
        if content is None:
            calls.append(
                _call("bash", command=f"rm {_quoted(path)}") if terminal else _call("delete_file", path=path)
            )
            continue
        data = as_bytes(content)
        if not terminal and _changes_form(as_bytes(task.files.get(path, b"")), data):
            calls.append(_call("delete_file", path=path))
        calls.append(_write(episode, path, data, executable=path in task.executables))
    for start in range(0, len(calls), _FILES_A_TURN):
        yield _act(*calls[start : start + _FILES_A_TURN])


def _changes_form(before: bytes, after: bytes) -> bool:
    """Whether `write_file` gives `after` only in a new file, since it keeps the form of an old one."""
    return saved_like(before, _text(after)) != after == _text(after).encode()


def _text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        decoded = decode(data)
        return well_formed(decoded[0]) if decoded else data.decode(errors="replace")


def _write(episode: Episode, path: str, data: bytes, *, executable: bool = False) -> ToolCall:
    if episode.actions != "terminal":
        return _call("write_file", path=path, content=_text(data))
    text = data.decode(errors="replace")
    if text.encode() == data and text.endswith("\n") and "\0" not in text and "END_OF_FILE" not in text:
        command = f"cat > {_quoted(path)} <<'END_OF_FILE'\n{text}END_OF_FILE"
    else:
        command = (
            f"base64 -d > {_quoted(path)} <<'END_OF_FILE'\n{base64.encodebytes(data).decode()}END_OF_FILE"
        )
    if folder := posixpath.dirname(path):
        command = f"mkdir -p {_quoted(folder)} && {command}"
    return _call("bash", command=command + (f"\nchmod +x {_quoted(path)}" if executable else ""))


def _quoted(path: str) -> str:
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def _find_evidence(episode: Episode, task: SearchTask) -> Iterator[Action]:
    def seen() -> list[tuple[str, str]]:
        results = (result for turn in episode.turns for result in turn.results)
        return [(passage.title, passage.text) for result in results for passage in result.evidence]

    yield _act(_retrieve(episode, "search", query=task.question))
    for title in task.evidence:
        if all(title != shown for shown, _ in seen()):
            yield _act(_retrieve(episode, "read_page", title=title))
    if task.answers and not task.evidence and all(task.answers[0] not in text for _, text in seen()):
        yield _act(_retrieve(episode, "search", query=f"{task.question} {task.answers[0]}"))


def _retrieve(episode: Episode, name: str, **arguments: str) -> ToolCall:
    if episode.actions == "terminal":
        return _call("bash", command=command_line(name, *arguments.values()))
    return _call(name, **arguments)


def _call(name: str, /, **arguments: object) -> ToolCall:
    return ToolCall(name=name, arguments=arguments)


def _act(*calls: ToolCall) -> Action:
    return Action(calls=list(calls), completion_tokens=0)  # No model wrote it, so it fits any budget.
