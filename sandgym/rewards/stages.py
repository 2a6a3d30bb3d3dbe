"""The rewards of a task with stages. Half is paid stage by stage, and half for solving them all.

So a messy success still beats a tidy episode that leaves one stage out.
"""

from sandgym.records import CodingTask, Episode, Turn
from sandgym.rewards.hooks import STAGES_AT_END, outcome_reward, turn_reward


@turn_reward(weight=0.5)
def stages(turn: Turn, episode: Episode) -> float | None:
    """The share of the stages that this submission newly solves, less the share that it breaks."""
    if turn.stage is None:
        return None
    return _gain(episode, episode.turns[:-1], turn.stage.solved)


@outcome_reward(weight=0.5, name=STAGES_AT_END)
def stages_at_end(episode: Episode) -> float | None:
    """As `stages`, for the work since the last submission when a limit ends the episode."""
    if not episode.stages:
        return None
    return _gain(episode, episode.turns, episode.stages)


STAGE_REWARDS = (stages, stages_at_end)


def _gain(episode: Episode, earlier: list[Turn], solved: list[bool]) -> float:
    assert isinstance(episode.task, CodingTask)
    before = 0
    for turn in earlier:
        if turn.stage:
            before = sum(turn.stage.solved)
    return (sum(solved) - before) / (len(episode.task.stages) + 1)
