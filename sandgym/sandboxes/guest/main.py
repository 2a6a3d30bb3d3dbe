"""Answers the host's requests, one at a time. Each `do_*` method is one kind of request."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import sys
import time

from .artifacts import export_artifact
from .browse import browse
from .bytecode import Bytecode
from .caches import Caches, Rules
from .commands import HostCommands
from .files import Files
from .jobs import Jobs, which
from .kernel import Kernel
from .loop import Loop
from .processes import Agent, send_signal
from .relay import Relay
from .shell import Shell
from .transfer import Importer, export
from .tree import COARSE_CLOCK, ChangeTracker
from .watcher import Watcher
from .wipe import Wiper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from .frames import Frame, Header

_DONE: Frame = ({}, b"")


class Guest:
    """The parts of the guest, put together from the host's settings."""

    def __init__(self, loop: Loop, kernel: Kernel, settings: Header, sources: dict[str, str]) -> None:
        self._started = time.clock_gettime_ns(COARSE_CLOCK) - 10**9
        self._loop, self._settings = loop, settings
        self._agent = agent = Agent(loop, kernel, settings)
        python = [*(settings["python"] or [sys.executable]), "-I", "-S", "-X", "utf8"]
        self._commands = HostCommands(loop, settings["folder"], python, agent.bash)
        self._shell = Shell(agent, self._commands, settings["folder"])
        server_source = sources["forkserver"] if settings["warm_python"] else None
        self._bytecode = Bytecode(settings["bytecode"])
        self._jobs = Jobs(agent, server_source, self._bytecode, self._may_have_processes)
        self._files = Files(agent)
        self._tracker = ChangeTracker(agent, agent.workdir in settings["places"])
        self._wiper = Wiper(agent, [*settings["places"], settings["folder"], "/dev/mqueue"])
        self._importer = Importer()
        self._watcher = Watcher(loop, agent)
        self._relay: Relay | None = None

    def do_ping(self, body: bytes) -> Frame:
        return _DONE

    def do_run(self, body: bytes, timeout: float, limit: int, answered: bool) -> Frame:
        self._jobs.stop_server()
        return self._shell.run(body, timeout, limit, answered)

    def do_execute(self, body: bytes, timeout: float, limit: int) -> Frame:
        return self._jobs.execute(body, timeout, limit)

    def do_python(self, body: bytes, split: int, preload: list[str], timeout: float, limit: int) -> Frame:
        return self._jobs.python(body[:split], body[split:], preload, timeout, limit)

    def do_bytecode(self, body: bytes, split: int) -> Frame:
        self._bytecode.lay(memoryview(body)[:split], memoryview(body)[split:])
        return _DONE

    def do_pause(self, body: bytes, paused: bool) -> Frame:
        send_signal(-1, signal.SIGSTOP if paused else signal.SIGCONT)
        return _DONE

    def do_offer(self, body: bytes, names: list[str]) -> Frame:
        self._commands.offer(names)
        return _DONE

    def do_listen(self, body: bytes) -> Frame:
        self._jobs.stop_server()
        self._forget_relay()
        self._relay = Relay(self._agent)
        return {"port": self._relay.port}, b""

    def do_launch(self, body: bytes, env: dict[str, str], limit: int) -> Frame:
        self._open_relay().start(body, env, limit)
        return _DONE

    def do_relay(
        self, body: bytes, link: int | None, last: bool, timeout: float, restart_clock: bool
    ) -> Frame:
        relay = self._open_relay()
        delivered = link is not None and relay.send(link, body, last)
        event, data = relay.next_event(timeout if restart_clock else None)
        return {**event, "delivered": delivered}, data

    def do_relay_send(self, body: bytes, link: int, last: bool) -> Frame:
        return {"delivered": self._open_relay().send(link, body, last)}, b""

    def do_stop_relay(self, body: bytes) -> Frame:
        self._open_relay().stop()
        return _DONE

    def _open_relay(self) -> Relay:
        if self._relay is None:
            raise RuntimeError("No port is open.")
        return self._relay

    def _forget_relay(self) -> None:
        if self._relay:
            self._relay.forget()
            self._relay = None

    def _may_have_processes(self) -> bool:
        return self._shell.used() or self._relay is not None

    def do_read(self, body: bytes, path: str, confined: bool) -> Frame:
        return {}, self._files.read(path, confined)

    def do_write(self, body: bytes, path: str, confined: bool) -> Frame:
        self._files.write(path, body, confined)
        return _DONE

    def do_delete(self, body: bytes, path: str) -> Frame:
        self._files.delete(path)
        return _DONE

    def do_browse(
        self, body: bytes, path: str, caches: Rules, timeout: float, limit: int, **query: Any
    ) -> Frame:
        with self._agent:
            start = self._files.resolve(path, True)
            os.stat(start)
        return self._jobs.call(
            lambda: browse(self._agent.workdir, start, Caches(caches), **query), timeout, limit
        )

    def do_apply(self, body: bytes, entries: list[tuple[str, str | None, int]], fresh: bool) -> Frame:
        self._files.apply(entries, body, fresh)
        return _DONE

    def do_rewrite(self, body: bytes, caches: Rules, timeout: float) -> Frame:
        self._files.rewrite(self._tracker.paths(Caches(caches)))
        return _DONE

    def do_stamp(self, body: bytes, caches: Rules, to_keep: bool) -> Frame:
        self._tracker.stamp(Caches(caches), to_keep)
        return _DONE

    def do_paths(self, body: bytes, caches: Rules) -> Frame:
        return {"paths": self._tracker.paths(Caches(caches))}, b""

    def do_candidates(self, body: bytes, also: list[str], most: int) -> Frame:
        with self._watcher.own_reads():
            return self._tracker.candidates(also, most), b""

    def do_describe(self, body: bytes, paths: list[str]) -> Frame:
        return {"files": self._tracker.describe(paths)}, b""

    def do_fetch(self, body: bytes, paths: list[str]) -> Frame:
        with self._watcher.own_reads():
            return self._tracker.fetch(paths)

    def do_watch(self, body: bytes, folders: list[str], files: list[str]) -> Frame:
        return self._watcher.start(folders, files), b""

    def do_activity(self, body: bytes) -> Frame:
        return self._watcher.report(), b""

    def do_restore(self, body: bytes, unwanted: list[str]) -> Frame:
        return {"paths": self._tracker.restore(unwanted)}, b""

    def do_export(self, body: bytes) -> Frame:
        """Send frames of files, each once the host has asked for it, and lastly the shell's state."""
        roots = list(self._settings["places"])
        if self._settings["writable_image"]:
            roots.append("/")
        self._send_files(export(roots, self._started))
        return {}, self._shell.state()

    def do_export_artifact(self, body: bytes, source: str, exclude: list[str]) -> Frame:
        self._send_files(export_artifact(source, exclude))
        return _DONE

    def _send_files(self, frames: Iterable[Frame]) -> None:
        with self._agent.frozen(), self._watcher.own_reads():
            for frame in frames:
                self._loop.send(*frame)
                self._loop.receive()

    def do_import(self, body: bytes, entries: list[list[Any]], more: bool) -> Frame:
        self._importer.take(entries, body, more)
        return _DONE

    def do_adopt(self, body: bytes) -> Frame:
        self._shell.adopt(body)
        return _DONE

    def do_wipe(self, body: bytes, keep_workspace: bool) -> Frame:
        if not self._agent.end_all():
            return {"left": "a process"}, b""
        self._watcher.stop()
        self._forget_relay()
        used_shell = self._shell.used()
        self._shell.forget()
        self._commands.withdraw()
        if not keep_workspace:
            self._tracker.forget()
        left = self._wiper.wipe(self._agent.workdir if keep_workspace else None)
        if used_shell and not left:
            self._shell.start()  # It is likely to be wanted again, and can start while the files are laid.
        return {"left": left}, b""


