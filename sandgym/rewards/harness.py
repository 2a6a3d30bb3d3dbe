"""The label of an episode that an agent program played."""

from sandgym.records import Episode
from sandgym.rewards.monitors import monitor

#: Where the program's `exit_code` and the end of its `output` stand in `episode.details`, if it ended.
DETAILS = "harness"


@monitor
def crashed(episode: Episode) -> bool:
    """Whether the program exited with an error. Its work is graded all the same."""
    return bool(episode.details.get(DETAILS, {}).get("exit_code"))
