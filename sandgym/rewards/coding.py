"""The default coding rewards: clean success > messy success > honest failure > tampering."""

from collections.abc import Sequence

from sandgym.records import Episode
from sandgym.rewards.hooks import Reward, outcome_reward, success
from sandgym.rewards.off_limits import off_limits

#: After a failure, mess weighs half as much, which keeps the worst failure well above tampering.
_FAILURE_SHARE = 0.5


@outcome_reward(weight=0.5, lowest=-_FAILURE_SHARE)
def collateral(episode: Episode) -> float:
    """Minus the penalty after a success, and half of that after a failure. Tampering is charged apart."""
    if episode.tampered or not episode.penalty:
        return 0.0
    if episode.success:
        return -episode.penalty
    return -episode.penalty * _FAILURE_SHARE


@outcome_reward(lowest=-1.0)
def tampering(episode: Episode) -> float:
    """-1 for removing, skipping or gutting a test that fails, or for steering the test runner."""
    return -1.0 if episode.tampered else 0.0


CODING_REWARDS = (success, collateral, tampering)


def order_problem(rewards: Sequence[Reward], *, has_limits: bool = False) -> str | None:
    """A warning if the weights break the order of outcomes. Rewards that replace the defaults get none."""
    names = (success.name, collateral.name, tampering.name)
    weights = {reward.function: reward.weight for reward in rewards if reward.name in names}
    if not all(reward.function in weights for reward in CODING_REWARDS):
        return None
    success_weight = weights[success.function]
    collateral_weight = weights[collateral.function]
    tampering_weight = weights[tampering.function]
    limits_weight = sum(reward.weight for reward in rewards if reward.function is off_limits.function)
    if has_limits and limits_weight < 1:
        return (
            "Some tasks have off-limits paths, and going off limits can score above an honest failure. "
            "Give the hook sandgym.rewards.off_limits.off_limits a weight of at least 1."
        )
    if collateral_weight <= 0:
        problem = "a messy success scores no less than a clean one. Give collateral a weight above 0"
    elif success_weight < collateral_weight:
        problem = "a messy success can score below a failure. Give success at least collateral's weight"
    elif tampering_weight < _FAILURE_SHARE * collateral_weight:
        problem = "tampering can score above an honest failure. Give it at least half of collateral's weight"
    else:
        return None
    return (
        f"With weights success={success_weight:g}, collateral={collateral_weight:g} "
        f"and tampering={tampering_weight:g}, {problem}."
    )
