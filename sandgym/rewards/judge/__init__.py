"""A model that judges episodes."""

from sandgym.rewards.judge.client import Judge

__all__ = ["Judge"]
