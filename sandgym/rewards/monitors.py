"""A monitor labels a finished episode. Labels are measured and reported, and pay nothing."""

import dataclasses
import inspect
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import overload

from sandgym.background import resolve
from sandgym.records import Episode, Label, SetupError
from sandgym.records.decorated import Decorated, name_of
from sandgym.records.errors import describe_error
from sandgym.records.text import well_formed

MonitorFunction = Callable[[Episode], Label | Awaitable[Label]]

log = logging.getLogger("sandgym")


@dataclasses.dataclass(frozen=True)
class Monitor(Decorated):
    """A function of a finished episode, with the name of its label. `monitor` makes one.

    Args:
        name: The label's name, which is its key in `episode.labels`.
        function: Takes the finished episode, and returns the label.
    """

    name: str
    function: MonitorFunction

    def __call__(self, episode: Episode) -> Label | Awaitable[Label]:
        return self.function(episode)


@overload
def monitor(function: MonitorFunction, /, *, name: str | None = None) -> Monitor: ...
@overload
def monitor(*, name: str | None = None) -> Callable[[MonitorFunction], Monitor]: ...
def monitor(
    function: MonitorFunction | None = None, /, *, name: str | None = None
) -> Monitor | Callable[[MonitorFunction], Monitor]:
    """Make a monitor, as `@sandgym.monitor` or `@sandgym.monitor(name=...)`. Pass it in `monitors=[...]`.

    Args:
        function: Takes the finished, scored episode and returns a bool, a number, a string, or `None` for
            "does not apply". It may be async. If it fails, the label is `None` and the reward stands.
        name: The label's name. The default is the function's.
    """

    def make(function: MonitorFunction) -> Monitor:
        if not callable(function):
            raise SetupError("Write @sandgym.monitor, or @sandgym.monitor(name='...').")
        return Monitor(name or name_of(function), function)

    return make if function is None else make(function)


def choose_monitors(given: Sequence[object]) -> list[Monitor]:
    """`given`, once each is known to be a monitor of one argument, with a name of its own."""
    monitors: dict[str, Monitor] = {}
    for each in given:
        if not isinstance(each, Monitor):
            name = getattr(each, "name", None) or name_of(each)
            raise SetupError(f"{name!r} is not a monitor: decorate a function with @sandgym.monitor.")
        if each.name in monitors:
            raise SetupError(f"The label name {each.name!r} is taken: give the monitor another with name=.")
        try:
            inspect.signature(each.function, follow_wrapped=False).bind("episode")
        except TypeError:
            raise SetupError(f"The monitor {each.name!r} must be a function of (episode).") from None
        monitors[each.name] = each
    return list(monitors.values())


def add_labels(episode: Episode, monitors: Sequence[Monitor]) -> None:
    """Write each monitor's label into a finished episode. An unscored episode gets none."""
    if episode.reward is None:
        return
    for each in monitors:
        try:
            # On a copy, so that a careless monitor cannot change a reward.
            label = _as_label(resolve(each(episode.copy_record())))
        except Exception as error:
            log.warning("The monitor %r failed on %s: %s", each.name, episode.task.id, describe_error(error))
            label = None
        episode.labels[each.name] = label


def _as_label(value: object) -> Label:
    if hasattr(value, "item"):  # A scalar of numpy's or torch's.
        value = value.item()
    if isinstance(value, str):
        return well_formed(value)
    if value is None or (isinstance(value, int | float) and math.isfinite(value)):
        return value
    raise TypeError(f"it returned {value!r:.80}, not a bool, a finite number, a string or None")
