"""One turn: from what the agent sent to what it reads back."""

import time

from sandgym.envs.actions.reading import Reading, read_action
from sandgym.envs.observations import observe
from sandgym.envs.prompts import correction
from sandgym.envs.settings import Settings
from sandgym.envs.toolbox import Toolbox, refusal
from sandgym.envs.toolset import Toolset
from sandgym.records import Action, SetupError, ToolCall, Turn, WreckedError
from sandgym.records.text import without_thinking
from sandgym.rewards.budget import count_tokens
from sandgym.tools.commands import command_line


def new_turn(given: object, toolbox: Toolbox, settings: Settings) -> tuple[Turn, Exception | None]:
    """The turn that an action asks for, not yet played, and what a user's parser or tokenizer raised.

    A `SetupError` is raised instead, and the episode is as it was.
    """
    try:
        action, calls, problem = _read(given, toolbox.toolset, settings)
        tokens = count_tokens(action, settings.tokenizer)
    except SetupError:
        raise
    except Exception as error:
        error.add_note("while reading the action")
        return Turn(action=Action(), state=toolbox.snapshot()), error
    if tokens is None and toolbox.episode.token_budget:
        raise SetupError(
            "There is a token budget, but no way to count this action's tokens. Pass tokenizer= to the "
            "environment, or step with a whole response or a sandgym.Action that has completion_tokens."
        )
    turn = Turn(action=action, calls=calls, tokens=tokens, malformed=bool(problem), state=toolbox.snapshot())
    if problem:
        turn.observation = correction(problem, settings, native=bool(action.calls))
    return turn, None


def play_turn(turn: Turn, toolbox: Toolbox, settings: Settings, *, affordable: bool) -> None:
    """Run the turn's calls and write its observation. Every call gets a result, even after a fault."""
    if turn.malformed:
        return
    started = time.perf_counter()
    unanswered = "Not run: the token budget is spent."
    try:
        if affordable:
            unanswered = "Not answered: the environment failed."
            toolbox.run(turn.calls, turn.results)
    except WreckedError as error:
        toolbox.episode.wrecked, unanswered = True, str(error)
    finally:
        turn.results += [refusal(call, unanswered) for call in turn.calls[len(turn.results) :]]
        turn.seconds = time.perf_counter() - started
        observe(turn, settings)
    turn.state = toolbox.snapshot()


def _read(given: object, toolset: Toolset, settings: Settings) -> Reading:
    reading = read_action(given, settings.parser)
    action, calls, problem = reading
    if not (calls or problem):
        if settings.on_no_call == "retry":
            return Reading(action, [], "The reply holds no call.")
        takes_answer = "answer" in toolset.direct["submit"].parameters.get("properties", ())
        arguments = {"answer": without_thinking(action.text).strip()} if takes_answer else {}
        return Reading(action, [ToolCall(name="submit", arguments=arguments)])
    searched = settings.parser == "search-r1" and calls and not action.calls and calls[0].name == "search"
    if searched and toolset.has_bash:
        command = command_line("search", calls[0].arguments["query"])
        return Reading(action, [ToolCall(name="bash", arguments={"command": command})])
    return reading
