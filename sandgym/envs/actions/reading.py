"""Reads an action into the `Action` that the record keeps, and the calls that it asks for."""

from collections.abc import Sequence
from typing import NamedTuple

from sandgym.envs.actions.calls import MAX_ACTION, MAX_CALLS, read_call, unreadable_call
from sandgym.envs.actions.forms import Form
from sandgym.envs.actions.messages import read_reply
from sandgym.records import Action, HarnessError, ParseError, ToolCall
from sandgym.records.text import MAX_OUTPUT, cut, well_formed


class Reading(NamedTuple):
    """An action with its calls, or with the reason why it is malformed."""

    action: Action
    calls: list[ToolCall]
    problem: str | None = None


def read_action(given: object, form: Form, *, has_terminal: bool = False) -> Reading:
    """Whatever a model wrote is read or found malformed. What no model wrote raises.

    This is where an agent's text enters: all that is returned is well formed, and JSON can carry it.

    Raises:
        SetupError: For a value that is no action.
        HarnessError: For a breakdown of the model's server.
    """
    reply = read_reply(given)
    if reply.was_aborted:
        raise HarnessError(f"The model's server broke off the reply ({reply.finish_reason})")
    native_calls, problem = _read_calls(reply.calls)
    text = well_formed(reply.text)
    if len(text) > MAX_ACTION:
        text, problem = cut(text, MAX_OUTPUT), f"The reply is longer than {MAX_ACTION:,} characters."
    if reply.was_cut_off:
        problem = "The reply was cut off at the length limit."
    action = Action(
        text,
        native_calls,
        reply.finish_reason,
        reply.completion_tokens,
        reply.token_ids,
        reply.logprobs,
        reasoning=well_formed(reply.reasoning) if reply.reasoning else reply.reasoning,
    )

    calls = native_calls
    if not calls and not problem:
        parse = form.parse_string if isinstance(given, str) else form.parse
        try:
            calls, problem = _read_calls(parse(text, has_terminal=has_terminal))
        except ParseError as error:
            problem = well_formed(str(error)) or "The call is malformed."
    if problem:
        return Reading(action, [], problem)
    return Reading(action, calls)


def _read_calls(given: Sequence[object]) -> tuple[list[ToolCall], str | None]:
    """Every call and the first problem. A broken call is kept too: a chat API wants an answer to each id."""
    calls, problem = [], None
    if len(given) > MAX_CALLS:
        problem = f"A reply may hold at most {MAX_CALLS} calls."
    for data in given:
        try:
            calls.append(read_call(data))
        except ParseError as error:
            calls.append(unreadable_call(data))
            problem = problem or str(error)
    return calls, problem
