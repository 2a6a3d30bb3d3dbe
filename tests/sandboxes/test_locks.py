import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgym.sandboxes import locks

HOLDER = """
import contextlib, sys
from sandgym.sandboxes import locks
with contextlib.ExitStack() as held:
    for _ in range(locks._START_SLOTS):
        held.enter_context(locks.start_slot())
    print("holding", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SANDGYM_CACHE", str(tmp_path))


def test_only_so_many_threads_start_a_sandbox_at_once():
    inside, counts, full = set(), [], threading.Barrier(locks._START_SLOTS)

    def start(number):
        with locks.start_slot():
            inside.add(number)
            full.wait(60)
            counts.append(len(inside))
            full.wait(60)
            inside.remove(number)

    with ThreadPoolExecutor(4 * locks._START_SLOTS) as threads:
        list(threads.map(start, range(4 * locks._START_SLOTS)))
    assert set(counts) == {locks._START_SLOTS}


def test_a_start_waits_for_other_processes_and_not_for_dead_ones():
    started = threading.Event()

    def start():
        with locks.start_slot():
            started.set()

    with subprocess.Popen(
        [sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"holding\n"
        threading.Thread(target=start).start()
        assert not started.wait(0.3)
        holder.kill()
    assert started.wait(60)


def test_locks_lie_in_the_cache_that_the_user_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SANDGYM_CACHE", "mine")
    with locks.build_lock("thing"):
        assert (tmp_path / "mine/thing.lock").exists()
    assert locks.writable_cache().is_absolute()


def test_a_home_folder_that_cannot_be_written_is_no_obstacle(tmp_path, monkeypatch):
    monkeypatch.setenv("SANDGYM_CACHE", "/dev/null/cache")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert locks.writable_cache().parent == tmp_path
