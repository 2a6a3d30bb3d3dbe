"""Starts and ends the agent's processes.

Each command's processes carry its number as their soft limit on file locks. Linux ignores that limit but
hands it down through every fork, `setsid` and `exec`, so it tells exactly which command started a process.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import resource
import signal
import time

from .clock import Clock
from .kernel import Kernel, nameless_file, read
from .loop import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from .frames import Header

MARK_LIMIT = 10  # RLIMIT_LOCKS
TIMED_OUT = 124
_FIRST_MARK = 1_000_000
_SPARE_DESCRIPTORS = 64
#: With more than this, as in a fork bomb, processes are stopped before they are searched.
_MANY_PROCESSES = 32


class Agent:
    """The user that commands run as. Inside `with agent:` the guest has only that user's rights."""

    def __init__(self, loop: Loop, kernel: Kernel, settings: Header) -> None:
        self.loop = loop
        self.uid: int = settings["uid"]
        self.gid: int = settings["gid"]
        self.workdir: str = settings["workdir"]
        self.env: dict[str, str] = settings["env"]
        self.places: list[str] = settings["places"]
        self.bash: list[str] = settings["bash"]
        #: Processes that belong to the guest.
        self.guest_pids: set[int] = set()
        self._kernel = kernel
        self._cores: float | None = settings["cores"]
        self._other_user = self.uid != os.getuid()
        self._mark = _FIRST_MARK

    def __enter__(self) -> None:
        if self._other_user:
            os.setegid(self.gid)
            os.seteuid(self.uid)
        elif self.uid:
            self._kernel.use_capabilities(False)

    def __exit__(self, *_: object) -> None:
        if self._other_user:
            os.seteuid(0)
            os.setegid(0)
        elif self.uid:
            self._kernel.use_capabilities(True)

    def bash_command(self) -> list[str]:
        """The first arguments of a bash. The image's own is called `bash`; ours starts through a loader."""
        return self.bash if len(self.bash) > 1 else ["bash"]

    def new_clock(self, seconds: float) -> Clock:
        """A time limit that starts now."""
        return Clock(self.loop, seconds, self._cores)

    def new_mark(self) -> int:
        """The number of the next command."""
        self._mark += 1
        return self._mark

    def spawn(self, main: Callable[[], int], descriptors: dict[int, int], mark: int | None) -> int:
        """Fork a child that calls `main`, with only `descriptors` (its number: ours).

        With no `mark` the child is the guest's own, and keeps the guest's user.
        """
        try:
            pid = os.fork()
        except OSError:
            self.end_all()  # Earlier jobs hold every process slot, and no command could ever end them.
            pid = os.fork()
        if pid:
            self.loop.children[pid] = None
            return pid
        code = 127
        try:
            self._prepare_child(descriptors, mark)
            code = main()
        except BaseException as error:
            os.write(2, f"sandbox: {error}\n".encode(errors="replace"))
        finally:
            os._exit(code)

    def _prepare_child(self, descriptors: dict[int, int], mark: int | None) -> None:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGALRM, signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        _arrange(descriptors)
        os.setsid()
        self._kernel.unseal()
        with contextlib.suppress(OSError):
            score = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
            os.write(score, b"1000")
            os.close(score)
        if mark is None:
            return
        resource.setrlimit(MARK_LIMIT, (mark, resource.RLIM_INFINITY))
        if self._other_user:
            os.setgid(self.gid)
            os.setuid(self.uid)
        elif self.uid:
            self._kernel.use_capabilities(False)
        try:
            os.chdir(self.workdir)
        except OSError:
            os.chdir("/")

    def pids(self) -> list[int]:
        """The agent's processes."""
        found = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [pid for pid in found if pid != 1 and pid not in self.guest_pids]

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Stop every process meanwhile, so that none can fork, write or take the processor."""
        send_signal(-1, signal.SIGSTOP)
        try:
            yield
        finally:
            send_signal(-1, signal.SIGCONT)

    def end_command(self, mark: int) -> None:
        """End all that one command started, and nothing else."""

        def survivors() -> list[int]:
            return [pid for pid in self.pids() if _mark_of(pid) == mark and not _is_zombie(pid)]

        if len(self.pids()) > _MANY_PROCESSES or survivors():
            with self.frozen():
                self._kill(survivors)

    def end_all(self) -> bool:
        """End every process of the agent's. False if one would not go."""
        if not self.pids():
            return True
        with self.frozen():
            return self._kill(self.pids)

    def _kill(self, find: Callable[[], list[int]]) -> bool:
        def none_left() -> bool:
            self.loop.reap()
            pids = find()
            for pid in pids:
                send_signal(pid, signal.SIGKILL)
            return not pids

        return self.loop.until(none_left, time.monotonic() + 10, every=0.005)


def send_signal(pid: int, number: int) -> None:
    """Signal a process that may be gone."""
    with contextlib.suppress(OSError):
        os.kill(pid, number)


def memory_file(data: bytes = b"") -> int:
    """A descriptor of a nameless file, which needs no room in any folder."""
    descriptor = nameless_file()
    os.pwrite(descriptor, data, 0)
    return descriptor


def output_pipe() -> tuple[int, int]:
    """A pipe that the guest reads without waiting, and that the agent may open again as /dev/stdout."""
    ours, theirs = os.pipe()
    os.set_blocking(ours, False)
    os.fchmod(theirs, 0o666)
    return ours, theirs


def _arrange(descriptors: dict[int, int]) -> None:
    """Move each descriptor to its number, by way of a spare one so that none is lost, and close the rest."""
    copies = {to: fcntl.fcntl(ours, fcntl.F_DUPFD, _SPARE_DESCRIPTORS) for to, ours in descriptors.items()}
    for to, copy in copies.items():
        os.dup2(copy, to)
    for name in os.listdir("/proc/self/fd"):
        if int(name) not in descriptors:
            with contextlib.suppress(OSError):
                os.close(int(name))


def _mark_of(pid: int) -> int | None:
    words = read(f"/proc/{pid}/limits").partition(b"Max file locks")[2].split(None, 1)
    return int(words[0]) if words and words[0].isdigit() else None


def _is_zombie(pid: int) -> bool:
    fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if not fields:
        return True
    state, threads = fields[0], fields[17]
    return state == b"Z" and threads == b"1"  # A dead main thread may leave others.
