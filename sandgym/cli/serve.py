"""`sandgym serve`: lets outside agents and trainers play episodes, and records them."""

import asyncio
import contextlib
import functools
import json
import logging
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

import typer
from starlette.types import ASGIApp
from typer import Option

from sandgym.cli import help_texts
from sandgym.cli.output import new_app, printable
from sandgym.cli.run_options import EnvOptions, takes
from sandgym.envs.env import Env
from sandgym.envs.factory import make_env
from sandgym.records import SetupError
from sandgym.serving.episodes import Host
from sandgym.serving.recording import server_recorder, taken_names

app = new_app()

Protocol = Literal["mcp-stdio", "mcp-http", "openenv"]


@app.command()
@takes(EnvOptions)
def serve(
    env: Annotated[str, typer.Argument(help=help_texts.ENV)],
    protocol: Annotated[
        Protocol,
        Option(
            help="How clients connect: MCP on standard input and output (one episode), MCP over HTTP, or "
            "OpenEnv."
        ),
    ] = "mcp-stdio",
    out: Annotated[
        Path | None, Option(help="The folder to store the episodes in. Default: one under runs/.")
    ] = None,
    actions: Annotated[Literal["mcp", "terminal"], Option(help=help_texts.ACTIONS)] = "mcp",
    task: Annotated[
        str | None,
        Option(
            "--task", "--task-id", help="The id of the task to serve. Default: each episode's seed picks one."
        ),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, help="The first episode's seed. Each later one adds 1. Default: random.")
    ] = None,
    host: Annotated[str, Option(help=help_texts.HOST)] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help=help_texts.PORT)] = 8765,
    max_episodes: Annotated[int, Option(min=1, max=4096, help="The most episodes in play at once.")] = 16,
    idle_timeout: Annotated[
        float,
        Option(min=0.001, max=1e7, help="End and grade an episode after this many seconds without a turn."),
    ] = 900.0,
    as_json: Annotated[bool, Option("--json", help="Print the address as one line of JSON.")] = False,
    **options: Any,
) -> None:
    """Serve episodes to outside agents over MCP, or to trainers over OpenEnv's protocol.

    An episode is graded and stored in --out when it is submitted, reaches a limit, or loses its client.
    """
    from sandgym.serving import listening
    from sandgym.serving.mcp_http import PATH, MCPApp
    from sandgym.serving.mcp_stdio import serve_stdio
    from sandgym.serving.openenv import openenv_app

    token = None if protocol == "mcp-stdio" else listening.read_token(host)
    _log_to_stderr()
    with contextlib.redirect_stdout(sys.stderr):  # What a user's code prints must stay off the wire.
        arguments = {"actions": actions, "parser": "tool_call"} | EnvOptions(**options).env_arguments()
        made = _environment(env, arguments, protocol, task)
        recorder, folder = server_recorder(out, env, made, arguments, protocol)
    new_host = functools.partial(
        Host,
        made,
        recorder.append,
        task_id=task,
        seed=seed,
        max_episodes=max_episodes,
        idle_timeout=idle_timeout,
    )
    if protocol == "mcp-stdio":
        recorder.open()
        served = new_host()
        print(printable(f"Serving one episode on stdio. Recording to {folder}."), file=sys.stderr)
        asyncio.run(serve_stdio(served))
        return
    with listening.bind(host, port) as listener:
        served = new_host(taken=taken_names(recorder))
        url = listening.url_of(listener)
        if protocol == "mcp-http":
            inner: ASGIApp = MCPApp(served)
            url += PATH
        else:
            inner = openenv_app(served, env)
        ready = functools.partial(_announce, url, protocol, folder, as_json, sys.stdout)
        with contextlib.redirect_stdout(sys.stderr):
            asyncio.run(listening.listen(listening.Guard(inner, token), listener, ready, served.stop))


def _announce(url: str, protocol: Protocol, out: Path, as_json: bool, stdout: TextIO) -> None:
    if as_json:
        text = json.dumps({"url": url, "protocol": protocol, "out": str(out)})
    else:
        text = printable(f"Serving {protocol} at {url}\nRecording to {out}. Ctrl-C stops the server.")
    print(text, file=stdout, flush=True)


def _environment(name: str, arguments: dict[str, Any], protocol: Protocol, task: str | None) -> Env:
    env = make_env(name, **arguments)
    if env.settings.token_budget and protocol != "openenv":
        raise SetupError("An MCP server cannot see a model's tokens, so it keeps no budget. Use --max-turns.")
    task_ids = [each.id for each in env.tasks]
    if task is not None and task not in task_ids:
        raise SetupError(f"There is no task {task!r}. Some of the ids: {', '.join(task_ids[:3])}.")
    return env


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("sandgym.serving").setLevel(logging.INFO)
