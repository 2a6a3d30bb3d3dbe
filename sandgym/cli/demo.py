"""`sandgym demo`: what the rewards pay a clean, a messy and an idle agent, with no model and no key."""

from typing import Annotated, Any

import typer
from rich.table import Table

from sandgym.cli.output import AsJson, console, new_app, print_json, printable
from sandgym.envs.factory import make_env
from sandgym.policies.scripted import play_scripted
from sandgym.records import Episode
from sandgym.runs.reader import SCRIPTED_NOTE

app = new_app()

_AGENTS = {"clean": "oracle", "messy": "messy", "idle": "noop"}
_TASKS = {"coding": "blog-last-page", "search": "invented-300-0-2"}


@app.command()
def demo(
    sandbox: Annotated[str, typer.Option(help="auto, docker or bubblewrap.")] = "auto",
    as_json: AsJson = False,
) -> None:
    """Play both environments under both action spaces with three scripted agents."""
    rows = []
    for name, task_id in _TASKS.items():
        for actions in ("mcp", "terminal"):
            with make_env(name, actions=actions, sandbox=sandbox, on_error="raise") as env:
                played = {agent: play_scripted(env, policy, task_id) for agent, policy in _AGENTS.items()}
            rows += [{"env": name, "agent": agent} | _row(episode) for agent, episode in played.items()]
    if as_json:
        print_json({"note": SCRIPTED_NOTE, "episodes": rows})
        return
    for name in _TASKS:
        _print_table([row for row in rows if row["env"] == name])
    console().print(SCRIPTED_NOTE)


def _row(episode: Episode) -> dict[str, Any]:
    rewards = dict(episode.rewards)
    for turn in episode.turns:
        for name, value in turn.rewards.items():
            rewards[name] = rewards.get(name, 0.0) + value
    reasons = [f"{finding.path}: {finding.reason}" for finding in episode.findings]
    if idle_turns := sum(turn.rewards.get("evidence") == 0 for turn in episode.turns[:-1]):
        reasons.append(f"{idle_turns} of its searches brought back no new evidence, and earned nothing")
    return {
        "actions": episode.actions,
        "task_id": episode.task.id,
        "success": episode.success,
        "reward": episode.reward,
        "rewards": rewards,
        "reasons": reasons,
    }


def _print_table(rows: list[dict[str, Any]]) -> None:
    table = Table("actions", *_AGENTS, title=f"{rows[0]['env']}: {rows[0]['task_id']}", show_lines=True)
    for actions in dict.fromkeys(row["actions"] for row in rows):
        table.add_row(actions, *(_cell(row) for row in rows if row["actions"] == actions))
    console().print(table)
    for agent, reason in dict.fromkeys((row["agent"], reason) for row in rows for reason in row["reasons"]):
        console().print(printable(f"  {agent}: {reason}"))
    console().print()


def _cell(row: dict[str, Any]) -> str:
    parts = [f"  {name} {value:+.2f}" for name, value in row["rewards"].items() if value]
    return "\n".join([f"reward {row['reward']:.2f}", *parts])
