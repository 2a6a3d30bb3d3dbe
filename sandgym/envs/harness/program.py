"""The agent program of one episode. `Session` hands it each turn, in place of running the turn's calls.

the program's HTTP -> the guest's relay -> `HttpServer` -> `Endpoint` -> a `Request` -> the policy
"""

import pickle

from sandgym.envs.actions.reading import Reading
from sandgym.envs.harness import replies
from sandgym.envs.harness.endpoint import Endpoint
from sandgym.envs.harness.history import History, news, unwrapped
from sandgym.envs.harness.settings import MAX_ARGUMENT, Harness
from sandgym.envs.harness.wire import Json, Reply, Request
from sandgym.envs.harness.workspace import HarnessWorkspace
from sandgym.envs.observations import join_observation
from sandgym.envs.settings import Settings
from sandgym.records import Episode, HarnessError, SetupError, ToolCall, ToolResult, Turn, WreckedError
from sandgym.records.files import as_bytes
from sandgym.records.text import cut
from sandgym.rewards.harness import DETAILS
from sandgym.sandboxes import CommandResult
from sandgym.sandboxes.layout import HARNESS_ENVIRONMENT
from sandgym.sandboxes.relay import Relay

#: Hidden, so that an agent's `rm -r /tmp/*` spares it.
FOLDER = "/tmp/.harness"

_TASK_FILE = f"{FOLDER}/.task"
_SHORTEST_TIMEOUT = 0.01
_OUTPUT_SHOWN = 2000
#: From here on an exit code stands for a signal, which the agent may have sent.
_KILLED = 128


class GaveUpError(HarnessError):
    """The program failed after it had stopped waiting for a reply: the model's server was too slow."""


class Program:
    """Starts the program, and waits for its first model call, which becomes the episode's prompt.

    Raises:
        SetupError: It ends or hangs before that call.
    """

    def __init__(
        self, harness: Harness, workspace: HarnessWorkspace, episode: Episode, settings: Settings, task: str
    ) -> None:
        self._harness, self._episode, self._settings = harness, episode, settings
        #: How the program ended, once it has.
        self.end: CommandResult | None = None
        try:
            self._relay = _launch(harness, workspace, task)
            self._endpoint = Endpoint(self._relay)
            first = self._endpoint.next_call(harness.timeout)
        except WreckedError as error:
            raise SetupError(
                "The harness ran the sandbox out of memory as it started. Raise memory_mb."
            ) from error
        if isinstance(first, CommandResult):
            raise SetupError(f"The harness made no model call: {self._how_it_ended(first)}")
        workspace.note_start()
        episode.prompt = [{"role": each["role"], "content": each["content"]} for each in first.messages]
        episode.tools = first.tools
        self._history = History(first.tools)
        self._request = first
        #: The waiting call, as the turn that answers it records it.
        self.call = self._history.as_recorded(first)
        #: What the last turn showed the model, apart from the results of its calls.
        self._other_news: list[str] = []

    def request(self) -> Json:
        """The model call that is waiting, as a copy that the caller may change."""
        request = self._request
        whole = {"messages": request.messages, "tools": request.tools, **request.options}
        copied: Json = pickle.loads(pickle.dumps(whole))  # Ten times as fast as `deepcopy`.
        return copied

    @property
    def appends_to_last(self) -> bool:
        """Whether the waiting call is the last one, then its reply unchanged, and then only more messages."""
        return self.call.appends and self.call.base == len(self._episode.turns) - 1

    def read(self, given: object) -> Reading:
        """The reply to the waiting call, with its text read for calls of that request's tools."""
        return replies.read(given, self._request, self._settings.form)

    def play(self, turn: Turn, seconds_left: float) -> None:
        """Hand the program the turn's reply, and write what its next model call shows into the turn."""
        reply = replies.for_program(turn, len(self._episode.turns), self._request, self._settings.form)
        self._history.add(self._request, reply)
        self._endpoint.answer(reply)
        self._other_news = []
        event = self._endpoint.next_call(min(self._harness.timeout, max(seconds_left, _SHORTEST_TIMEOUT)))
        shown: list[Json] = []
        if isinstance(event, Request):
            self._request, self.call = event, self._history.as_recorded(event)
            shown = news(self.call)
        else:
            self._note_end(event)
        self._write_results(turn, reply, shown)
        if self.end and 0 < self.end.exit_code < _KILLED and self._endpoint.gave_up_waiting:
            how = self._how_it_ended(self.end)
            raise GaveUpError(f"The harness stopped waiting for the model's reply, and then {how}")

    def as_watched(self, turn: Turn) -> Turn:
        """The turn as the off-limits watch reads one: all that it showed the model is a command's output."""
        calls, results = list(turn.calls), list(turn.results)
        if self._other_news or not calls:
            texts = self._other_news or [""]
            calls += [ToolCall(name="reply", arguments={"text": turn.action.text})] * len(texts)
            results += [ToolResult(name="reply", output=text) for text in texts]
        outputs = []
        for result in map(unwrapped, results):
            outputs.append(result.model_copy(update={"exit_code": result.exit_code or 0}))
        return turn.model_copy(update={"calls": calls, "results": outputs})

    def stop(self) -> None:
        """End the program, so that the work stands still for grading."""
        self._relay.stop()

    def final_text(self) -> str:
        """The model's last reply that held no call, which is the answer to a task that asks for one."""
        for turn in reversed(self._episode.turns):
            if not turn.calls:
                return "" if turn.malformed else turn.action.text
        return ""

    def _note_end(self, end: CommandResult) -> None:
        self.end = end
        exit_code = None if end.timed_out else end.exit_code
        self._episode.details[DETAILS] = {"exit_code": exit_code, "output": cut(end.output, _OUTPUT_SHOWN)}

    def _write_results(self, turn: Turn, reply: Reply, shown: list[Json]) -> None:
        """A call's result is empty if the next request lacks it: the program ended, or has other chats."""
        others = list(shown)
        for call in reply.calls:
            answers = [each for each in others if each.get("tool_call_id") == call.id]
            result = ToolResult(name=call.name, output="")
            if answers:
                others.remove(answers[-1])
                output = answers[-1]["content"]
                result = unwrapped(ToolResult(name=call.name, output=output)).model_copy(
                    update={"output": output}
                )
            turn.results.append(result)
        self._other_news = [message["content"] for message in others]
        join_observation(turn, [result.output for result in turn.results])
        turn.observation = "\n\n".join(filter(None, [turn.observation, *self._other_news]))

    def _how_it_ended(self, end: CommandResult) -> str:
        how = f"it exited with {end.exit_code}."
        if end.timed_out:
            how = f"it was stopped after {self._harness.timeout:g} s."
        if self._endpoint.refusal:
            how += f" Its last request was refused: {self._endpoint.refusal}"
        if end.output.strip():
            how += f" It printed:\n{end.output.strip()[-_OUTPUT_SHOWN:]}"
        return how


