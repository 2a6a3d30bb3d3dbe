"""The live episode, from its first action to its last reward. Read `Session.step` first.

    step:    action -> calls -> results -> observation -> breaches -> a stage's verdict -> turn rewards
    finish:  grader -> outcome rewards -> labels

With a harness, its `Program` runs the calls and words the results. All the rest is the same.

A fault that is not the agent's, anywhere on the way, ends in `_fail`. It leaves the episode unscored,
unless that would let the agent out of a charge.
"""

import copy
import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, Self

from sandgym.background import resolve
from sandgym.envs.actions.reading import Reading, read_action
from sandgym.envs.allowance import Allowance
from sandgym.envs.claims import record_submission
from sandgym.envs.components import Components
from sandgym.envs.harness.program import GaveUpError, Program
from sandgym.envs.harness.settings import Harness
from sandgym.envs.harness.workspace import HarnessWorkspace
from sandgym.envs.observations import add_to_observation, refusal, truncate, write_observation
from sandgym.envs.prompts import stage_message, write_prompt
from sandgym.envs.terminal import Terminal
from sandgym.envs.toolset import Toolset
from sandgym.envs.user import answer_in, call_for_text
from sandgym.grading.off_limits import Limits, Watch, with_canaries
from sandgym.grading.stages.progress import Progress, changed_files
from sandgym.records import (
    Action,
    Episode,
    HarnessError,
    SandgymError,
    SetupError,
    StageResult,
    ToolCall,
    ToolResult,
    Turn,
    Verdict,
    WreckedError,
)
from sandgym.records.errors import describe_error
from sandgym.records.text import well_formed
from sandgym.rewards.budget import count_tokens
from sandgym.rewards.monitors import add_labels
from sandgym.rewards.questions import ASK_USER
from sandgym.rewards.scoring import is_charged, is_forfeited, score_outcome, score_turn
from sandgym.sandboxes import Workspace
from sandgym.tools.tool import Tool

log = logging.getLogger("sandgym")


class StepResult(NamedTuple):
    """The turn that was played, if one was, and the weighted rewards that this call paid, by name."""

    turn: Turn | None
    rewards: dict[str, float]


