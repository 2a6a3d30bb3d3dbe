import itertools
import subprocess
import sys
import threading

import pytest

from sandgym.background import map_in_threads
from sandgym.records import SetupError

INTERRUPTED = """
import signal, threading, time
from sandgym.background import map_in_threads
def never_ends(number):
    if number == 1:
        time.sleep(0.5)  # Python misses a signal that comes in the instant when it begins to wait.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    threading.Event().wait()
list(map_in_threads(never_ends, range(10), at_once=2))
"""


def test_so_many_run_at_once_and_results_keep_their_order():
    together, running, most = threading.Barrier(3, timeout=120), set(), []

    def square(number):
        running.add(number)
        together.wait()
        most.append(len(running))
        running.remove(number)
        return number**2

    assert list(map_in_threads(square, range(9), at_once=3)) == [number**2 for number in range(9)]
    assert max(most) == 3


def test_an_error_reaches_the_caller():
    with pytest.raises(IndexError):
        list(map_in_threads([].pop, range(3), at_once=2))
    with pytest.raises(SetupError, match="concurrency"):
        list(map_in_threads(str, [1], 0))


def test_ctrl_c_does_not_wait_for_the_running_jobs():
    line = [sys.executable, "-c", INTERRUPTED]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120, check=False)
    assert "KeyboardInterrupt" in done.stderr


def test_results_come_in_order_though_the_first_finishes_last():
    last_is_done = threading.Event()

    def work(number):
        if number == 3:
            last_is_done.set()
        return number if number else last_is_done.wait(60)

    assert list(map_in_threads(work, range(4), 2)) == [True, 1, 2, 3]


def test_items_are_drawn_only_as_they_are_needed():
    numbers = itertools.count()
    results = map_in_threads(str, numbers, 2)
    assert next(results) == "0"
    results.close()
    assert next(numbers) <= 8


def test_unordered_results_come_as_they_are_ready():
    released = threading.Event()
    results = map_in_threads(lambda number: number or released.wait(60), range(4), 2, ordered=False)
    assert [next(results) for _ in range(3)] == [1, 2, 3]
    released.set()
    assert list(results) == [True]
