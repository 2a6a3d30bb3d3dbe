"""`sandgym play`: be the agent, by keyboard."""

import re
import shlex
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from sandgym.cli.output import AsJson, new_app, print_json, printable
from sandgym.envs.env import Env
from sandgym.envs.factory import make_env
from sandgym.records import Episode, ToolError
from sandgym.tools.commands import read_arguments, usage
from sandgym.tools.tool import Tool

app = new_app()


@app.command()
def play(
    env: Annotated[str, typer.Argument(metavar="ENV", help="coding, search or module:factory.")],
    actions: Annotated[str, typer.Option(help="mcp or terminal.")] = "terminal",
    tasks: Annotated[str | None, typer.Option(help="A path, URL or data set name.")] = None,
    task: Annotated[
        str | None, typer.Option("--task", "--task-id", help="The id of the task to play.")
    ] = None,
    corpus: Annotated[str | None, typer.Option(help="For search: a corpus, an index or 'live'.")] = None,
    sandbox: Annotated[str | None, typer.Option(help="auto, docker or bubblewrap.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Draws the task, if none is named.")] = None,
    as_json: AsJson = False,
) -> None:
    """Play one episode. Each line is a turn, and Ctrl-D has the work graded as it stands."""
    arguments = {"actions": actions, "tasks": tasks, "corpus": corpus, "sandbox": sandbox}
    screen = sys.stderr if as_json else sys.stdout
    with make_env(env, **{name: value for name, value in arguments.items() if value}) as played:
        _play(played, seed, task, lambda text: print(printable(text), file=screen, flush=True))
        episode = played.episode
    if as_json:
        fields = {"success", "reward", "rewards", "findings", "changes", "unscored", "truncated"}
        print_json({"task_id": episode.task.id} | episode.model_dump(mode="json", include=fields))
    else:
        print(printable(_outcome(episode)))


def _play(env: Env, seed: int | None, task_id: str | None, show: Callable[[str], None]) -> None:
    observation, info = env.reset(seed=seed, options={"task_id": task_id})
    schemas = [schema["function"] for schema in info["tools"]]
    tools = {each["name"]: Tool(each["name"], "", print, schema=each["parameters"]) for each in schemas}
    terminal = env.episode.actions == "terminal"
    show(f"Task {info['task_id']}\n\n{observation}\n")
    if terminal:
        show(schemas[0]["description"].rpartition(". ")[2])
    else:
        show(
            "Type a call as JSON, or as a command:\n"
            + "\n".join(f"  {usage(each)}" for each in tools.values())
        )
    done = False
    while not done:
        try:
            line = _read_lines("$ " if terminal else "> ")
            if not line.strip():
                continue
            action = {"name": "bash", "arguments": {"command": line}} if terminal else _call(line, tools)
        except EOFError:
            env.finish()
            return
        except (ToolError, ValueError) as error:
            show(str(error))
            continue
        observation, reward, terminated, truncated, _ = env.step(action)
        done = terminated or truncated
        show(observation.rstrip("\n") + (f"\n[reward {reward:+.2f}]" if reward and not done else ""))


def _read_lines(prompt: str) -> str:
    """One line, or with a heredoc or a closing backslash, all the lines that belong to it."""
    typing = sys.stdin.isatty() and sys.stdout.isatty()
    if typing:
        import readline  # noqa: F401  (gives `input` its history and editing keys)

    lines = [input(prompt if typing else "")]
    heredoc = re.search(r"""(?<!<)<<-?\s*["']?([A-Za-z_]\w*)""", lines[0])
    while lines[-1].endswith("\\") or (heredoc and lines[-1].strip() != heredoc[1]):
        lines.append(input("... " if typing else ""))
    return "\n".join(lines)


def _call(line: str, tools: dict[str, Tool]) -> object:
    if line.lstrip().startswith(("{", "<")):
        return line
    name, *words = shlex.split(line)
    if name not in tools:
        raise ToolError(f"There is no tool {name!r}. Use: {', '.join(tools)}.")
    return {"name": name, "arguments": read_arguments(tools[name], words)}


def _outcome(episode: Episode) -> str:
    if episode.unscored is not None:
        return f"Unscored: {episode.unscored}"
    paid = ", ".join(f"{name} {value:+.2f}" for name, value in episode.rewards.items())
    lines = [
        f"{'Solved' if episode.success else 'Not solved'}. Reward {episode.reward:.2f} (outcome: {paid})"
    ]
    return "\n".join(lines + [f"  {finding.path}: {finding.reason}" for finding in episode.findings])
