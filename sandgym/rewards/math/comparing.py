"""Math answers, compared by math-verify in worker processes.

Its own timeout needs the main thread, and without one an answer such as 9^{9^{9}} never returns.
"""

import contextlib
import functools
import importlib.util
import json
import math
import os
import select
import signal
import subprocess
import sys
import threading

from sandgym.records import Episode, HarnessError, SetupError
from sandgym.rewards.answers import reference_answers
from sandgym.rewards.math.latex import escapes_its_box, final_answer, tidy, without_units

MAX_ANSWER = 4_000
MAX_WORKERS = 8
#: Seconds on the clock, beyond the processor time, after which a silent worker counts as broken.
STALL_SECONDS = 120.0


def math_equal(answer: str, reference: str, *, timeout: float = 5.0) -> bool:
    """Whether an answer has the value of a reference. Safe from any thread.

    Args:
        answer: A bare answer, or text that ends in one, such as a last `\\boxed{}`.
        reference: The right answer, in the same forms.
        timeout: Seconds of processor time, so that load changes no verdict. A slower answer is wrong.

    Raises:
        SetupError: If math-verify is not installed.
        HarnessError: If a worker process breaks for a reason other than the answer.
    """
    if importlib.util.find_spec("math_verify") is None:
        raise SetupError("Math answers need math-verify: pip install 'sandgym[math]'.")
    if not 0 < timeout < math.inf:
        raise SetupError(f"The math timeout must be a positive number of seconds, not {timeout}.")
    answer = final_answer(answer)
    if len(answer) > MAX_ANSWER:
        return False
    answer, reference = tidy(answer), tidy(final_answer(reference))
    if not answer:
        return False
    if answer == reference:
        return True
    if escapes_its_box(answer):
        return False
    values = without_units(answer, reference)
    if values is None:
        return False
    return _pool(os.getpid()).compare(*values, timeout)


def math_correct(episode: Episode) -> bool:
    """A grader: whether the submitted answer has the value of a right one.

    Args:
        episode: A finished episode, whose task has a list of `answers`.
    """
    return any(math_equal(episode.answer or "", reference) for reference in reference_answers(episode))


class _Worker:
    """One process. It exits when its input closes, so it goes when its owner does."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sandgym.rewards.math.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "0"},
            start_new_session=True,  # Ctrl-C is for the owner.
        )

    def compare(self, answer: str, reference: str, timeout: float) -> bool:
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps([answer, reference, timeout]).encode() + b"\n")
            self.process.stdin.flush()
        waiting = select.poll()
        waiting.register(self.process.stdout, select.POLLIN)
        if not waiting.poll(1000 * (timeout + STALL_SECONDS)):
            raise HarnessError("The math worker stopped answering.")
        reply = self.process.stdout.readline()
        if reply:
            return reply == b"1\n"
        if self.process.wait() == -signal.SIGPROF:
            return False
        raise HarnessError(f"The math worker died with status {self.process.returncode}.")

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self.process:
            self.process.kill()


class _Pool:
    def __init__(self) -> None:
        self.idle: list[_Worker] = []
        self.slots = threading.Semaphore(min(os.cpu_count() or 1, MAX_WORKERS))

    def compare(self, answer: str, reference: str, timeout: float) -> bool:
        with self.slots:
            worker = self._take()
            try:
                verdict = worker.compare(answer, reference, timeout)
            except BaseException:
                worker.close()  # Its late reply would be read as the next comparison's.
                raise
            self.idle.append(worker)
            return verdict

    def _take(self) -> _Worker:
        while True:
            try:
                worker = self.idle.pop()  # Looking first would race with other threads.
            except IndexError:
                return _Worker()
            if worker.process.poll() is None:
                return worker
            worker.close()


@functools.cache
def _pool(pid: int) -> _Pool:
    """A pool for each process: a forked child must not talk to its parent's workers."""
    return _Pool()
