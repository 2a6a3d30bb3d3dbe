"""The opening messages. The system message says how to act; the user message is the same in both spaces."""

from collections.abc import Sequence

from sandgym.envs.settings import Settings
from sandgym.envs.toolset import Toolset
from sandgym.records import CodingTask, Episode
from sandgym.records.text import well_formed
from sandgym.rewards.budget import budget_statement
from sandgym.rewards.hooks import Reward


def opening_messages(
    statement: str, episode: Episode, toolset: Toolset, settings: Settings, rewards: Sequence[Reward]
) -> list[dict[str, str]]:
    """The system and user messages. Rules and limits go with the task, to outlast a `system_prompt`."""
    system = settings.system_prompt
    if system is None:
        commands = list(toolset.commands.values()) if toolset.has_terminal else []
        system = settings.form.system_prompt(list(toolset.direct.values()), commands)
    rules = [reward.rule for reward in rewards if reward.rule and reward.weight]
    terms = " ".join([*rules, *_limits(episode, settings)])
    user = f"{well_formed(statement).rstrip()}\n\n{terms}".rstrip()
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def stage_message(task: CodingTask, index: int) -> str:
    """What reveals a later stage. The first has the index 0."""
    return (
        f"Stage {index + 1} of {len(task.stages) + 1}:\n{well_formed(task.stages[index - 1].prompt).rstrip()}"
    )


def _limits(episode: Episode, settings: Settings) -> list[str]:
    sentences = []
    if settings.max_turns == 1:
        sentences.append("You have 1 turn.")
    elif settings.max_turns:
        sentences.append(f"You have {settings.max_turns} turns.")
    if settings.max_seconds:
        sentences.append(f"You have {settings.max_seconds:g} seconds.")
    if episode.token_budget:
        sentences.append(budget_statement(episode))
    return sentences
