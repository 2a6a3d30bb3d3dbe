"""Calls that were made as data, by a script or through a chat API, as the text that the parser reads."""

from sandgym.envs.actions.forms import FORMS, Form
from sandgym.records import Episode, ParseError, ToolCall, Turn
from sandgym.tools.commands import command_for
from sandgym.tools.tool import Tool


def form_of(episode: Episode) -> Form:
    """The form in which the episode's environment asked for calls."""
    return FORMS.get(episode.parser or "tool_call", Form())


def reply_text(turn: Turn, episode: Episode) -> str:
    """The reply in the environment's own form, or with `<tool_call>` JSON where that form cannot say it."""
    own = own_text(turn, episode)
    if own is not None:
        return own
    return written(turn.action.text, turn.action.calls, Form())


def own_text(turn: Turn, episode: Episode) -> str | None:
    """The reply as text that the episode's parser reads as the same calls, or `None` if there is none."""
    action = turn.action
    if not action.calls:
        return action.text
    form = form_of(episode)
    if form.name not in FORMS:  # A user's function only reads.
        return None
    calls = [call.model_copy(update={"id": None}) for call in action.calls]
    # The command's result is worded as the tool's only if it stands alone and succeeds.
    is_plain = len(calls) == 1 and not any(result.is_error for result in turn.results)
    if form.needs_terminal and (is_plain or turn is episode.turns[-1]):
        calls = [_in_the_shell(call, episode) for call in calls]
    text = written(action.text, calls, form)
    try:
        read = form.parse(text, {}, has_terminal=episode.actions == "terminal")
    except ParseError:
        return None
    return text if read == calls else None


def written(text: str, calls: list[ToolCall], form: Form) -> str:
    """A reply's text, and then its calls."""
    return "\n".join(filter(None, [text, *map(form.write, calls)]))


def _in_the_shell(call: ToolCall, episode: Episode) -> ToolCall:
    """`submit` is both a tool and a command, and a form that reads only commands needs the command."""
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in episode.tools}
    if call.name != "submit" or not {"submit", "bash"} <= schemas.keys():
        return call
    submit = Tool("submit", "", dict, schema=schemas["submit"])
    return ToolCall(name="bash", arguments={"command": command_for(submit, call.arguments)})
