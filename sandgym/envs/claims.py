"""The `submit` tool of environments in which the agent reports how its work went."""

from sandgym.records import Episode, Status, ToolCall
from sandgym.tools.tool import Tool, tool


@tool(brief="status is done (default), blocked or failed")
def submit(status: Status = "done", summary: str = "") -> str:
    """Hand in your work to be graded. status is done (the default), blocked or failed."""
    return "Submitted."


def record_submission(episode: Episode, used: Tool, call: ToolCall) -> None:
    """Write what an accepted `submit` call said into the record. `used` may be a user's own `submit`."""
    answer = call.arguments.get("answer")
    episode.answer = None if answer is None else str(answer)
    if used == submit:
        claim = submit.validate(call.arguments)
        episode.status, episode.summary = claim["status"], claim["summary"]
