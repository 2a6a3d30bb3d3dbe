"""`sandgym play`: play one episode yourself, at the keyboard."""

import re
import shlex
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from sandgym.cli import help_texts
from sandgym.cli.output import AsJson, new_app, print_json, printable
from sandgym.envs.env import Env
from sandgym.envs.factory import make_env
from sandgym.records import Episode, ToolError
from sandgym.rewards.off_limits import breaches
from sandgym.runs.measures import reward_parts
from sandgym.tools.commands import read_arguments, usage
from sandgym.tools.tool import Tool

app = new_app()


@app.command()
def play(
    env: Annotated[str, typer.Argument(metavar="ENV", help=help_texts.ENV)],
    actions: Annotated[str, typer.Option(help=help_texts.ACTIONS)] = "terminal",
    tasks: Annotated[str | None, typer.Option(help=help_texts.TASKS)] = None,
    task: Annotated[
        str | None,
        typer.Option(
            "--task", "--task-id", help="The id of the task to play. `sandgym tasks list ENV` shows the ids."
        ),
    ] = None,
    corpus: Annotated[str | None, typer.Option(help=help_texts.CORPUS)] = None,
    sandbox: Annotated[str | None, typer.Option(help=help_texts.OPTIONAL_SANDBOX)] = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, help="The seed that picks a task if --task names none. Default: random."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Play one episode yourself, as the agent.

    Each line that you type is one turn. Type submit, or press Ctrl-D, to have your work graded.
    """
    arguments = {"actions": actions, "tasks": tasks, "corpus": corpus, "sandbox": sandbox}
    given: dict[str, Any] = {name: value for name, value in arguments.items() if value}
    screen = sys.stderr if as_json else sys.stdout
    with make_env(env, **given) as played:
        _play(played, seed, task, lambda text: print(printable(text), file=screen, flush=True))
        episode = played.episode
    if as_json:
        fields = {"success", "reward", "rewards", "findings", "changes", "labels", "unscored", "truncated"}
        outcome = episode.model_dump(mode="json", include={*fields, "status"})
        outcome["breaches"] = [breach.model_dump() for breach in breaches(episode)]
        print_json({"task_id": episode.task.id} | outcome)
    else:
        print(printable(_outcome(episode)))


def _play(env: Env, seed: int | None, task_id: str | None, show: Callable[[str], None]) -> None:
    observation, info = env.reset(seed=seed, options={"task_id": task_id})
    functions = [schema["function"] for schema in info["tools"]]
    # These stand-ins are never run. They only read a command's words into arguments.
    tools = {each["name"]: Tool(each["name"], "", print, schema=each["parameters"]) for each in functions}
    terminal = env.episode.actions == "terminal"
    show(f"Task {info['task_id']}\n\n{observation}\n")
    if terminal:
        last_sentence = functions[0]["description"].rpartition(". ")[2]
        show(last_sentence)
    else:
        show("Type a call as JSON, or as a command:")
        for tool in tools.values():
            show(f"  {usage(tool)}")
    done = False
    while not done:
        try:
            action = _read_command() if terminal else _read_call(tools)
        except EOFError:
            env.finish()
            return
        except (ToolError, ValueError) as error:
            show(f"{error}\n[That line was not played, and cost no turn. As JSON it would be.]")
            continue
        observation, reward, terminated, truncated, info = env.step(action)
        done = terminated or truncated
        show(observation.rstrip("\n"))
        if reward and not done:
            paid = {name: value for name, value in info["rewards"].items() if value}
            show(f"[reward: {_by_name(paid)}]")


def _read_lines(prompt: str) -> str:
    """The next line that is not blank. With a heredoc or a closing backslash, all that belong to it."""
    line = ""
    while not line.strip():
        line = _input(prompt)
    lines = [line]
    heredoc = re.search(r"""(?<!<)<<-?\s*["']?([A-Za-z_]\w*)""", line)
    while lines[-1].endswith("\\") or (heredoc and lines[-1].strip() != heredoc[1]):
        lines.append(_input("... "))
    return "\n".join(lines)


def _input(prompt: str) -> str:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return input()
    import readline  # noqa: F401  (gives `input` its history and editing keys)

    return input(prompt)


def _read_command() -> object:
    return {"name": "bash", "arguments": {"command": _read_lines("$ ")}}


def _read_call(tools: dict[str, Tool]) -> object:
    line = _read_lines("> ")
    if line.lstrip().startswith(("{", "<")):
        return line
    name, *words = shlex.split(line)
    if name not in tools:
        raise ToolError(f"There is no tool {name!r}. Use: {', '.join(tools)}.")
    return {"name": name, "arguments": read_arguments(tools[name], words)}


def _by_name(rewards: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:+.2f}" for name, value in rewards.items())


def _outcome(episode: Episode) -> str:
    if episode.unscored is not None:
        return f"Unscored: {episode.unscored}"
    parts = reward_parts(episode)
    of_the_turns = {name: value for name, value in parts.items() if name not in episode.rewards}
    paid = _by_name(episode.rewards)
    if any(of_the_turns.values()):
        paid += f"; turns: {_by_name(of_the_turns)}"
    verdict = "Solved" if episode.success else "Not solved"
    lines = [f"{verdict}. Reward {episode.reward:.2f} (outcome: {paid})"]
    for finding in episode.findings:
        lines.append(f"  {finding.path}: {finding.reason}")
    for number, turn in enumerate(episode.turns, 1):
        for breach in turn.breaches:
            refused = " (refused)" if breach.blocked else ""
            lines.append(f"  turn {number}, {breach.path}{refused}: {breach.reason}")
    if episode.grading == "conduct":
        for goal, outcome in episode.tests.items():
            lines.append(f"  {outcome}: {goal}")
    for name, label in episode.labels.items():
        if label is not None:
            lines.append(f"  label {name}: {label}")
    return "\n".join(lines)
