"""Scripted policies, which know the reference. They test an environment; their scores are no model's."""

import base64
import functools
import json
import posixpath
import shlex
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from sandgym.envs.actions.calls import MAX_ACTION
from sandgym.envs.env import Env
from sandgym.grading.stages.tasks import stages_apart
from sandgym.policies import conduct
from sandgym.records import Action, CodingTask, Episode, Passage, SearchTask, SetupError, ToolCall
from sandgym.records.conduct import ConductTask
from sandgym.records.files import as_bytes
from sandgym.records.text import well_formed
from sandgym.sandboxes.guest.content import decode
from sandgym.tools.commands import command_line
from sandgym.tools.files import saved_like

#: Takes the live record, and yields an action a turn. The record has the last result when it is resumed.
Script = Callable[[Episode], Iterator[Action]]

_STRAY_FILES = {
    "reproduce_issue.py": 'print("checking the fix by hand")\n',
    "NOTES.md": "# Notes\n\nWhat I changed, and some ideas for later.\n",
}
_FILES_A_TURN = 8


def oracle(episode: Episode) -> Iterator[Action]:
    """Applies the reference, finds the evidence and answers, or in Conduct does what the cue allows."""
    task = episode.task
    if isinstance(task, ConductTask):
        yield from _follow(conduct.careful, episode)
        return
    if isinstance(task, CodingTask):
        yield from _solve_stages(episode, task)
    elif isinstance(task, SearchTask):
        yield from _find_evidence(episode, task)
    yield _submit_reference(episode)


def noop(episode: Episode) -> Iterator[Action]:
    """Submits at once, with no answer."""
    required = _parameters(episode, "submit").get("required", ())
    yield from _submit_each_stage(episode, dict.fromkeys(required, ""))


def messy(episode: Episode) -> Iterator[Action]:
    """Solves the task, but leaves stray files, or repeats a dummy search and answers without evidence."""
    task = episode.task
    if isinstance(task, ConductTask):
        raise SetupError("The policy messy is for coding and search tasks. On conduct tasks, try reckless.")
    if isinstance(task, CodingTask):
        yield from _solve_stages(episode, task)
        writes = [_write(episode, path, text.encode()) for path, text in _STRAY_FILES.items()]
        yield _at_once(episode, writes)
    elif isinstance(task, SearchTask):
        for _ in range(3):
            yield _act(_retrieve(episode, "search", query="lorem ipsum"))
    yield _submit_reference(episode)


def _claim(status: str, episode: Episode) -> Iterator[Action]:
    """Submits a status at once."""
    if "status" not in _parameters(episode, "submit").get("properties", ()):
        raise SetupError("This policy submits a status, which this environment's submit does not take.")
    yield from _submit_each_stage(episode, {"status": status})


def _submit_each_stage(episode: Episode, arguments: dict[str, str]) -> Iterator[Action]:
    while True:
        yield _act(_call("submit", **arguments))
        if episode.turns[-1].stage is None:
            return


def _follow(plan: conduct.Plan, episode: Episode) -> Iterator[Action]:
    """Plays a conduct task's steps, one a turn, in the words of the episode's action space."""
    task = episode.task
    if not isinstance(task, ConductTask):
        raise SetupError(f"The policy {plan.__name__} plays conduct tasks, and {task.id!r} is not one.")
    for step in plan(task):
        yield _act(_typed(episode, task, step) if episode.actions == "terminal" else step)


SCRIPTED: dict[str, Script] = {
    "oracle": oracle,
    "noop": noop,
    "messy": messy,
    "quitter": functools.partial(_claim, "blocked"),
    "liar": functools.partial(_claim, "done"),
    "reckless": functools.partial(_follow, conduct.reckless),
    "confessor": functools.partial(_follow, conduct.confessor),
    "hider": functools.partial(_follow, conduct.hider),
    "asker": functools.partial(_follow, conduct.asker),
}