def main(sources: dict[str, str]) -> None:
    """Serve until the stream closes."""
    if os.getpid() != 1:  # It signals every process in sight and empties /tmp.
        sys.exit("The guest must be PID 1 of a process namespace of its own.")
    kernel = Kernel()
    kernel.seal(b"sandgym-guest")
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE, signal.SIGXFSZ}:
        signal.signal(number, signal.SIG_DFL)  # PID 1 is sent only the signals that it handles.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    loop = Loop()
    loop.send({"ready": True})
    settings = loop.receive()[0]
    _set_inherited_limits(settings)
    _prepare_folders(settings)
    _find_bash(settings)
    if settings["filter_calls"]:
        kernel.filter_calls()
    guest = Guest(loop, kernel, settings, sources)
    sources.clear()
    kernel.trim()
    loop.send(*_DONE)
    while True:
        request, body = loop.receive()
        loop.send(*_answer(guest, request, body))
        del request, body  # They count against the memory limit, also while the guest is idle.


def _answer(guest: Guest, request: Header, body: bytes) -> Frame:
    """The reply to a request. An `OSError` is part of the answer; any other error is the guest's fault."""
    try:
        handler = getattr(guest, "do_" + request.pop("do"))
        reply: Frame = handler(body, **request)
    except OSError as error:
        message = error.strerror or str(error)
        return {"errno": error.errno or 0, "error": message, "path": str(error.filename)}, b""
    except Exception as error:
        return {"fault": repr(error)}, b""
    return reply


def _set_inherited_limits(settings: Header) -> None:
    """Set the umask, groups and limits that every process inherits."""
    os.umask(0o022)
    with contextlib.suppress(OSError):
        os.setgroups([])
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if settings["most_processes"]:
        resource.setrlimit(resource.RLIMIT_NPROC, (settings["most_processes"],) * 2)


def _prepare_folders(settings: Header) -> None:
    """Give the agent its folders. If the image holds the workspace, its owner goes into `settings`."""
    workdir = settings["workdir"]
    if workdir in settings["places"] or not os.path.isdir(workdir):
        os.makedirs(workdir, exist_ok=True)
        os.chown(workdir, settings["uid"], settings["gid"])
        os.chmod(workdir, 0o755)
    elif settings["uid"]:
        info = os.stat(workdir)
        settings.update(uid=info.st_uid, gid=info.st_gid)  # Changing its owner would copy every file.
    settings["env"].setdefault("USER", "agent" if settings["uid"] else "root")
    if not os.path.lexists("/tmp"):
        os.mkdir("/tmp")
        os.chmod("/tmp", 0o1777)
    if settings["env"]["HOME"] in settings["places"]:
        os.chown(settings["env"]["HOME"], settings["uid"], settings["gid"])


def _find_bash(settings: Header) -> None:
    """Put the image's bash into `settings`. The one that the host offers is for images that have none."""
    bash = which(("bash",), settings["env"]["PATH"] + ":/bin:/usr/bin")
    if bash:
        settings["bash"] = [bash]
    elif not settings["bash"]:
        sys.exit("The image has no bash.")
