"""Writes the text that the agent reads after a turn, and keeps only the evidence that stands in it."""

from typing import Any

from sandgym.envs.evidence import visible
from sandgym.envs.settings import Settings
from sandgym.records import SetupError, ToolResult, Turn
from sandgym.records.text import well_formed


def observe(turn: Turn, settings: Settings) -> None:
    """Write the observation of a turn whose calls have all been answered."""
    wording = settings.format_result or (_information if settings.parser == "search-r1" else plain_wording)
    observation, shown = "", []
    for index, result in enumerate(turn.results):
        text = wording(result)
        if not isinstance(text, str):
            raise SetupError(f"format_result must return text, not {type(text).__name__}.")
        text = well_formed(text)
        if result.evidence:
            turn.results[index] = result.model_copy(update={"evidence": visible(result.evidence, text)})
        if len(turn.results) > 1:
            observation += "\n\n" * bool(index) + f"[{index + 1}. {result.name}]\n"
        shown.append((len(observation), len(observation) + len(text)))
        observation += text
    turn.observation, turn.shown = observation, shown


def plain_wording(result: ToolResult) -> str:
    """The output as it is, with a note if a command failed, ended its shell, or printed nothing."""
    notes = []
    if result.timed_out:
        notes.append("[timed out, and stopped]")
    elif result.exit_code:
        notes.append(f"[exit code {result.exit_code}]")
    if result.shell_ended:
        notes.append("[a new shell starts, in the same folder and with the same exported variables]")
    if not notes:
        return result.output or "[no output]"
    return "\n".join([result.output.removesuffix("\n"), *notes] if result.output else notes)


def _information(result: ToolResult) -> str:
    return f"<information>{plain_wording(result)}</information>"


def result_info(result: ToolResult) -> dict[str, Any]:
    """One entry of `info["results"]`."""
    info = {"name": result.name, "output": result.output, "is_error": result.is_error}
    if result.exit_code is None:
        return info
    return info | {
        "exit_code": result.exit_code,
        "timed_out": result.timed_out,
        "truncated": result.truncated,
    }
