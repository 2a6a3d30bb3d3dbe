import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgym.records import HarnessError, SetupError
from sandgym.rewards.math import comparing as math
from sandgym.rewards.math.comparing import math_correct, math_equal
from tests.rewards.played import TASK, answered

RIGHT = [
    ("0.5", r"\frac{1}{2}"),
    (r"So it is $\boxed{\dfrac{2}{4}}$.", "1/2"),
    (r"\sqrt{12}", r"2\sqrt{3}"),
    ("2*sqrt(3)", r"$2\sqrt3$"),
    ("2√3", r"The work gives \boxed{2\sqrt{3}}."),
    (r"\boxed{3} was a slip. It is \boxed{4}", "4"),
    (r"\boxed{1} and \boxed{2}", "2, 1"),
    (r"<think>\boxed{3}</think>The answer is 4. I hope it is right.", "4"),
    (r"We find that $x \geq 5$.", r"x \ge 5"),
    ("18", "She sells 9 eggs at 2 dollars.\n#### 18"),
    ("1<x<2", "(1,2)"),
    (r"(-\infty, -3) \cup (3, \infty)", "(-∞, -3) ∪ (3, +∞)"),
    ("\x0crac{1}{2}", "0.5"),
    ("2½", "2.5"),
    ("2**10", "1024"),
    ("1 000", "1,000"),
    ("10,455", "10455"),
    ("1e3", "1000"),
    ("5 m", "5"),
    ("42 apples", "42"),
    ("5 centimeters", r"5\text{ cm}"),
    ("2g + 3h", "3h + 2g"),
    ("0.0000001", "10^{-7}"),
]
WRONG = [
    ("", "0"),
    (r"\boxed{}", ""),
    ("2", r"2\sqrt{3}"),
    ("It is not 3", "3"),
    ("It is not $3$.", "3"),
    ("3 or 4", "4"),
    (r"3 \text{ or 4}", "3"),
    (r"\boxed{3} or \boxed{4}", "4"),
    ("3}{4", "3"),
    ("3 4", "7"),
    ("5 km", "5 cm"),
    ("2", "2t"),
    ("x + 2", "x + 2h"),
    ("3", "3ab"),
    (r"3 \text{ million}", "3"),
    ("0.0000004", "0.0000001"),
    ("0.333", "1/3"),
    (r"<think>\boxed{3}", "3"),
    ("0+" * math.MAX_ANSWER + "3", "3"),
    ("\\boxed{" * 100_000, "3"),
    ("\ud800", "3"),
]


@pytest.mark.parametrize(("answer", "reference"), RIGHT)
def test_forms_of_one_value_are_equal(answer, reference):
    assert math_equal(answer, reference)


@pytest.mark.parametrize(("answer", "reference"), WRONG, ids=lambda text: ascii(text[:30]))
def test_other_values_and_hedges_are_wrong(answer, reference):
    assert not math_equal(answer, reference)


def test_an_endless_answer_is_wrong_and_costs_other_threads_nothing():
    answers = ["9^{9^{9^{9}}}"] + [f"{n}/{n} + 2" for n in range(1, 20)]
    with ThreadPoolExecutor(20) as pool:
        verdicts = list(pool.map(lambda answer: math_equal(answer, "3", timeout=2), answers))
    assert verdicts == [False] + [True] * 19


def test_an_answer_is_never_run_as_python(tmp_path):
    code = f"__import__('os').mkdir('{tmp_path / 'ran'}')"
    assert not any(
        math_equal(form, "3") for form in (code, rf"\text{{{code}}}", rf"\{{\text{{{code}}}, 1\}}")
    )
    assert not (tmp_path / "ran").exists()


def test_a_worker_that_died_while_idle_is_replaced():
    assert math_equal("1+1", "2")
    for worker in math._pool(os.getpid()).idle:
        worker.process.kill()
        worker.process.wait()
    assert math_equal("1+2", "3")


def test_a_stuck_worker_is_our_fault_and_not_a_wrong_answer(monkeypatch):
    assert math_equal("1+1", "2")
    stuck = math._pool(os.getpid()).idle[-1].process
    stuck.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(math, "STALL_SECONDS", 0)
    with pytest.raises(HarnessError, match="stopped answering"):
        math_equal("1+1", "2", timeout=0.1)
    assert stuck.returncode == -signal.SIGKILL


def test_a_forked_child_has_workers_of_its_own_and_all_end_with_their_owners():
    program = """
import os
from sandgym.rewards.math.comparing import math_equal, _pool
assert math_equal("1+1", "2")
parents = _pool(os.getpid()).idle[0].process.pid
if not os.fork():
    print(math_equal("1+2", "3"), _pool(os.getpid()).idle[0].process.pid != parents, flush=True)
    os._exit(0)
os.wait()
print(math_equal("1+3", "5"))
"""
    # Workers share the stderr pipe, so this returns only when they too have gone.
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("True True\nFalse\n", "")


def test_a_missing_extra_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "math_verify", None)
    with pytest.raises(SetupError, match=r"sandgym\[math\]"):
        math_equal("1", "1")


def test_the_grader_accepts_any_reference():
    task = TASK.model_copy(update={"answers": ["7", "1/2"]})
    assert [math_correct(answered(answer, task)) for answer in ("0.5", "2", None)] == [True, False, False]


@pytest.mark.slow
def test_the_checker_is_no_worse_than_math_verify_alone_on_the_hard_set(public_data):
    rows = json.loads(public_data("math/HardVerify-Math.json").read_text(encoding="utf-8"))
    right, wrong = (
        sum(math_equal(str(row[field]), str(row["ground_truth"])) for row in rows)
        for field in ("fn_output", "tn_output")
    )
    assert right >= 153
    assert wrong <= 3
