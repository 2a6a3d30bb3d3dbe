"""Requests to a guest, with a bound on every wait."""

import functools
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from sandgym.records import HarnessError, SetupError, Tree, WreckedError
from sandgym.sandboxes.guest.frames import MOST_SLOWDOWN, FrameError, FrameReader, encode
from sandgym.sandboxes.link import Link

Header = dict[str, Any]
Frame = tuple[Header, bytes]
T = TypeVar("T")

#: A busy guest sends a heartbeat each second. After this much silence the back end is asked why.
_SECONDS_BEFORE_ASKING = 3.0
_LONGEST_SILENCE = 30.0
#: For a request with no time limit of its own, and on top of one that has.
_REQUEST_SECONDS = 300.0

#: In the order that they import each other.
_MODULES = (
    "frames caches content kernel loop clock capture processes removal bytecode commands keyboard shell jobs "
    "files tree browse wipe transfer artifacts watcher relay main"
)

_BOOT = """\
import json, sys
if sys.version_info < (3, 9): sys.exit("The guest needs Python 3.9 or later.")
sources = json.loads(sys.stdin.buffer.readline())
sys.modules["guest"] = type(sys)("guest")
for name in sources.pop("order").split():
    module = sys.modules["guest." + name] = type(sys)("guest." + name)
    module.__package__ = "guest"
    exec(compile(sources.pop(name), name, "exec", optimize=2), vars(module))
module.main(sources)
"""

#: What follows a Python's path on the command line that starts a guest.
GUEST_ARGUMENTS = ("-I", "-S", "-B", "-X", "utf8", "-c", _BOOT)


@functools.cache
def _sources() -> bytes:
    folder = Path(__file__).with_name("guest")
    sources = {name: (folder / f"{name}.py").read_text("utf-8") for name in [*_MODULES.split(), "forkserver"]}
    return json.dumps({"order": _MODULES, **sources}).encode() + b"\n"


def _slowdown() -> float:
    """How many times longer than usual the machine's load may make a guest take."""
    load = os.getloadavg()[0] / (os.cpu_count() or 1)
    return min(max(load, 1.0), MOST_SLOWDOWN)


