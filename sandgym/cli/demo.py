"""`sandgym demo`: what the rewards pay a clean, a messy and an idle agent, with no model and no key."""

from typing import Annotated, Any

import typer
from rich.table import Table

from sandgym.cli.output import AsJson, console, new_app, print_json, printable
from sandgym.envs.factory import make_env
from sandgym.policies.scripted import play_scripted
from sandgym.records import ActionSpaceName, Episode
from sandgym.runs.measures import reward_parts
from sandgym.runs.reader import SCRIPTED_NOTE

app = new_app()

_AGENTS = {"clean": "oracle", "messy": "messy", "idle": "noop"}
_ACTION_SPACES: tuple[ActionSpaceName, ...] = ("mcp", "terminal")
_TASKS = {"coding": "blog-last-page", "search": "invented-300-0-2"}


@app.command()
def demo(
    sandbox: Annotated[str, typer.Option(help="auto, docker or bubblewrap.")] = "auto",
    as_json: AsJson = False,
) -> None:
    """Play both environments under both action spaces with three scripted agents."""
    rows_by_env = {name: _play(name, sandbox) for name in _TASKS}
    if as_json:
        print_json({"note": SCRIPTED_NOTE, "episodes": rows_by_env["coding"] + rows_by_env["search"]})
        return
    for name, rows in rows_by_env.items():
        _print_table(f"{name}: {_TASKS[name]}", rows)
        _print_reasons(rows)
    console().print(SCRIPTED_NOTE)


def _play(name: str, sandbox: str) -> list[dict[str, Any]]:
    rows = []
    for actions in _ACTION_SPACES:
        with make_env(name, actions=actions, sandbox=sandbox, on_error="raise") as env:
            for agent, policy in _AGENTS.items():
                episode = play_scripted(env, policy, _TASKS[name])
                rows.append({"env": name, "agent": agent} | _row(episode))
    return rows


def _row(episode: Episode) -> dict[str, Any]:
    reasons = [f"{finding.path}: {finding.reason}" for finding in episode.findings]
    unpaid = [turn for turn in episode.turns[:-1] if turn.rewards.get("evidence") == 0]
    if unpaid:
        reasons.append(f"{len(unpaid)} of its searches brought back no new evidence, and earned nothing")
    return {
        "actions": episode.actions,
        "task_id": episode.task.id,
        "success": episode.success,
        "reward": episode.reward,
        "rewards": episode.rewards | reward_parts(episode),  # Outcome rewards are listed first.
        "reasons": reasons,
    }


def _print_table(title: str, rows: list[dict[str, Any]]) -> None:
    table = Table("actions", *_AGENTS, title=title, show_lines=True)
    for actions in _ACTION_SPACES:
        cells = [_cell(row) for row in rows if row["actions"] == actions]
        table.add_row(actions, *cells)
    console().print(table)


def _cell(row: dict[str, Any]) -> str:
    parts = [f"  {name} {value:+.2f}" for name, value in row["rewards"].items() if value]
    return "\n".join([f"reward {row['reward']:.2f}", *parts])


def _print_reasons(rows: list[dict[str, Any]]) -> None:
    """Each reason once, since the two action spaces give the same ones."""
    printed = set()
    for row in rows:
        for reason in row["reasons"]:
            line = f"  {row['agent']}: {reason}"
            if line not in printed:
                printed.add(line)
                console().print(printable(line))
    console().print()
