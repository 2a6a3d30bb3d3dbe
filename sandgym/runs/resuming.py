"""How two runs' settings differ, and whether a stored run may go on with today's."""

from typing import Any, NamedTuple

from sandgym.records import SetupError
from sandgym.runs.format import plain
from sandgym.runs.names import with_stable_names
from sandgym.runs.reader import Manifest, Run


class Changed(NamedTuple):
    """A value that differs, by its dotted name, such as `policy.model`. A missing value is `None`."""

    name: str
    was: object
    now: object

    def __str__(self) -> str:
        if self.was is None and isinstance(self.now, dict):
            return f"{self.name} is new"
        if self.now is None and isinstance(self.was, dict):
            return f"{self.name} is gone"
        return f"{self.name} was {self.was!r:.80}, now {self.now!r:.80}"


def changed_values(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[Changed]:
    """What differs between two JSON objects, at any depth."""
    changes = []
    for name in old | new:
        was, now = old.get(name), new.get(name)
        if isinstance(was, dict) and isinstance(now, dict):
            changes += changed_values(was, now, f"{prefix}{name}.")
        elif was != now:
            changes.append(Changed(prefix + name, was, now))
    return changes


def changed_settings(old: Manifest, new: Manifest) -> list[Changed]:
    """The settings that differ, of those that can change what is played or paid. So monitors do not count."""
    before, after = _comparable_settings(old), _comparable_settings(new)
    if "made_with" not in before:  # Format 1 did not store it.
        after.pop("made_with", None)
    changes = changed_values(before, after)
    # A hook sees the values of those before it, so their order can change a reward.
    order_before, order_after = list(before.get("rewards", ())), list(after.get("rewards", ()))
    if order_before != order_after and sorted(order_before) == sorted(order_after):
        changes.append(Changed("rewards.order", order_before, order_after))
    return changes


def _comparable_settings(manifest: Manifest) -> dict[str, Any]:
    settings = {name: with_stable_names(value) for name, value in plain(manifest)["settings"].items()}
    settings.pop("monitors", None)
    return settings | {"revision": manifest.revision}


def check_resumable(run: Run, wanted: Manifest) -> None:
    """Raise a `SetupError` with the cause and the remedy, unless `run` may go on with `wanted`'s settings."""
    changes = changed_settings(run.manifest, wanted)
    if not changes:
        return
    topics = {change.name.partition(".")[0] for change in changes}
    if "revision" in topics and "env" not in topics:
        version = run.manifest.versions.get("sandgym", "unknown")
        raise SetupError(
            f"{run.path} cannot be resumed: it was scored by revision {run.manifest.revision} of its "
            f"environment, and this is revision {wanted.revision}, which gives other rewards for the same "
            "actions. One folder never mixes two reward scales. Choose another folder, or finish this run "
            f"with the code that began it (sandgym {version})."
        )
    if topics == {"tasks"}:
        cause, remedy = "other tasks", "Give the tasks that it began with to resume it"
    elif topics == {"rewards"}:
        cause = "other rewards, and one folder never mixes two reward scales"
        remedy = "Repeat the old rewards to resume it (`sandgym rescore` can apply the new ones afterwards)"
    else:
        cause, remedy = "other settings", "Repeat the old settings to resume it"
    listed = "; ".join(map(str, changes))
    raise SetupError(f"{run.path} holds a run with {cause}: {listed}. {remedy}, or choose another folder.")
