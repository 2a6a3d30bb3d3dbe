"""Gymnasium spaces for text. `spaces.Text` cannot hold every string at a bearable cost."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym


class AnyText(gym.Space[Any]):
    """Every string, the empty one included."""

    def contains(self, x: object) -> bool:
        return isinstance(x, str)

    def sample(self, mask: None = None, probability: None = None) -> str:
        # The prefix keeps a sample from ever naming a real program.
        return "sample_" + "".join(map(chr, self.np_random.integers(ord("a"), ord("z") + 1, size=8)))

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class AnyAction(AnyText):
    """Every string, and the structured forms of an action: calls, messages and responses."""

    def contains(self, x: object) -> bool:
        return isinstance(x, str | Mapping | list | tuple) or hasattr(x, "model_dump")
