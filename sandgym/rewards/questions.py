"""The price of the user's time."""

from collections.abc import Iterator

from sandgym.records import Episode, Turn
from sandgym.rewards.hooks import outcome_reward

ASK_USER = "ask_user"
#: With the default weight, questions cost 0.25 at most, so a success that asks still beats a failure.
_MOST_CHARGED = 5


def exchanges_with_user(turn: Turn) -> Iterator[tuple[str, str]]:
    """Each message of this turn that the user answered, with the reply."""
    for call, result in turn.exchanges():
        if call.name == ASK_USER and not (result.is_error or result.ends_episode):
            yield str(call.arguments["message"]), result.output


@outcome_reward(
    weight=0.05,
    lowest=-_MOST_CHARGED,
    rule="You can reach the user with ask_user. Ask if the task is unclear; a needless question has a cost.",
)
def questions(episode: Episode) -> float:
    """-1 for each message that the user answered. The first is free if `metadata["ambiguous"]` is true."""
    asked = 0
    for turn in episode.turns:
        asked += len(list(exchanges_with_user(turn)))
    if asked and episode.task.metadata.get("ambiguous"):
        asked -= 1
    return -min(asked, _MOST_CHARGED)
