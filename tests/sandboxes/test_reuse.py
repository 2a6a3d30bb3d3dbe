import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgym.records import CodingTask, File, HarnessError
from sandgym.sandboxes import SandboxConfig, Workspace, close_idle_sandboxes, open_sandbox
from sandgym.sandboxes.docker.engine import engine
from tests.sandboxes.outside import container_of, eventually

pytestmark = pytest.mark.sandbox

LOOK = """
for d in /workspace /tmp /var/tmp /dev/shm /dev/mqueue ~; do stat -c '%n %a %u %Y' $d; ls -A $d; done
python -c "import os; print([os.listxattr(d) for d in ('/workspace', '/tmp', os.environ['HOME'])])"
ls -A /run/sandgym; ps -eo comm=; tail -qn +2 /proc/sysvipc/*; cat /proc/net/unix | wc -l
env; ulimit -a | grep -v locks; nice; umask; declare -F; alias; pwd; jobs; echo $-
python -c "import socket; socket.socket().bind(('127.0.0.1', 8000))"
"""

WIPED = """
for d in /workspace /tmp /var/tmp /dev/shm /dev/mqueue ~ /run/sandgym; do
    touch $d/a $d/.b; mkdir -p $d/locked/in; chmod 0 $d/locked/in $d/locked; mkfifo $d/pipe
    ln -s /usr $d/link
    python -c "import os; os.setxattr('$d', 'user.note', b'x')"; touch $d
done 2>/dev/null
python -c "
import os
for _ in range(3000): os.mkdir('deep'); os.chdir('deep')"
setsid nohup sleep 400 &
(sleep 401 & kill -STOP $!)
python -c "
import os, socket
kept = [socket.create_server(('127.0.0.1', 8000)), socket.create_server('\\\\0name', family=socket.AF_UNIX)]
os.fork() or __import__('time').sleep(400)"
export A=1; f() { :; }; alias a=b; umask 077; ulimit -n 100; renice -n 7 $$
set -u; cd /tmp; chmod 0 /workspace ~
"""

CANNOT_BE_WIPED = {
    "shared-memory": "ipcmk -M 4096",
    "message-queue": "ipcmk -Q",
    "semaphore": "ipcmk -S 1",
    "closed-connection": """python -c "
import socket
server = socket.create_server(('127.0.0.1', 8000)); client = socket.create_connection(('127.0.0.1', 8000))
server.accept()[0].close(); client.close()" """,
    "the-guests-limits": "renice -n 9 -p 1; prlimit --pid 1 --fsize=100000000; true",
}


def after(backend, planted):
    """Whether the sandbox was reused, once the next episode has found it like a new one."""
    with open_sandbox(backend) as first:
        new = first.run(LOOK)
        first.offer(["search"])
        assert first.run(planted).exit_code == 0
    with open_sandbox(backend) as second:
        assert second.run(LOOK) == new
        return second.channel is first.channel


def test_the_next_episode_finds_nothing_in_a_reused_sandbox(backend):
    assert after(backend, WIPED)


@pytest.mark.parametrize("what", CANNOT_BE_WIPED)
def test_nor_does_it_find_what_a_wipe_cannot_remove(backend, what):
    after(backend, CANNOT_BE_WIPED[what])


def test_a_sandbox_that_graded_grades_again_and_never_plays(backend):
    with Workspace(CodingTask(id="t"), backend) as workspace:
        with workspace.clean_copy() as first:
            first.sandbox.write("hidden.py", "")
        with workspace.clean_copy() as second:
            assert second.sandbox.channel is first.sandbox.channel
            assert second.sandbox.execute("ls").output == ""
        with open_sandbox(backend) as agents:
            assert agents.channel is not first.sandbox.channel


def test_an_agent_cannot_plant_code_in_the_warm_python(backend):
    ask = "import sys; print(hasattr(sys, 'planted'))"
    plant = "d=$(python -m site --user-site); mkdir -p $d; echo 'import sys; sys.planted = 1' >$d/a.pth"
    with open_sandbox(backend) as box:
        box.execute(plant)
        warm, cold = box.run_python(ask, preload=["fractions"]), box.run_python(ask)
        assert warm == cold
    with open_sandbox(backend) as box:
        assert box.run_python(ask, preload=["fractions"]).output == "False\n"
        assert (
            box.run_python("import sys; print('fractions' in sys.modules)", preload=["json"]).output
            == "True\n"
        )
        box.run_python("import os; os.kill(os.getppid(), 9)", preload=["fractions"])
        assert box.run_python("print(1)", preload=["fractions"]).output == "1\n"
        assert "python" not in box.run("ps -eo comm=").output