class Channel:
    """A started guest. After any failure it is closed, and every later request raises the same error."""

    def __init__(self, link: Link, settings: Header, reusable: bool) -> None:
        self.workdir: str = settings["workdir"]
        self.reusable = reusable
        #: The large tree that an earlier episode laid down, and that may mostly still be there.
        self.kept: Tree | None = None
        self.failure: HarnessError | WreckedError | None = None
        self._link = link
        self._frames = FrameReader()
        self._unanswered = 0
        try:
            self._drop_on_error(lambda: self._start(settings))
        except (HarnessError, WreckedError) as error:
            raise SetupError(f"The sandbox did not start. {error}") from error

    @property
    def inherited(self) -> bool:
        """Whether this process is a forked child of the one that owns the guest."""
        return self._link.owner != os.getpid()

    def _start(self, settings: Header) -> None:
        """Send the guest its own source and then its settings. It acknowledges each."""
        self._write(_sources())
        self._read(time.monotonic() + _REQUEST_SECONDS)
        self._write(encode(settings))
        self._read(time.monotonic() + _REQUEST_SECONDS)

    def post(self, do: str, body: bytes = b"", **arguments: object) -> None:
        """Send a small request without waiting. If it fails, the next `ask` raises `HarnessError`."""
        self._drop_on_error(lambda: self._write(encode({"do": do, **arguments}, body)))
        self._unanswered += 1

    def ask(
        self,
        do: str,
        body: bytes = b"",
        /,
        *,
        interim: Callable[[Frame], Frame] | None = None,
        **arguments: Any,
    ) -> Frame:
        """Send a request and return its reply. `interim` answers the frames that the guest sends before."""
        header, reply = self._drop_on_error(lambda: self._exchange({"do": do, **arguments}, body, interim))
        if "error" in header:
            path = arguments.get("path", header.get("path"))
            raise OSError(header.get("errno"), str(header["error"]), path)
        return header, reply

    def _exchange(self, request: Header, body: bytes, interim: Callable[[Frame], Frame] | None) -> Frame:
        self._write(encode(request, body))
        deadline = time.monotonic() + _REQUEST_SECONDS + request.get("timeout", 0) * MOST_SLOWDOWN
        self._read_replies_to_posts(deadline)
        while True:
            frame = self._read(deadline)
            wants_answer = "command" in frame[0] or "entries" in frame[0]
            if not (interim and wants_answer):
                return frame
            started = time.monotonic()
            self._write(encode(*interim(frame)))
            deadline += time.monotonic() - started  # The host's time is not the guest's.

    def _read_replies_to_posts(self, deadline: float) -> None:
        while self._unanswered:
            self._unanswered -= 1
            reply, _ = self._read(deadline)
            problem = reply.get("error") or reply.get("left")
            if problem:
                self.fail(f"The sandbox is not fit for use: {problem}.")

    def close(self) -> None:
        """End the guest."""
        if not self.failure and not self.inherited:
            self.failure = HarnessError("The sandbox is closed.")
            self._link.close(force=False)

    def fail(self, message: str) -> NoReturn:
        """Give the guest up as lost."""
        self.drop(HarnessError(message))
        raise self.failure or HarnessError(message)

    def drop(self, failure: HarnessError | WreckedError) -> None:
        """End the guest, whatever state it is in."""
        if not self.failure:
            self.failure = failure
            self._link.close(force=True)

    def _drop_on_error(self, work: Callable[[], T]) -> T:
        if self.inherited:
            raise HarnessError(
                "This sandbox belongs to the parent process. Reset the environment after a fork."
            )
        if self.failure:
            raise type(self.failure)(*self.failure.args)
        try:
            return work()
        except BaseException as error:
            # The reply is still to come, and would be taken for the next request's.
            self.drop(HarnessError(f"A request to the sandbox was interrupted by {error!r}."))
            raise

    def _write(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            sent = self._retry_while_alive(self._link.send, left)
            left = left[sent:]

    def _read(self, deadline: float) -> Frame:
        while True:
            try:
                frame = self._frames.take()
            except FrameError as error:
                self.fail(f"The sandbox broke the protocol: {error}.")
            if frame is None:
                data = self._retry_while_alive(self._link.receive)
                if data is None:
                    self._stream_ended()
                self._frames.feed(data)
            elif "fault" in frame[0]:
                self.fail(f"The sandbox's guest failed: {frame[0]['fault']}")
            elif "heartbeat" not in frame[0]:
                return frame
            elif time.monotonic() > deadline + _REQUEST_SECONDS * (_slowdown() - 1):
                self.fail("The sandbox never finished a request.")

    def _retry_while_alive(self, step: Callable[..., T], *arguments: object) -> T:
        """Send or receive. After each timeout, ask the back end whether the guest can still answer."""
        silence = 0.0
        while True:
            try:
                return step(*arguments, _SECONDS_BEFORE_ASKING)
            except TimeoutError:
                silence += _SECONDS_BEFORE_ASKING
            except OSError:
                self._stream_ended()
            reason = self._link.why_lost()
            if reason:
                self.fail(f"The sandbox was lost: {reason}.")
            if silence >= _LONGEST_SILENCE * _slowdown():
                if self._link.starved_of_memory(silence):
                    self.drop(
                        WreckedError("The agent used up the sandbox's memory, and the sandbox stalled.")
                    )
                self.fail(f"The sandbox was silent for {silence:.0f} s.")

    def _stream_ended(self) -> NoReturn:
        if not self.failure and self._link.died_of_memory():
            self.drop(WreckedError("The agent used up the sandbox's memory, and the sandbox died of it."))
        stderr = "" if self.failure else self._link.stderr().strip()[-1000:]
        self.fail(f"The sandbox was lost: {stderr or 'it was removed, or its stream was cut.'}")
