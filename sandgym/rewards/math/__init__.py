"""Math answers, compared by value."""

from sandgym.rewards.math.comparing import math_correct, math_equal

__all__ = ["math_correct", "math_equal"]