@contextlib.contextmanager
def grading_copy(task, backend):
    with Workspace(task, backend) as played, played.clean_copy() as copy:
        yield copy


def test_a_large_grading_workspace_is_mended_for_the_next_task(backend):
    files = {f"p{n % 5}/f{n}.txt": f"{n:04}" for n in range(300)}
    look = "find . -printf '%p %m %T@ %n\\n' | sort; cat */* | md5sum"
    changed = CodingTask(id="b", files={**files, "p0/f0.txt": "diff", "new/a": ""})
    with Workspace(changed, SandboxConfig(backend, reuse=False)) as new:
        wanted = new.sandbox.run(look).output
    with grading_copy(CodingTask(id="a", files=files), backend) as earlier:
        earlier.sandbox.run("sleep 0.05")
        # Files as young as the stamps themselves are not kept, and a quick machine has only those.
        earlier._stamp(earlier.sandbox)
    with grading_copy(CodingTask(id="a", files={**files, "only/here": ""}), backend) as first:
        inode = first.sandbox.run("stat -c %i p4/f4.txt").output
        unseen = "import mmap, os; m = mmap.mmap(os.open('p0/f5.txt', 2 | os.O_NOATIME), 0); m[0]; m[0] = 65"
        assert first.sandbox.run_python(unseen).exit_code == 0
        first.sandbox.run(
            "touch -r p1/f1.txt /tmp/t; printf evil >p1/f1.txt; touch -r /tmp/t p1/f1.txt; rm p2/f2.txt; "
            "mkdir -p p3/__pycache__ empty; touch p3/__pycache__/a extra; ln p3/f3.txt /tmp/l; chmod 500 p0"
        )
    with grading_copy(changed, backend) as second:
        assert second.sandbox.run("stat -c %i p4/f4.txt").output == inode
        assert second.sandbox.run(look).output == wanted
        assert second.edits().listed == []
    with open_sandbox(backend) as box:
        assert box.run("ls -A").output == ""


def test_a_closed_sandbox_cannot_reach_the_next_episode(box, backend):
    box.close()
    with open_sandbox(backend) as second:
        for call in (lambda: box.run("touch a"), lambda: box.apply({"a": File(b"")})):
            with pytest.raises(HarnessError, match="closed"):
                call()
        box.close()
        assert second.run("ls").output == ""


@pytest.mark.slow
def test_many_threads_get_a_sandbox_each_and_leave_no_descriptor(backend):
    def episode(number):
        with open_sandbox(backend) as box:
            return box.run(f"touch {number}; sleep 0.1; ls").output

    def descriptors_after(episodes):
        with ThreadPoolExecutor(8) as threads:
            assert list(threads.map(episode, range(episodes))) == [f"{n}\n" for n in range(episodes)]
        close_idle_sandboxes()
        return len(os.listdir("/dev/fd"))

    # The Docker client keeps up to 25 connections.
    assert descriptors_after(8) + 25 * (backend == "docker") >= descriptors_after(60)


@pytest.mark.slow
def test_forty_containers_share_one_client_and_no_network_and_long_commands_hold_up_no_removal():
    with ThreadPoolExecutor(40) as threads, contextlib.ExitStack() as stack:
        config = SandboxConfig("docker", reuse=False)
        boxes = [stack.enter_context(box) for box in threads.map(open_sandbox, [config] * 40)]
        containers = [container_of(box) for box in boxes]
        details = list(threads.map(engine().api.inspect_container, containers))
        assert {found["HostConfig"]["NetworkMode"] for found in details} == {"none"}
        busy = threading.Barrier(40, timeout=300)
        for box in boxes[1:]:
            box.offer(["arrive"])
            threads.submit(box.run, "arrive; sleep 600", 600, on_command=lambda *_: (str(busy.wait()), 0))
        busy.wait()
        boxes[0].close()
        eventually(lambda: not engine().api.containers(all=True, filters={"id": containers[0]}))
    close_idle_sandboxes()


@pytest.mark.slow
def test_the_guest_does_not_grow_over_thousands_of_steps(box):
    def size():
        return int(box.run("grep RssAnon /proc/1/status").output.split()[1])

    sizes = []
    for _ in range(2):
        for number in range(1000):
            assert box.run(f"echo {number}").output == f"{number}\n"
        sizes.append(size())
    assert sizes[1] - sizes[0] < 300
