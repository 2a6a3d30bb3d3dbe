"""Evaluates the calls of strong mode and prints their values as plain data, one JSON line a test.

Nothing here is trusted: code that forges a line must still know the right values.
"""

import collections.abc
import json
import numbers
import os
import signal
import sys
from typing import Any


def encode(value: Any) -> Any:
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, numbers.Integral):
        return ["int", hex(int(value))]
    if isinstance(value, float):
        return ["float", value.hex()]
    if isinstance(value, complex):
        return ["complex", [encode(value.real), encode(value.imag)]]
    if isinstance(value, (bytes, bytearray)):
        return ["bytes", value.hex()]
    if isinstance(value, collections.abc.Mapping):
        return ["dict", [encode(pair) for pair in value.items()]]
    for name, kind in (("list", list), ("tuple", tuple), ("set", collections.abc.Set)):
        if isinstance(value, kind):
            return [name, [encode(item) for item in value]]
    if type(value).__module__ == "numpy" and value.shape == ():
        return encode(value.item())
    if isinstance(value, numbers.Rational):
        return ["fraction", [encode(value.numerator), encode(value.denominator)]]
    if type(value).__module__ == "decimal":
        return ["decimal", str(value)]
    return ["object", bool(value)]


def encode_if_possible(value: Any) -> Any:
    """An error in encoding is not the call's, and must not satisfy `pytest.raises`."""
    try:
        return encode(value)
    except BaseException:
        return ["unreadable"]


def play(steps: Any, names: Any) -> Any:
    """The value of each expression among `steps`, or `None` if a statement raised."""
    values = []
    for mode, code in steps:
        try:
            value = eval(code, names)
        except BaseException as error:
            if mode == "exec":
                return None
            values.append(["raised", [kind.__name__ for kind in type(error).__mro__]])
        else:
            if mode == "eval":
                values.append(encode_if_possible(value))
    return values


def compiled(steps: Any) -> Any:
    return [(mode, compile(source, "<test>", mode)) for mode, source in steps]


def main(request: Any) -> None:
    out = os.dup(1)
    quiet = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(quiet, stream)

    def emit(*event: Any) -> None:
        line = memoryview((json.dumps(event) + "\n").encode())
        while line:
            line = line[os.write(out, line) :]

    def timed(steps: Any, names: Any) -> Any:
        # SIGPROF ends the process by default, even inside a loop written in C.
        signal.setitimer(signal.ITIMER_PROF, request["case_timeout"])
        values = play(steps, names)
        signal.setitimer(signal.ITIMER_PROF, 0)
        return values

    sys.path.insert(0, os.getcwd())
    tests = []
    for module in request["modules"]:
        sys.path.insert(0, os.path.abspath(module["folder"]))
        names = {"__name__": "tests"}
        imported = timed(compiled(module["steps"]), names) is not None
        tests += [(compiled(steps), names if imported else None) for steps in module["tests"]]

    # Each test runs alone, which defeats answers given by count, and then all run in one process,
    # which shows state that leaks from call to call.
    for index, (steps, scope) in enumerate(tests if len(tests) > 1 else []):
        if scope is not None:
            child = os.fork()
            if child == 0:
                emit(index, timed(steps, dict(scope)))
                os._exit(0)
            status = os.waitpid(child, 0)[1]
            if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGPROF:
                emit(index, "timeout")
                os._exit(0)
    for index, (steps, scope) in enumerate(tests):
        emit(index, "error" if scope is None else timed(steps, dict(scope)))
    os._exit(0)