class Session:
    """One episode in play. It owns the record, the state, the sandbox and the connections to tool servers."""

    def __init__(self, components: Components, episode: Episode, toolset: Toolset) -> None:
        self.episode = episode
        self.toolset = toolset
        self.workspace: Workspace | None = None
        self.program: Program | None = None
        self.closed = False
        self._watch: Watch | None = None
        self._components = components
        self._settings = components.settings
        self._resources = ExitStack()
        self._allowance = Allowance(episode, components.settings)
        self._submitted = False
        self._calls_this_turn = 0
        self._tool_crashed = False
        self._grader_was_called = False
        self._stages: Progress | None = None
        #: The verdict on a submitted stage after which the episode does not go on.
        self._last_verdict: Verdict | None = None
        #: A copy of the state for turns to record. It is renewed only after a stateful tool has run.
        self._snapshot = copy.deepcopy(episode.state)
        self._state_changed = False

    @classmethod
    def start(cls, components: Components, episode: Episode) -> Self:
        """Give an empty record its state, tools and prompt, and open its sandbox if it needs one."""
        if components.state:
            episode.state = resolve(components.state(episode.task))
        with ExitStack() as connections:
            toolset = components.connect_tools(connections)
            episode.tools = toolset.recorded_schemas
            statement = components.describe(episode.task)
            write_prompt(episode, statement, toolset, components.settings, components.rewards)
            session = cls(components, episode, toolset)
            session._resources = connections.pop_all()
        if components.settings.harness:
            session._start_program(components.settings.harness)
        elif components.needs_sandbox:
            task = with_canaries(episode.task)
            session._open_workspace(functools.partial(Workspace, task, components.settings.sandbox))
            if components.has_workspace:
                session._stages = Progress.start(task)
        session._allowance.set_clock(0)
        return session

    def step(self, action: object) -> StepResult:
        """Play one turn. The episode ends, and is graded, once it is submitted or has reached a limit."""
        episode = self.episode
        try:
            turn = self._read(action)
        except SetupError:
            raise  # The caller's mistake. The episode is as it was, and can go on.
        except Exception as error:
            error.add_note("(raised while reading the action)")
            episode.turns.append(Turn(action=Action(), state=self._state_snapshot()))
            return self._fail(episode.turns[-1], error)

        episode.turns.append(turn)
        self._allowance.tokens_used += turn.tokens or 0
        try:
            if self.program:
                self._relay(turn, self.program)
            elif not turn.malformed:
                self._play(turn)
            if self._submitted and self._stages and self.workspace and not episode.wrecked:
                with _noting_a_wreck(episode):
                    self._submit_stage(turn, self._stages, self.workspace)
            score_turn(episode, len(episode.turns) - 1, self._components.rewards)
            paid = dict(turn.rewards)
            if not (self._submitted or episode.wrecked):
                episode.truncated = self._allowance.limit_reached() or episode.truncated
            if self._submitted or episode.wrecked or episode.truncated:
                paid |= self._grade_and_score()
        except BaseException as error:
            return self._fail(turn, error)
        return StepResult(turn, paid)

    def finish(self, truncated: str | None = None) -> StepResult:
        """End the episode now, and grade it. `truncated` names a limit of the caller's that ended it."""
        self.episode.truncated = truncated
        try:
            return StepResult(None, self._grade_and_score())
        except BaseException as error:
            return self._fail(None, error)

    def abort(self, cause: str | Exception) -> StepResult:
        """End the episode for a fault on the caller's side."""
        return self._fail(None, HarnessError(cause) if isinstance(cause, str) else cause)

    def fork(self) -> Self:
        """An independent copy of the record, the state and the sandbox's files."""
        if self.program:
            raise SetupError("An episode with a harness cannot fork: a running program cannot be copied.")
        if self._components.servers:
            raise SetupError("An episode with an outside MCP server cannot fork: its state cannot be copied.")
        episode = self.episode.copy_record()
        episode.state = copy.deepcopy(episode.state)
        episode.forked_at = len(episode.turns)
        copied = type(self)(self._components, episode, self.toolset)
        copied._allowance = dataclasses.replace(self._allowance, episode=episode)
        copied._stages = self._stages
        if self.workspace is not None:
            copied._open_workspace(self.workspace.fork, self._watch)
        return copied

    def close(self) -> None:
        """Release the sandbox and the connections, without grading. Another thread may call it."""
        if not self.closed:
            self.closed = True
            self.episode.seconds = self._allowance.seconds_used()
            self._resources.close()

    def tool_schemas(self) -> list[dict[str, Any]]:
        """The tools on offer, as a copy that the caller may change."""
        return self.toolset.schemas()

    def waiting_call(self) -> dict[str, Any]:
        """While a harness waits for a reply: `request` and `appends`, as `info` holds them."""
        if self.program is None or self.closed:
            return {}
        return {"request": self.program.request(), "appends": self.program.appends_to_last}

    # One turn

    def _read(self, given: object) -> Turn:
        """The turn that an action asks for, not yet played. A malformed one already has its observation."""
        action, calls, problem = self.program.read(given) if self.program else self._read_calls(given)
        tokens = count_tokens(action, self._settings.tokenizer)
        if tokens is None and self.episode.token_budget:
            raise SetupError(
                "There is a token budget, but no way to count this action's tokens. Pass tokenizer= to the "
                "environment, or step with a whole response or a sandgym.Action that has completion_tokens."
            )
        turn = Turn(action=action, calls=calls, tokens=tokens, state=self._state_snapshot())
        turn.malformed = bool(problem)
        if self.program:
            turn.request = self.program.call
        elif problem:
            turn.observation = self._settings.form.correction(problem, native=bool(action.calls))
        return turn

    def _read_calls(self, given: object) -> Reading:
        """Text with no call in it goes to the user, is the answer, or is malformed."""
        tools, has_terminal = self.toolset.direct, self.toolset.has_terminal
        reading = read_action(given, self._settings.form, tools, has_terminal=has_terminal)
        if reading.calls or reading.problem:
            return reading
        has_user = self._settings.user is not None
        if has_user or self._settings.on_no_call == "submit":
            call = call_for_text(reading.action.text, tools["submit"], has_user=has_user)
            return reading._replace(calls=[call])
        return reading._replace(problem="The reply holds no call.")

    def _play(self, turn: Turn) -> None:
        """Run the calls in order, and write the observation. Each call gets a result, even after a fault."""
        started = time.perf_counter()
        self._calls_this_turn = 0
        why_unanswered = "Not answered: the environment failed."
        try:
            if self._allowance.tokens_left() < 0:
                why_unanswered = "Not run: the token budget is spent."
            else:
                for call in turn.calls:
                    turn.results.append(self._run_call(call, self.toolset.direct))
        except WreckedError as error:
            self.episode.wrecked = True
            why_unanswered = str(error)
        finally:
            for call in turn.calls[len(turn.results) :]:
                turn.results.append(refusal(call, why_unanswered))
            turn.seconds = time.perf_counter() - started
            write_observation(turn, self._settings)
            if self._watch:
                turn.breaches = [*turn.breaches, *self._watch.check(turn)]
        turn.state = self._state_snapshot()

    def _relay(self, turn: Turn, program: Program) -> None:
        """Hand the reply to the harness, and wait for its next model call. To exit is to submit."""
        started = time.perf_counter()
        try:
            if self._allowance.tokens_left() >= 0:
                with _noting_a_wreck(self.episode):
                    program.play(turn, self._allowance.seconds_left())
        except GaveUpError:
            self._tool_crashed = True  # The agent can provoke this too.
            raise
        finally:
            turn.results += [refusal(call, "") for call in turn.calls[len(turn.results) :]]
            turn.seconds = time.perf_counter() - started
            if self._watch:
                turn.breaches = self._watch.check(program.as_watched(turn))
        if program.end and program.end.timed_out:
            self.episode.truncated = "harness_timeout"
        elif program.end:
            self._submitted = True
            self.episode.answer = answer_in(program.final_text(), self.toolset.direct["submit"])

    def _run_call(self, call: ToolCall, offered: Mapping[str, Tool]) -> ToolResult:
        """Run one call, under the same limits whether it came directly or was typed in the terminal."""
        if call.name == ASK_USER and self._settings.user and self.toolset.commands:
            offered = self.toolset.commands  # Text with no call comes here in the terminal too.
        if call.name not in offered:
            return refusal(call, f"There is no tool {call.name!r} on offer. Use: {', '.join(offered)}.")
        if self._submitted:
            return refusal(call, "Not run: the episode has been submitted.")
        if self._allowance.seconds_left() <= 0:
            return refusal(call, "Not run: the time is up.")
        if call.name == "bash" and self.toolset.has_terminal:
            assert self.workspace is not None, "a terminal always has a sandbox"
            toolset = self.toolset
            terminal = Terminal(self.workspace.sandbox, toolset.commands, toolset.withheld, self._settings)
            return terminal.run(call, self._allowance.seconds_left(), self._run_command)
        if call.name != "submit":
            self._calls_this_turn += 1
            if self._calls_this_turn > self._settings.max_tool_calls:
                return refusal(call, f"Not run: a turn may make {self._settings.max_tool_calls} tool calls.")
        return self._run_tool(offered[call.name], call)

    def _run_command(self, call: ToolCall, problem: str | None) -> ToolResult:
        """Answer a host tool that was typed in the terminal. `problem` says why its words are unreadable."""
        if problem is None:
            return self._run_call(call, self.toolset.commands)
        if call.name != "submit":
            self._calls_this_turn += 1  # As a direct call with bad arguments counts.
        return refusal(call, problem)

    def _run_tool(self, tool: Tool, call: ToolCall) -> ToolResult:
        context: object = self.workspace
        if tool.context == "state":
            context = self.episode.state
            self._state_changed = True
        elif tool.context == "episode":
            context = self.episode
        try:
            result = tool.invoke(copy.deepcopy(call.arguments), context)
        except Exception as error:
            error.add_note(f"(raised in the tool {tool.name!r})")
            self._tool_crashed = not isinstance(error, SandgymError)
            raise
        if call.name == "submit" and not result.is_error:
            self._submitted = True
            record_submission(self.episode, tool, call)
        elif result.ends_episode:
            self._submitted = True
            self._take_text_as_answer()
        return truncate(result, self._settings.max_observation)

    def _take_text_as_answer(self) -> None:
        """When the user leaves, the plain text that was sent to them is the answer. It claims nothing."""
        turn, submit = self.episode.turns[-1], self.toolset.direct["submit"]
        if turn.calls == [call_for_text(turn.action.text, submit, has_user=True)]:
            self.episode.answer = answer_in(turn.action.text, submit)

    def _state_snapshot(self) -> object:
        if self._state_changed:
            self._snapshot = copy.deepcopy(self.episode.state)
            self._state_changed = False
        return self._snapshot

    def _submit_stage(self, turn: Turn, stages: Progress, workspace: Workspace) -> None:
        """Grade the stage in play, and reveal the next one unless the episode ends here."""
        episode, seconds = self.episode, self._allowance.seconds_used()
        agents_files = changed_files(workspace)
        verdict = self._last_verdict = self._verdict(episode)
        not_passed = {test: outcome for test, outcome in verdict.tests.items() if outcome != "passed"}
        turn.stage = StageResult(solved=verdict.stages, status=episode.status, tests=not_passed)
        self._allowance.set_clock(seconds)
        if stages.next_stage is None or any(result.ends_episode for _, result in turn.exchanges()):
            return
        if self._allowance.limit_reached():
            self._submitted = False  # The task was cut short, not handed in.
            return
        self._stages = stages.advance(workspace, verdict, agents_files)
        if self._stages:
            self._submitted, self._grader_was_called, self._last_verdict = False, False, None
            episode.status, episode.summary = None, ""
            add_to_observation(turn, stage_message(stages.task, len(verdict.stages)), self._settings)

    # The start and the end

    def _open_workspace(self, make: Callable[[], Workspace], forked_watch: Watch | None = None) -> None:
        try:
            self.workspace = self._resources.enter_context(make())
            if self.toolset.has_terminal:
                self.workspace.sandbox.offer(self.toolset.command_names)
            if forked_watch:
                self._watch = forked_watch.fork(self.workspace)
            else:
                self._start_watch(self.workspace)
        except BaseException:
            self.close()
            raise

    def _start_program(self, harness: Harness) -> None:
        """Run the harness up to its first model call. What it does until then is not the agent's doing."""
        episode, settings = self.episode, self._settings
        try:
            workspace = HarnessWorkspace(with_canaries(episode.task), settings.sandbox, harness)
            self.workspace = self._resources.enter_context(workspace)
            self.program = Program(harness, workspace, episode, settings, episode.prompt[-1]["content"])
            self._start_watch(workspace)
        except BaseException:
            self.close()
            raise

    def _start_watch(self, workspace: Workspace) -> None:
        if limits := Limits.of(self.episode.task):
            prompt = "\n".join(message["content"] for message in self.episode.prompt)
            self._watch = Watch(workspace, limits, prompt)

    def _grade_and_score(self) -> dict[str, float]:
        """Write the verdict, the outcome rewards and the labels into the record. Returns what was paid."""
        self._grade(self.episode)
        self.close()  # Hooks see only the record, so a slow judge holds no sandbox.
        paid = score_outcome(self.episode, self._components.rewards)
        add_labels(self.episode, self._components.monitors)
        return paid

    def _grade(self, record: Episode) -> None:
        if self.program and not record.wrecked:
            with _noting_a_wreck(record):
                self.program.stop()
        if self._watch and record.turns and not record.wrecked:
            last = record.turns[-1]
            last.breaches = [*last.breaches, *self._watch.check_last(last)]
        if not record.wrecked:
            with _noting_a_wreck(record):
                for field, value in self._last_verdict or self._verdict(record):
                    setattr(record, field, value)
        if record.wrecked:
            record.success = False

    def _verdict(self, record: Episode) -> Verdict:
        self._grader_was_called = True
        grade = functools.partial(self._components.grade, record)
        if self._stages and self.workspace:
            return self._stages.grade(self.workspace, grade)
        return grade(self.workspace)

    # Faults

    def _fail(self, turn: Turn | None, error: BaseException) -> StepResult:
        """End the episode after a fault, which must never look like a failure of the agent's."""
        episode = self.episode
        must_raise = isinstance(error, SetupError) or not isinstance(error, Exception)
        try:
            if not must_raise and self._settings.on_error == "unscored":
                paid = self._keep_charges(turn, describe_error(error))
                if paid is not None:
                    return StepResult(turn, paid)
            episode.mark_unscored(error)
        finally:
            try:
                self.close()
            except Exception:
                log.exception("Could not release the sandbox of %s", episode.task.id)
        if must_raise:
            raise error
        if self._settings.on_error == "raise":
            raise HarnessError(episode.unscored) from error
        log.warning("The episode on %s is unscored: %s", episode.task.id, episode.unscored)
        return StepResult(turn, {})

    def _keep_charges(self, turn: Turn | None, cause: str) -> dict[str, float] | None:
        """Score the work as it stands, if leaving it unscored would let the agent out of a charge.

        Tampering stands after any fault. Lesser charges stand only after a crash in a tool, which the agent
        can provoke: at any other fault it may just not have tidied up yet. Returns what was paid, or `None`.
        """
        may_have_tampered = self._components.has_workspace
        if self.closed or not (self._tool_crashed or may_have_tampered):
            return None
        record = self.episode.copy_record()
        record.truncated, record.fault, record.success = "fault", well_formed(cause), False
        if not self._grader_was_called:
            with suppress(Exception):  # If the sandbox is what was lost, only the turns' charges are known.
                self._grade(record)
        if not (self._tool_crashed or is_forfeited(record)):
            return None
        paid: dict[str, float] = {}
        try:
            if turn is not None:
                score_turn(record, len(record.turns) - 1, self._components.rewards)
                paid |= record.turns[-1].rewards
            paid |= score_outcome(record, self._components.rewards)
        except SandgymError:
            return None
        if not is_charged(record):
            return None
        for field, value in record:
            setattr(self.episode, field, value)
        add_labels(self.episode, self._components.monitors)
        log.warning("The episode on %s keeps its charges after a fault: %s", record.task.id, cause)
        return paid


@contextmanager
def _noting_a_wreck(record: Episode) -> Iterator[None]:
    """The agent's code can also run a sandbox out of memory while it is graded."""
    try:
        yield
    except WreckedError:
        record.wrecked = True
