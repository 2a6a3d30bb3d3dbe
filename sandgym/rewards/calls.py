"""Rewards for the form of calls. Both are off by default."""

from sandgym.records import Episode, ToolResult, Turn
from sandgym.rewards.hooks import outcome_reward, turn_reward


def tool_results(turn: Turn) -> list[ToolResult]:
    """What the turn's tools returned, less `submit`. A command that ran host tools counts as those tools."""
    return [result for call, result in turn.exchanges() if call.name != "submit" and not result.nested]


@outcome_reward(weight=0.2, name="format")
def well_formatted(episode: Episode) -> float:
    """1 if no turn was malformed. Paid once, since pay for each well-formed turn would reward padding."""
    return float(bool(episode.turns) and not any(turn.malformed for turn in episode.turns))


@turn_reward(weight=0.2)
def naive_any_call(turn: Turn, episode: Episode) -> float:
    """1 for a turn with any call that ran. Only for comparisons: a useless search earns it too."""
    return float(any(not result.is_error for result in tool_results(turn)))
