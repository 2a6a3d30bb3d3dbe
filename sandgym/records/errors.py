"""Every failure has one cause: the agent, a fault during the episode, or the set-up."""


class SandgymError(Exception):
    """The root of the errors that sandgym raises on purpose."""


class SetupError(SandgymError, ValueError):
    """The user's settings, files or machine cannot work. The message names the cause and the remedy."""


class HarnessError(SandgymError):
    """A fault that is not the agent's, such as a lost container, a judge that is down or a hook that raised.

    The episode is left unscored. Despite the name, it has nothing to do with `Harness`.
    """


class ToolError(SandgymError):
    """The agent's mistake. Raise it in a tool: the agent reads the message, and the episode goes on."""


class ParseError(SandgymError):
    """The agent wrote a malformed call. Nothing runs, and the turn is spent."""


class WreckedError(SandgymError):
    """The agent's own memory use killed the sandbox, in play or in grading. It scores the minimum."""


def describe_error(error: BaseException) -> str:
    """An error's message and notes on one line. Only an error that is not ours is named by its type."""
    message = str(error)
    if not isinstance(error, SandgymError):
        message = f"{type(error).__name__}: {message}"
    return " ".join([message, *getattr(error, "__notes__", ())])