def _launch(harness: Harness, workspace: HarnessWorkspace, task: str) -> Relay:
    box = workspace.sandbox
    try:
        box.write(_TASK_FILE, task)
        for name, content in harness.files.items():
            assert isinstance(content, bytes), "a Harness reads its files when it is made"
            box.write(f"{FOLDER}/{name}", content)
    except OSError as error:
        raise SetupError(f"The harness's files could not be written: {error}. Raise memory_mb.") from error
    relay = Relay(box)
    relay.start(harness.command, _variables(harness, relay.port, task) | dict(harness.env))
    return relay


def _variables(harness: Harness, port: int, task: str) -> dict[str, str]:
    address = f"http://127.0.0.1:{port}"
    variables = {
        "OPENAI_BASE_URL": f"{address}/v1",
        "OPENAI_API_BASE": f"{address}/v1",  # The name that LiteLLM and LangChain read.
        "OPENAI_API_KEY": "sandgym",
        "ANTHROPIC_BASE_URL": address,
        "ANTHROPIC_API_KEY": "sandgym",
        "SANDGYM_HARNESS": FOLDER,
        "SANDGYM_TASK_FILE": _TASK_FILE,
    }
    if len(as_bytes(task)) <= MAX_ARGUMENT:
        variables["SANDGYM_TASK"] = task.replace("\0", "")
    elif "SANDGYM_TASK" in harness.command.replace("SANDGYM_TASK_FILE", ""):
        raise SetupError("The task's text is over 128 KB, so the harness must read $SANDGYM_TASK_FILE.")
    if harness.packages:
        variables["SANDGYM_PYTHON"] = f"{HARNESS_ENVIRONMENT}/bin/python"
    return variables
