"""Writes the text that the agent reads after a turn, and keeps only the evidence that stands in it."""

from sandgym.envs.evidence import visible
from sandgym.envs.settings import Settings
from sandgym.records import SetupError, ToolCall, ToolResult, Turn
from sandgym.records.text import cut, well_formed


def refusal(call: ToolCall, reason: str) -> ToolResult:
    """The result of a call that did not run."""
    return ToolResult(name=call.name, output=reason, is_error=True)


def truncate(result: ToolResult, limit: int) -> ToolResult:
    """`result` with at most `limit` characters of output."""
    if len(result.output) <= limit:
        return result
    return result.model_copy(update={"output": cut(result.output, limit), "truncated": True})


def write_observation(turn: Turn, settings: Settings) -> None:
    """Write the observation of a turn whose calls have all been answered."""
    texts = [_result_text(result, settings) for result in turn.results]
    for index, (result, text) in enumerate(zip(turn.results, texts, strict=True)):
        if result.evidence:
            turn.results[index] = result.model_copy(update={"evidence": visible(result.evidence, text)})
    join_observation(turn, texts)


def join_observation(turn: Turn, texts: list[str]) -> None:
    """Make the observation of one text for each of the turn's results."""
    observation, spans = "", []
    for index, (result, text) in enumerate(zip(turn.results, texts, strict=True)):
        if index > 0:
            observation += "\n\n"
        if len(turn.results) > 1:
            observation += f"[{index + 1}. {result.name}]\n"
        spans.append((len(observation), len(observation) + len(text)))
        observation += text
    turn.observation, turn.shown = observation, spans


def add_to_observation(turn: Turn, text: str, settings: Settings) -> None:
    """Add the environment's own words to the turn's last result, where every kind of client shows them."""
    last = turn.results[-1]
    turn.results[-1] = last.model_copy(update={"output": f"{last.output.rstrip()}\n\n{text}".lstrip()})
    write_observation(turn, settings)


def _result_text(result: ToolResult, settings: Settings) -> str:
    if settings.format_result is None:
        return settings.form.result_text(result)
    text = settings.format_result(result)
    if not isinstance(text, str):
        raise SetupError(f"format_result must return text, not {type(text).__name__}.")
    return well_formed(text)
