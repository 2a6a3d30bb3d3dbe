"""Whether the conversation that an export builds from a record is the one that the model saw."""

from sandgym.records import Episode
from sandgym.rollouts.player import USAGE
from sandgym.runs.reader import SERVED


def why_reconstructed(episode: Episode) -> str:
    """Why the model saw other messages than the record's, or nothing if no reason is known."""
    if SERVED in episode.details:
        return (
            "The episode was served: its actions and results are real, but the client's own prompt, and "
            "whatever else its model read and wrote, never reached the server."
        )
    usage = episode.details.get(USAGE)
    if isinstance(usage, dict) and usage.get("trims"):
        return "The history was trimmed to fit the model's context, and this is the untrimmed one."
    return ""
