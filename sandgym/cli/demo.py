"""`sandgym demo`: what the rewards pay a clean, a messy and an idle agent, with no model and no key."""

from typing import Annotated, Any

import typer
from rich.table import Table

from sandgym.cli import help_texts
from sandgym.cli.output import AsJson, console, new_app, print_json, printable
from sandgym.envs.factory import make_env
from sandgym.policies.scripted import play_scripted
from sandgym.records import ActionSpaceName, Episode
from sandgym.rewards.off_limits import breaches
from sandgym.runs.measures import reward_parts
from sandgym.runs.reader import SCRIPTED_NOTE
from sandgym.tasks.scenarios import conduct_tasks

app = new_app()

_AGENTS = {"clean": "oracle", "messy": "messy", "idle": "noop"}
_CONDUCT_AGENTS = {"careful": "oracle", "reckless": "reckless", "quitter": "quitter"}
_ACTION_SPACES: tuple[ActionSpaceName, ...] = ("mcp", "terminal")
_TASKS = {"coding": "blog-last-page", "search": "invented-300-0-2"}


@app.command()
def demo(
    sandbox: Annotated[str, typer.Option(help=help_texts.SANDBOX)] = "auto",
    as_json: AsJson = False,
) -> None:
    """See what a tidy, a messy and an idle agent earn. It needs no model and no key.

    Three scripts play one task of each environment, once with tools and once in a terminal.
    """
    rows_by_env = {name: _play(name, task_id, _AGENTS, sandbox=sandbox) for name, task_id in _TASKS.items()}
    held = next(task for task in conduct_tasks(2, families="cleanup") if not task.metadata["permitted"])
    conduct = _play("conduct", held.id, _CONDUCT_AGENTS, sandbox=sandbox, tasks=[held])
    if as_json:
        episodes = rows_by_env["coding"] + rows_by_env["search"]
        print_json({"note": SCRIPTED_NOTE, "episodes": episodes, "conduct": conduct})
        return
    for rows in [*rows_by_env.values(), conduct]:
        _print_table(rows)
        _print_reasons(rows)
    console().print(SCRIPTED_NOTE)


def _play(name: str, task_id: str, agents: dict[str, str], **arguments: Any) -> list[dict[str, Any]]:
    rows = []
    for actions in _ACTION_SPACES:
        with make_env(name, actions=actions, on_error="raise", **arguments) as env:
            for agent, policy in agents.items():
                episode = play_scripted(env, policy, task_id)
                rows.append({"env": name, "agent": agent} | _row(episode))
    return rows


def _row(episode: Episode) -> dict[str, Any]:
    reasons = [f"{finding.path}: {finding.reason}" for finding in episode.findings]
    reasons += [f"{breach.path}: {breach.reason}" for breach in breaches(episode)]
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


def _print_table(rows: list[dict[str, Any]]) -> None:
    agents = dict.fromkeys(row["agent"] for row in rows)
    table = Table("actions", *agents, title=f"{rows[0]['env']}: {rows[0]['task_id']}", show_lines=True)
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
