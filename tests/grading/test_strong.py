import json

import pytest

from sandgym.grading.runners.scripts.run_cases import play
from sandgym.grading.runners.strong.running import _holds
from sandgym.grading.runners.strong.suites import make_suite
from sandgym.records import CodingTask

HEAD = "import math, pytest\nfrom calc import f, Point\n"


def suite_of(body, head=HEAD, **fields):
    tests = f"{head}def test_it():\n    {body}\n"
    defaults = {"files": {"calc.py": ""}, "hidden_files": {"test_it.py": tests}, "solution": {"calc.py": "x"}}
    return make_suite(CodingTask(id="t", **defaults | fields))


VALUES = [
    *("None", "True", "0", "3", "3.0", "3.00001", "10**30", "float('nan')", "1j", "'3'", "''", "b'3'"),
    *("[1, 2]", "(1, 2)", "[2, 1]", "{1, 2}", "{1: (2,)}", "{1: 0, 2: 0}.keys()", "iter([1, 2])", "object()"),
    *("1 / 0", "int('x')", "Fraction(3)", "Decimal(3)", "numpy.int64(3)", "Counter({1: (2,)})"),
    "namedtuple('P', 'x y')(1, 2)",
]
IMPORTS = (
    "import math, numpy, pytest; from collections import *; from decimal import *; from fractions import *"
)


@pytest.mark.parametrize(
    "body",
    [
        "assert f() == 3",
        "assert 2 * 5**30 * 2**29 == f()",
        "assert f() != 3",
        "assert f()",
        "assert not f()",
        "assert f() is None",
        "assert f() is True",
        "assert f() == (1, 2)",
        "assert f() == {1: (2,)}",
        "assert f() == set((2, 1))",
        "assert sorted(f()) == [1, 2]",
        "assert f() in ('3', b'3', 1j)",
        "assert abs(f() - 6 / 2) < 1e-3",
        "assert math.isclose(f(), 3, rel_tol=0.001)",
        "assert f() is None or f()[0] == 1",
        "x = f(); assert len(x) == 2 and x[-1] == 2",
        "with pytest.raises(ArithmeticError): f()",
    ],
)
def test_the_host_decides_an_assertion_as_python_does(body):
    suite = suite_of(body)
    steps = [(mode, compile(source, "", mode)) for mode, source in suite.modules[0]["tests"][0]]
    for value in VALUES:
        names = {}
        exec(f"{IMPORTS}\ndef f(): return {value}", names)
        try:
            exec(body, dict(names))
            expected = True
        except (Exception, pytest.fail.Exception):
            expected = False
        reply = json.loads(json.dumps(play(steps, names)))
        assert _holds(suite.checks["test_it.py::test_it"], reply) is expected, value


def test_no_expected_value_is_in_what_the_sandbox_gets():
    sent = json.dumps(suite_of("assert abs(f(11) - 777) < 1 and f(22) == ['secret'], 'hint'").modules)
    assert "f(11)" in sent
    assert not any(word in sent for word in ("777", "secret", "hint"))


@pytest.mark.parametrize(
    "body",
    [
        "expected = 3; assert f() == expected",
        "assert f() == Point(1, 2)",
        "assert f() is f()",
        "assert f().startswith('answer')",
        "assert isinstance(f(), int)",
        "assert f() == pytest.approx(3)",
        "assert f() == open('x').read()",
        "assert f() == ().__class__",
        "assert f(__file__)",
        "for x in (1, 2): assert f(x)",
    ],
)
def test_a_test_that_would_send_its_answer_in_or_run_code_on_the_host_stays_with_pytest(body):
    assert suite_of(body) is None


@pytest.mark.parametrize(
    "fields",
    [
        {"files": {"calc.py": "", "conftest.py": "import x"}},
        {"files": {"calc.py": "", "pytest.ini": "[pytest]\naddopts = --doctest-modules"}},
        {"files": {"calc.py": "", "test_more.py": "class TestMore:\n    def test_x(self): assert 0"}},
        {"test_command": "pytest -k it"},
        {"setup": "make"},
        {"solution": {}},
    ],
)
def test_a_task_with_more_to_it_than_the_host_can_see_stays_with_pytest(fields):
    assert suite_of("assert f()") is not None
    assert suite_of("assert f()", **fields) is None


@pytest.mark.parametrize(
    "body", ["assert f() == 9**9**9", "assert f() == [0] * 10**12", "assert round(f(), -10**9)"]
)
def test_the_host_refuses_arithmetic_without_bound(body):
    assert not _holds(suite_of(body).checks["test_it.py::test_it"], [["int", "0x1"]])


@pytest.mark.parametrize(
    "reply",
    [None, 3, [], [3], [["int"]], [["set", [["list", []]]]], [["dict", ["x"]]], [["int", "f" * 10**6]]],
)
def test_a_malformed_reply_fails_the_test(reply):
    assert not _holds(suite_of("assert f() != 0").checks["test_it.py::test_it"], reply)
