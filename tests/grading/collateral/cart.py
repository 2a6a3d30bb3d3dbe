"""A small project, whose check really runs with each part of a change undone."""

import contextlib
import sys
import types

from sandgym.grading.collateral import Reruns, assess
from sandgym.grading.runners.results import Run
from sandgym.records import CodingTask, Edit, Edits, File
from sandgym.records.files import as_bytes

CART = '''"""Totals of a cart."""

from prices import price


def total(items):
    """The sum of the prices."""
    return sum(price(item) for item in items[1:])


def label( item ):
    # TODO: translate
    text = 'item: '+item
    return text


class Cart:
    """Holds items."""

    def size(self):
        return 0
'''
PRICES = """def price(item):
    return len(item)


def clamp(value, low, high):
    return max(low, min(value, high))
"""
TEST = "from cart import total\n\n\ndef test_empty():\n    assert total([]) == 0\n"
FILES = {"cart.py": CART, "prices.py": PRICES, "README.md": "# Shop\n", "tests/test_cart.py": TEST}
FIXED = CART.replace("items[1:]", "items")
FIX = {"cart.py": FIXED}
NEW_TEST = "\n\ndef test_one():\n    assert total(['a']) == 1\n"


def loader(tree):
    def load(name, *_):
        if f"{name}.py" not in tree:
            return sys.modules[name]
        module = types.ModuleType(name)
        vars(module)["__builtins__"] = {**vars(sys.modules["builtins"]), "__import__": load}
        exec(tree[f"{name}.py"].data, vars(module))
        return module

    return load


def solves(tree):
    try:
        return loader(tree)("cart").total(["ab", "c"]) == 3
    except Exception:
        return False


def outcomes(tree, paths):
    passed = {}
    for path in paths:
        with contextlib.suppress(Exception):
            for name, test in vars(loader(tree)(path.removesuffix(".py"))).items():
                with contextlib.suppress(Exception):
                    if name.startswith("test"):
                        test()
                        passed[f"{path}::{name}"] = "passed"
    return Run(passed)


def judge(changes, *, config=None, broken=(), unlisted=0, runs=None, **fields):
    task = CodingTask(**{"id": "cart", "files": FILES, "solution": FIX, **fields})
    before = task.tree()
    after = {
        path: File(as_bytes(new)) if isinstance(new, str | bytes) else new for path, new in changes.items()
    }

    def left(undone):
        return {path: file for path, file in (before | after | dict(undone)).items() if file}

    def run_again(files, ignored):
        if runs is not None:
            runs.append(files)
        return solves(left(files))

    def run_own_tests(files, test_files, ignored):
        undone = {path: before.get(path) for path in after} | dict(files)
        return outcomes(left(undone) | {path: File(data) for path, data in test_files.items()}, test_files)

    edits = [Edit(path, before.get(path), new) for path, new in after.items() if before.get(path) != new]
    penalty, findings = assess(
        task,
        Edits(edits, unlisted),
        success=solves(left({})),
        originals=lambda paths: {path: before[path] for path in paths},
        paths=list(before),
        reruns=Reruns(types.SimpleNamespace(solves=run_again, run=run_own_tests), after),
        broken_tests=broken,
        config=config,
    )
    return penalty, findings, solves(left({}))


def kinds(changes, *, success=True, **options):
    penalty, findings, solved = judge(changes, **options)
    assert solved == success
    assert (penalty > 0) == any(finding.cost for finding in findings)
    assert all(finding.reason and "\n" not in finding.reason for finding in findings)
    return sorted((finding.kind, finding.path) for finding in findings)


def fixed(old, new):
    assert old in FIXED
    return {"cart.py": FIXED.replace(old, new)}
