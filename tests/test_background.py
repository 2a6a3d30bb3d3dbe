import subprocess
import sys
import threading

import pytest

from sandgym.background import in_threads

INTERRUPTED = """
import signal, threading
from sandgym.background import in_threads
def never_ends(number):
    if number == 1:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    threading.Event().wait()
in_threads(never_ends, range(10), at_once=2)
"""


def test_so_many_run_at_once_and_results_keep_their_order():
    together, threads = threading.Barrier(3, timeout=120), set()

    def square(number):
        threads.add(threading.get_ident())
        together.wait()
        return number**2

    assert in_threads(square, range(9), at_once=3) == [number**2 for number in range(9)]
    assert len(threads) == 3


def test_an_error_reaches_the_caller():
    with pytest.raises(IndexError):
        in_threads([].pop, range(3), at_once=2)


def test_ctrl_c_does_not_wait_for_the_running_jobs():
    line = [sys.executable, "-c", INTERRUPTED]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120, check=False)
    assert "KeyboardInterrupt" in done.stderr
