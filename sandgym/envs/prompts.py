"""The opening messages. The system message says how to act; the user message is the same in both spaces."""

from collections.abc import Mapping, Sequence

from sandgym.background import resolve
from sandgym.envs.settings import Settings
from sandgym.envs.toolset import Toolset
from sandgym.records import CodingTask, Episode, SetupError
from sandgym.records.text import well_formed
from sandgym.rewards.budget import budget_statement
from sandgym.rewards.hooks import Reward

_ROLES = ("system", "user", "assistant")


def write_prompt(
    episode: Episode, statement: str, toolset: Toolset, settings: Settings, rewards: Sequence[Reward]
) -> None:
    """Write the opening messages. Rules and limits go with the task, to outlast a `system_prompt`."""
    episode.parser = settings.form.name
    rules = [reward.rule for reward in rewards if reward.rule and reward.weight]
    terms = " ".join([*rules, *_limits(episode, settings)])
    user = f"{well_formed(statement).rstrip()}\n\n{terms}".rstrip()
    system = _system_message(toolset, settings)
    episode.prompt = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    if callable(settings.prompt):
        written = resolve(settings.prompt(episode.model_copy(update={"tools": toolset.schemas()})))
        episode.prompt, episode.prompt_style = _own_messages(written, settings), "custom"
    elif settings.prompt == "compact":
        episode.prompt_style = "compact"


def _system_message(toolset: Toolset, settings: Settings) -> str:
    if settings.system_prompt is not None:
        return settings.system_prompt
    tools = list(toolset.direct.values())
    commands = list(toolset.commands.values()) if toolset.has_terminal else []
    if settings.prompt == "compact":
        return settings.form.compact_prompt(tools, commands)
    return settings.form.system_prompt(tools, commands)


def _own_messages(written: object, settings: Settings) -> list[dict[str, str]]:
    """What a user's `prompt` function returned, checked."""
    if isinstance(written, str):
        written = [{"role": "user", "content": written}]
    if not (isinstance(written, Sequence) and written and all(map(_is_message, written))):
        raise SetupError(
            "prompt must return text, or a list of messages with only a role (system, user or assistant) "
            f"and a text as content, not {written!r:.80}."
        )
    messages = [{"role": each["role"], "content": well_formed(each["content"])} for each in written]
    if messages[-1]["role"] != "user":
        raise SetupError("The last message that prompt returns must be the user's.")
    if settings.harness and len(messages) > 1:
        raise SetupError("A harness is told only its task, so prompt must return the user's message alone.")
    if settings.system_prompt is None:
        return messages
    others = [each for each in messages if each["role"] != "system"]
    return [{"role": "system", "content": settings.system_prompt}, *others]


def _is_message(given: object) -> bool:
    if not isinstance(given, Mapping) or given.keys() != {"role", "content"}:
        return False
    return given["role"] in _ROLES and isinstance(given["content"], str)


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
