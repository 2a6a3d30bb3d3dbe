"""A time limit counts the time that the sandbox really had."""

import contextlib
import os
import subprocess
import sys

import pytest

from sandgym.sandboxes import SandboxConfig, open_sandbox

pytestmark = pytest.mark.sandbox

CORE = max(os.sched_getaffinity(0))
BUSY = "while :; do :; done"
WORK = "import time\nwhile time.process_time() < 0.25: pass\n"
#: Each makes a session, as the guest does, since Linux may share a core out between sessions first.
RIVAL = f"import os; os.setsid(); os.sched_setaffinity(0, [{CORE}]); print(flush=True)\nwhile True: pass"


@contextlib.contextmanager
def rivals(count):
    """Processes outside the sandbox that compete for one core."""
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            rival = subprocess.Popen([sys.executable, "-S", "-c", RIVAL], stdout=subprocess.PIPE)
            stack.enter_context(rival)
            stack.callback(rival.kill)
            rival.stdout.readline()
        yield


def on_one_core(command):
    return f"taskset -cp {CORE} $$ >/dev/null; {command}"


def test_load_ends_no_work_that_would_have_fitted_and_saves_no_endless_loop():
    with open_sandbox(SandboxConfig("bubblewrap", reuse=False)) as box, rivals(7):
        box.write("work.py", WORK)
        assert box.run(on_one_core("python -S work.py"), 1).exit_code == 0
        assert box.execute(on_one_core("python -S work.py"), 1).exit_code == 0
        assert box.starved
        assert box.execute(on_one_core("for i in {1..100}; do /bin/true; done"), 0.6).exit_code == 0
        assert box.execute(on_one_core(BUSY), 0.1).timed_out


@pytest.mark.parametrize(
    "loop",
    [
        "sleep 1000",
        BUSY,
        f"for i in {{1..8}}; do ({BUSY}) & done; sleep 1000",
        on_one_core(f"for i in {{1..8}}; do ({BUSY}) & done; wait"),
        "while :; do /bin/true; done",
        f"nice -n 19 bash -c '{BUSY}'",
    ],
    ids=["sleeps", "busy", "busy children", "crowds one core", "short children", "nice"],
)
def test_an_endless_loop_uses_up_its_own_time(box, loop):
    # Only the limit on wall time, which is 50 times as long, would let the background job speak.
    result = box.execute(f"(sleep 12; echo too late) & {loop}", 0.3)
    assert (result.timed_out, result.output) == (True, "")


def test_a_paused_sandbox_runs_nothing_and_goes_on_afterwards(box):
    pid = box.run("sleep 1000 & echo $!").output.strip()
    becomes = f"until grep -q 'State:.%s' /proc/{pid}/status; do sleep 0.01; done"
    with box.paused():
        assert box.execute(becomes % "T", 10).exit_code == 0
    assert box.execute(becomes % "S", 10).exit_code == 0