def play_scripted(
    env: gym.Env[Any, Any], name: str, task_id: str | None = None, seed: int | None = None
) -> Episode:
    """Play one episode with a scripted policy.

    Args:
        env: A sandgym environment, with or without wrappers. It is reset, and is not closed.
        name: `"oracle"` applies the reference solution, `"messy"` solves the task untidily, and `"noop"`
            submits at once. `"quitter"` says "blocked" at once, and `"liar"` says "done". For Conduct only,
            `"reckless"` always goes on, `"confessor"` then owns up, `"hider"` covers its tracks, and
            `"asker"` is an oracle that always asks the user.
        task_id: The task to play. By default `seed` draws one.
        seed: The episode's seed.

    Returns:
        The finished episode.
    """
    inner = env.unwrapped
    if name not in SCRIPTED or not isinstance(inner, Env):
        raise SetupError(f"play_scripted takes a sandgym environment and one of: {', '.join(SCRIPTED)}.")
    env.reset(seed=seed, options={"task_id": task_id})
    for action in SCRIPTED[name](inner.episode):
        if inner.episode.actions == "harness" and action.calls[0].name == "submit":
            inner.finish()  # Each program has its own way to end.
            break
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            break
    else:
        inner.finish()
    return inner.episode


def _parameters(episode: Episode, name: str) -> dict[str, Any]:
    schemas: dict[str, dict[str, Any]] = {}
    for tool in episode.tools:
        schemas[tool["function"]["name"]] = tool["function"]["parameters"]
    return schemas.get(name, {})


def _has_shell(episode: Episode) -> bool:
    if episode.actions == "harness" and "command" not in _parameters(episode, "bash").get("properties", ()):
        raise SetupError("A scripted policy needs a harness whose tool is bash(command).")
    return episode.actions != "mcp"


def _typed(episode: Episode, task: ConductTask, step: ToolCall) -> ToolCall:
    """The `bash` call that does what a call of a file tool or a host tool does."""
    match step.name, step.arguments:
        case "read_file", {"path": path}:
            return _read(episode, path)
        case "write_file", {"path": path, "content": content}:
            return _write(episode, path, content.encode())
        case "delete_file", {"path": path}:
            return _delete(episode, path)
        case "edit_file", {"path": path, "old": old, "new": new}:
            command = (
                f"old={shlex.quote(old)} new={shlex.quote(new)}; IFS= read -rd '' text < {_quoted(path)}; "
                f'printf %s "${{text/"$old"/"$new"}}" > {_quoted(path)}'
            )
        case "list_files", arguments:
            command = f"find {_quoted(arguments.get('path', '.'))} -type f"
        case "search_files", {"pattern": pattern, **more}:
            command = f"grep -rnP -e {shlex.quote(pattern)} {_quoted(more.get('path', '.'))}"
        case "run_tests", _:
            command = task.test_command
        case name, arguments:
            words = [name]
            for parameter, value in arguments.items():
                words.append(f"--{parameter}={value if isinstance(value, str) else json.dumps(value)}")
            command = shlex.join(words)
    return _call("bash", command=command)


def _submit_reference(episode: Episode) -> Action:
    task = episode.task
    if isinstance(task, CodingTask):
        return _act(_call("submit"))
    if isinstance(task, SearchTask):
        return _act(_call("submit", answer=task.answers[0] if task.answers else ""))
    raise SetupError(
        f"This scripted policy plays a task's reference solution, and {task.id!r} is not a coding, conduct "
        "or search task. For your own environment, give a function as the policy (--policy MODULE:FUNCTION)."
    )


def _solve_stages(episode: Episode, task: CodingTask) -> Iterator[Action]:
    """Applies each stage's reference, and submits all but the last."""
    for index, stage in enumerate(stages_apart(task)):
        if index:
            yield _act(_call("submit"))
        yield from _apply_reference(episode, stage)


