"""The built-in wording. The system message says how to act; the user message is the same in both spaces."""

from sandgym.envs.actions.parsers import FORMS
from sandgym.envs.settings import Settings
from sandgym.envs.toolset import Toolset
from sandgym.records import Episode
from sandgym.records.text import well_formed
from sandgym.rewards.budget import budget_statement
from sandgym.tools.commands import usage


def opening(statement: str, episode: Episode, toolset: Toolset, settings: Settings) -> list[dict[str, str]]:
    """The system and user messages. Limits go with the task, so that they outlast a `system_prompt`."""
    system = _system(toolset, settings) if settings.system_prompt is None else settings.system_prompt
    limits = [
        f"You have {settings.max_turns} turn{'s' * (settings.max_turns != 1)}." if settings.max_turns else "",
        f"You have {settings.max_seconds:g} seconds." if settings.max_seconds else "",
        budget_statement(episode),
    ]
    user = f"{statement.rstrip()}\n\n{' '.join(filter(None, limits))}".rstrip()
    return [{"role": "system", "content": system}, {"role": "user", "content": well_formed(user)}]


def correction(problem: str, settings: Settings, *, native: bool) -> str:
    """The observation after a malformed turn: what was wrong, and the right form."""
    if native:
        return f'{problem} Nothing was run. Give a name, and arguments such as {{"PARAMETER": "value"}}.'
    if not isinstance(settings.parser, str):
        return f"{problem} Nothing was run."
    return f"{problem} Nothing was run. Write:\n{FORMS[settings.parser].example}"


def _system(toolset: Toolset, settings: Settings) -> str:
    parts = ["Solve the user's task step by step. After each step you see its result."]
    if settings.parser == "search-r1":
        return f"{parts[0]} Think between <think> and </think>, then write {FORMS['search-r1'].example}."
    if settings.parser == "command":
        parts.append("Each reply of yours is run in a bash shell as it is, so write only the command.")
    elif settings.parser == "fenced":
        parts.append(f"To run a command in a bash shell, write:\n{FORMS['fenced'].example}")
    else:
        parts.append(f"Your tools: {', '.join(each.signature() for each in toolset.direct.values())}.")
        if settings.parser == "tool_call":
            parts.append(f"Unless you have another way to call one, write:\n{FORMS['tool_call'].example}")
    if toolset.has_bash:
        listed = (
            f"  {usage(each)}: {' '.join(each.description.split())}" for each in toolset.commands.values()
        )
        parts.append("\n".join(["The shell also has these commands:", *listed]))
    parts.append("When you are done, use submit.")
    return "\n\n".join(parts)
