"""The tasks and commands that every harness is given."""

import statistics
import time
from collections.abc import Callable

import sandgym

_BUGGY = "def total(prices):\n    return sum(prices[1:])\n"
_TEST = "from shop.cart import total\n\n\ndef test_{name}():\n    assert total({prices}) == {expected}\n"

COMMANDS = [
    "ls",
    "ls -R shop tests",
    "grep -rn total .",
    "cat shop/cart.py",
    "sed -n 1,20p tests/test_cart.py",
    "sed -i 's/prices\\[1:\\]/prices/' shop/cart.py",
    "cat shop/cart.py",
    "wc -l shop/*.py",
]


def task(size: int = 20, name: str = "a") -> sandgym.CodingTask:
    """A one-line bug in a repository of `size` files. Tasks of different names share no filler."""
    files = {
        "shop/__init__.py": "",
        "shop/cart.py": _BUGGY,
        "tests/test_cart.py": _TEST.format(name="empty", prices=[], expected=0),
    }
    for number in range(size - len(files)):
        folder = "shop" if number < 17 else f"vendor/{name}{number // 100}"
        files[f"{folder}/part_{number}.py"] = "".join(f"{name}_{line} = {number}\n" for line in range(80))
    return sandgym.CodingTask(
        id=name,
        prompt="The cart's total leaves out its first item.",
        files=files,
        hidden_files={"tests/test_hidden.py": _TEST.format(name="two", prices=[1, 2], expected=3)},
        solution={"shop/cart.py": _BUGGY.replace("[1:]", "")},
        grading="pytest",  # Tests this plain would otherwise be graded without pytest, which the peers run.
    )


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def median_ms(action: Callable[[], object], times: int, warm_up: int = 2) -> float:
    return 1000 * statistics.median([seconds(action) for _ in range(warm_up + times)][warm_up:])


def expect(wanted: str, output: str) -> None:
    """A harness is timed only on work that it did right."""
    if wanted not in output:
        raise RuntimeError(f"Expected {wanted!r}, and got {output[-500:]!r}")
