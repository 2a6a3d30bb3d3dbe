"""However the trainer ends, nothing of ours is left, and nothing of anyone else's is touched."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sandgym.sandboxes import open_sandbox
from tests.sandboxes.outside import containers_of, eventually

pytestmark = pytest.mark.sandbox

TRAINER = """
import os, sys, threading, time
from sandgym.records import HarnessError
from sandgym.sandboxes import SandboxConfig, open_sandbox
from sandgym.sandboxes.docker.engine import engine
from sandgym.sandboxes.docker.image import default_tag

busy, paused, idle, wrapped = [open_sandbox(name) for name in ("docker", "docker", "docker", "bubblewrap")]
idle.close()
engine().api.pause(paused.channel._link._container)
engine().api.create_container(default_tag(), "true", labels=engine().labels())  # As if cut short in a start.
worker = os.fork()
if not worker:
    try:
        busy.run("true")
    except HarnessError:
        busy.close()
        os.setsid()
        time.sleep(300)
    os._exit(1)
assert busy.run("echo mine").output == "mine\\n"
for box in (busy, wrapped):
    threading.Thread(target=box.run, args=("sleep 300", 300), daemon=True).start()
threading.Thread(target=open_sandbox, args=(SandboxConfig("docker", pids=99),), daemon=True).start()
print(engine().owner, worker, wrapped.channel._link._process.pid, engine()._reaper.pid, flush=True)
sys.stdin.read()
"""


def running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGINT, None], ids=["kill -9", "Ctrl-C", "exit"])
def test_nothing_outlives_the_trainer(end):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        open_sandbox("docker") as anothers,
        subprocess.Popen([sys.executable, "-c", TRAINER], start_new_session=True, **pipes) as trainer,
    ):
        owner, worker, *helpers = trainer.stdout.readline().split()
        try:
            assert len(containers_of(owner)) >= 4
            os.killpg(trainer.pid, end) if end else trainer.stdin.close()
            trainer.wait()
            eventually(lambda: not containers_of(owner) and not any(map(running, helpers)))
            assert running(worker)
            assert anothers.run("echo untouched").output == "untouched\n"
        finally:
            os.kill(int(worker), signal.SIGKILL)