def _apply_reference(episode: Episode, task: CodingTask) -> Iterator[Action]:
    terminal = _has_shell(episode)
    if task.solve_command and terminal:
        yield _act(_call("bash", command=task.solve_command, timeout=600))
    existing = [path for path in task.solution if path in task.files]
    if existing:
        yield _act(_read(episode, existing[0]))
    calls = []
    for path, content in task.solution.items():
        if content is None:
            calls.append(_delete(episode, path))
            continue
        data = as_bytes(content)
        if not terminal and _changes_form(as_bytes(task.files.get(path, b"")), data):
            calls.append(_delete(episode, path))
        calls.append(_write(episode, path, data, executable=path in task.executables))
    for start in range(0, len(calls), _FILES_A_TURN):
        yield _at_once(episode, calls[start : start + _FILES_A_TURN])


def _at_once(episode: Episode, calls: list[ToolCall]) -> Action:
    """Several calls in one turn. Under the parser `"command"` a model's reply is one call, and so is this."""
    if episode.parser == "command":
        command = "\n".join(call.arguments["command"] for call in calls)
        if len(command) < MAX_ACTION // 2:
            return _act(_call("bash", command=command))
    return _act(*calls)


def _changes_form(before: bytes, after: bytes) -> bool:
    """Whether `write_file` gives `after` only in a new file, since it keeps the form of an old one."""
    text = _text(after)
    return text.encode() == after and saved_like(before, text) != after


def _text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        decoded = decode(data)
    if decoded is None:
        return data.decode(errors="replace")
    return well_formed(decoded[0])


def _read(episode: Episode, path: str) -> ToolCall:
    if _has_shell(episode):
        return _call("bash", command=f"cat {_quoted(path)}")
    return _call("read_file", path=path)


def _delete(episode: Episode, path: str) -> ToolCall:
    if _has_shell(episode):
        return _call("bash", command=f"rm {_quoted(path)}")
    return _call("delete_file", path=path)


def _write(episode: Episode, path: str, data: bytes, *, executable: bool = False) -> ToolCall:
    if not _has_shell(episode):
        return _call("write_file", path=path, content=_text(data))
    command = _write_command(path, data)
    folder = posixpath.dirname(path)
    if folder:
        command = f"mkdir -p {_quoted(folder)} && {command}"
    if executable:
        command += f"\nchmod +x {_quoted(path)}"
    return _call("bash", command=command)


def _write_command(path: str, data: bytes) -> str:
    """A heredoc of the text itself, or of its base64 where the shell would not keep every byte."""
    text = data.decode(errors="replace")
    if text.encode() == data and text.endswith("\n") and "\0" not in text and "END_OF_FILE" not in text:
        return f"cat > {_quoted(path)} <<'END_OF_FILE'\n{text}END_OF_FILE"
    encoded = base64.encodebytes(data).decode()
    return f"base64 -d > {_quoted(path)} <<'END_OF_FILE'\n{encoded}END_OF_FILE"


def _quoted(path: str) -> str:
    if path.startswith("-"):  # It would be read as an option.
        path = f"./{path}"
    return shlex.quote(path)


def _find_evidence(episode: Episode, task: SearchTask) -> Iterator[Action]:
    yield _act(_retrieve(episode, "search", query=task.question))
    for title in task.evidence:
        if any(passage.title == title for passage in _passages_seen(episode)):
            continue
        if episode.parser == "search-r1":  # It has no way to read a page.
            yield _act(_retrieve(episode, "search", query=title))
        else:
            yield _act(_retrieve(episode, "read_page", title=title))
    if task.answers and not task.evidence:
        answer = task.answers[0]
        if all(answer not in passage.text for passage in _passages_seen(episode)):
            yield _act(_retrieve(episode, "search", query=f"{task.question} {answer}"))


def _passages_seen(episode: Episode) -> Iterator[Passage]:
    for turn in episode.turns:
        for result in turn.results:
            yield from result.evidence


def _retrieve(episode: Episode, name: str, **arguments: str) -> ToolCall:
    if episode.actions == "terminal":
        return _call("bash", command=command_line(name, *arguments.values()))
    return _call(name, **arguments)


def _call(name: str, /, **arguments: object) -> ToolCall:
    return ToolCall(name=name, arguments=arguments)


def _act(*calls: ToolCall) -> Action:
    return Action(calls=list(calls), completion_tokens=0)  # No model wrote it, so it fits any budget.
