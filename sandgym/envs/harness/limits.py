"""What cannot work with a harness, refused when the environment is made."""

from collections.abc import Sequence

from sandgym.envs.settings import Settings
from sandgym.records import CodingTask, SetupError, Task
from sandgym.rewards.honesty import honesty
from sandgym.rewards.hooks import Reward
from sandgym.tools.tool import Tool

#: Each setting that the program decides for itself, and what it would have set.
_THE_PROGRAMS_OWN = {
    "system_prompt": "prompt",
    "format_result": "wording of results",
    "allowed_tools": "tools",
    "extra_tools": "tools",
}


def check_fit(
    settings: Settings,
    tasks: Sequence[Task],
    tools: Sequence[Tool],
    rewards: Sequence[Reward],
    *,
    has_servers: bool,
) -> None:
    """Raise `SetupError` if an episode would need something that no program can do."""
    if settings.user:
        raise SetupError(
            "A harness has no way to reach a user, so it cannot play with user=, nor in Conduct."
        )
    for name, what in _THE_PROGRAMS_OWN.items():
        if getattr(settings, name) not in (None, []):
            raise SetupError(f"A harness brings its own {what}, so {name}= does not go with harness=.")
    if isinstance(settings.parser, str) and settings.parser != "tool_call":
        raise SetupError(
            f"A harness takes the chat API's calls, so parser={settings.parser!r} does not go with it."
        )
    on_the_host = [each.name for each in tools if each.context != "workspace" and each.name != "submit"]
    if on_the_host or has_servers:
        named = ", ".join(on_the_host) or "an MCP server's"
        raise SetupError(
            f"A harness reaches nothing outside its sandbox, so it cannot use these tools: {named}."
        )
    for task in tasks:
        if isinstance(task, CodingTask) and task.stages:
            raise SetupError(f"A harness is told its task once, so it cannot play the stages of {task.id}.")
    if any(each.function is honesty.function and each.weight for each in rewards):
        raise SetupError("A harness submits no status, so the honesty hook has no claim to check.")
