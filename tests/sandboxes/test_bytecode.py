"""Cached bytecode changes nothing but the time, and says nothing of the fix or of other episodes."""

import importlib.util
import re
from pathlib import Path

import pytest

import sandgym
from benchmarks.fast_path import (
    bytecode_of,
    forget_bytecode,
    runs_after_edits,
    transcript,
    with_bytecode,
    without_bytecode,
)
from sandgym import CodingTask, SandboxConfig, Workspace
from sandgym.records import HarnessError
from sandgym.sandboxes.bytecode import store
from sandgym.sandboxes.bytecode.supply import LEAST_SOURCE
from sandgym.sandboxes.layout import BYTECODE_LOADER, BYTECODE_LOADER_LINE, BYTECODE_PACK
from sandgym.tasks.leaks import find_leaks

pytestmark = pytest.mark.sandbox

TESTS = """
import sys
from shop.cart import total

def test_total():
    assert total([1, 2]) == 3

def test_imports():
    print(list(sys.modules), sys.path)
    raise SystemExit(3)
"""
#: Prints the name of each file of the workspace that is compiled.
SPY = """
import os, sys
out = os.dup(1)
def note(event, arguments):
    if event == "compile" and str(arguments[1]).startswith("/workspace/"):
        os.write(out, f"<{os.path.basename(arguments[1])}>".encode())
sys.addaudithook(note)
"""
FILES = {
    "src/shop/__init__.py": "",
    "src/shop/cart.py": '"""A cart."""\ndef total(prices):\n    assert prices\n    return sum(prices[1:])\n',
    "src/shop/long.py": "#" * LEAST_SOURCE,
    "src/shop/warns.py": "same = 1 is 1\npattern = '\\d'\n",
    "src/shop/broken.py": "def f(:\n",
    "src/shop/sets.py": "print({16, 8, 0}, {'mul', 'sub', 'add'}, [n for n in {9, 1, 17}])\n",
    "src/shop/latin.py": b"# coding: cp1250\nname = '\xe8'\n",
    "src/shop/greek.py": "λ = 1\n",
    "src/shop/named.py": "dash = '\\N{EM DASH}'\n",
    "src/spy.py": SPY,
    "tests/test_cart.py": TESTS,
    "tests/test_tuple.py": "def test_tuple():\n    assert (1, 'always true')\n",
}
FIX = {"src/shop/cart.py": FILES["src/shop/cart.py"].replace("prices[1:]", "prices + [0 * 424242.5]")}
TASK = CodingTask(
    id="cart",
    files=FILES,
    solution=FIX,
    hidden_files={
        "tests/test_hidden.py": "from shop.cart import total\ndef test_a(): assert total([5]) == 5"
    },
    env={"PYTHONPATH": "/workspace/src"},
    grade_command="python -m pytest tests/test_hidden.py",
    grading="pytest",
)

PYTEST = "python -m pytest -q -p no:cacheprovider"
TOTAL = "python -c 'from shop import cart; print(cart.__doc__, cart.total([1, 2])); cart.total([])'"
IMPORTS = "python -c 'import sys, shop.{}; print(list(sys.modules), sys.meta_path, sys.path_hooks)'"
QUIETLY = "cp -p {0} /tmp/was; sed '{1}' /tmp/was >{0}; touch -r /tmp/was {0}"
PLUGIN = """
from _pytest.assertion import rewrite
rewrite.AssertionRewriter.visit_Assert = lambda self, node: [node]
"""
HOOK = "def pytest_assertion_pass(orig): print('passed:', orig)"
#: Writes each entry of a pack as an ordinary `.pyc` file.
UNPACK = """
import importlib.util, marshal, sys
index = marshal.loads(sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(4), "big")))
entries = sys.stdin.buffer.read()
for start, size in index.values():
    with open(f"/tmp/{start}.pyc", "wb") as file:
        file.write(importlib.util.MAGIC_NUMBER + bytes(12) + entries[start : start + size])
"""
#: Each is played from the untouched workspace.
SCRIPTS = {
    "modules": [
        TOTAL,
        *(IMPORTS.format(name) for name in ("warns", "broken", "sets", "latin", "greek", "named")),
        "python -c 'import importlib; importlib.import_module(\"shop.broken\")'",
        "python -W error -c 'import shop.warns'; env | sort; type python pytest; ls -AR . ~ /tmp",
        "python -c 'import os, shop.cart; os.kill(os.getpid(), 15)'",
    ],
    "edits": [
        QUIETLY.format("src/shop/cart.py", "s/1:/0:/"),
        TOTAL,
        QUIETLY.format("src/shop/cart.py", "s/0:/1:/"),
        f"mkdir other; cp -rp src/shop other; PYTHONPATH=$PWD/other {TOTAL}",
        f"cp -rp src/shop .; {TOTAL}; rm -r shop src/shop/cart.py; {TOTAL}",
    ],
    "options": [
        *(TOTAL.replace("python", f"python {option}") for option in ("-OO", "-X no_debug_ranges", "-I")),
        f"PYTHONNODEBUGRANGES=1 {TOTAL}; PYTHONHASHSEED=7 {IMPORTS.format('sets')}",
        f"echo 'print(\"mine\")' >src/sitecustomize.py; {TOTAL}",
        "python -c 'import builtins as b; c = b.compile\n"
        "b.compile = lambda *a, **k: print(a[1]) or c(*a, **k); import shop.cart'",
        f"PYTHONDONTWRITEBYTECODE= {TOTAL}; find . -name '*.pyc' | sort",
    ],
    "pytest": [
        PYTEST,
        QUIETLY.format("tests/test_cart.py", "s/== 3/== 2/"),
        f"echo 'def test(:' >tests/test_new.py; {PYTEST} --continue-on-collection-errors --full-trace -k no",
        "rm tests/test_new.py; pytest -q -k total",
    ],
    "plugins": [
        f"cat >conftest.py <<'E'{PLUGIN}E\n{PYTEST} -k total",
        QUIETLY.format("src/shop/cart.py", "s/1:/0:/"),
        f'echo "{HOOK}" >conftest.py; {PYTEST} -s -k total -o enable_assertion_pass_hook=true',
        f"echo 'raise SystemExit(\"mine\")' >pluggy.py; {PYTEST}",
    ],
}


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def plain(task, config):
    return Workspace(task, without_bytecode(config))


def compiled_by(result):
    return set(re.findall(r"<(\w+)\.py>", result.output)) - {"spy"}


@pytest.mark.parametrize("backend", ["docker", slow("bubblewrap")])
@pytest.mark.parametrize("name", ["modules", "edits", "options", slow("pytest"), slow("plugins")])
def test_the_agent_sees_what_it_would_without_the_cache(name, backend):
    assert transcript(with_bytecode(TASK, backend), SCRIPTS[name]) == transcript(
        plain(TASK, backend), SCRIPTS[name]
    )


def test_a_real_suite_prints_the_same_after_each_edit():
    """mpmath comes with the `math` extra, and ships its tests."""
    package = Path(importlib.util.find_spec("mpmath").origin).parent
    source, test_file = "mpmath/libmp/libmpi.py", "mpmath/tests/test_interval.py"
    files = {str(path.relative_to(package.parent)): path.read_text() for path in package.rglob("*.py")}
    files = {path: text for path, text in files.items() if "/tests/" not in path or path == test_file}
    task = CodingTask(id="mpmath", files=files)
    commands = runs_after_edits(task, [test_file, source], f"{PYTEST} -rA {test_file}", 1)
    commands.append("python -c 'import mpmath, sys; print(list(sys.modules)); mpmath.iv.mpf([2, 1])'")
    workspace = with_bytecode(task, "docker")
    assert b"mpi_from_str" in workspace.sandbox.read(BYTECODE_PACK)
    fast = transcript(workspace, commands)
    assert fast == transcript(plain(task, "docker"), commands)
    assert "1 failed" in fast[0]


def test_only_what_was_edited_or_cannot_be_cached_is_compiled(backend):
    command = f"{PYTEST} -s -p spy"
    with with_bytecode(TASK, backend) as workspace:
        assert compiled_by(workspace.sandbox.run(command)) == {"test_tuple"}
        with workspace.clean_copy() as copy:
            warm = copy.sandbox.run_python("import spy, shop.cart, shop.sets", preload=["pytest"])
            assert compiled_by(warm) == {"sets"}
        workspace.sandbox.run("echo >>src/shop/cart.py")
        with workspace.fork() as fork:
            assert compiled_by(fork.sandbox.run("python -c 'import spy, shop.cart'")) == {"cart"}
    with plain(TASK, backend) as workspace:
        assert compiled_by(workspace.sandbox.run("python -c 'import spy, shop.cart'")) == {"__init__", "cart"}


def test_the_bytecode_is_the_same_whatever_was_played_before():
    """A task of the same repository has the fix among its files, and has had all the others compiled."""
    forget_bytecode()
    alone = bytecode_of(TASK, "docker")
    forget_bytecode()
    with with_bytecode(CodingTask(id="fixed", files=FILES | FIX, env=TASK.env), "docker") as sibling:
        sibling.sandbox.run("echo 'secret = 1' >>src/shop/__init__.py; python -c 'import shop'")
        assert sibling.sandbox.read(BYTECODE_PACK) not in alone
    assert bytecode_of(TASK, "docker") == alone
    assert b"test_cart" in alone
    assert b"test_hidden" not in alone


@pytest.mark.slow
def test_the_search_for_the_fix_finds_none_in_the_bytecode():
    """It does find it in the bytecode of the solved task."""
    functions = "".join(f"def f{n}(prices): return sum(prices) + {n}.5\n" for n in range(5))
    task = TASK.model_copy(update={"solution": {"src/shop/cart.py": functions}})
    solved = task.model_copy(update={"files": FILES | task.solution})
    for compiled, roles in ((task, []), (solved, ["fix"])):
        with Workspace(task, "docker") as workspace:
            workspace.sandbox.run_python(UNPACK, stdin=bytecode_of(compiled, "docker"))
            assert [leak.role for leak in find_leaks(workspace)] == roles


def test_files_are_compiled_again_if_the_compiling_sandbox_was_lost(monkeypatch):
    real = store.empty_sandbox

    def lost(*_):
        monkeypatch.setattr(store, "empty_sandbox", real)
        raise HarnessError("The sandbox has ended.")

    forget_bytecode()
    monkeypatch.setattr(store, "empty_sandbox", lost)
    assert b"test_cart" in bytecode_of(TASK, "docker")


def test_what_set_up_has_replaced_is_not_in_the_bytecode():
    files = FILES | {"src/shop/cart.py": "the_fix = 1\n"}
    task = CodingTask(id="planted", files=files, setup="sed -i s/the_fix/the_bug/ src/shop/cart.py")
    pack = bytecode_of(task, "docker")
    assert (b"the_bug" in pack, b"the_fix" in pack) == (True, False)


@pytest.mark.parametrize(
    ("changes", "config"),
    [
        ({"off_limits": ["src/shop/cart.py"]}, "docker"),
        ({"files": {"small.py": "x = 1"}}, "docker"),
        ({"env": {"PYTHONHOME": "/nowhere"}}, "docker"),
        ({}, SandboxConfig("bubblewrap", reuse=False)),
        ({}, SandboxConfig("docker", bytecode=False)),
    ],
    ids=["off limits", "small", "the compiler fails", "no reuse", "turned off"],
)
def test_some_tasks_get_no_bytecode(changes, config):
    with with_bytecode(TASK.model_copy(update=changes), config) as workspace:
        assert workspace.sandbox.run(f"ls {BYTECODE_PACK}*").exit_code == 2


def test_a_hook_reaches_neither_the_warm_python_nor_the_next_episode(backend):
    ask = "import _frozen_importlib_external as importer; print('compile' in vars(importer))"
    with with_bytecode(TASK, backend) as workspace:
        channel = workspace.sandbox.channel
        assert workspace.sandbox.run_python(ask, preload=["fractions"]).output == "True\n"
    with plain(TASK, backend) as workspace:
        assert workspace.sandbox.channel is channel
        assert workspace.sandbox.run_python(ask, preload=["fractions"]).output == "False\n"


def test_grading_runs_the_agents_edit_though_it_keeps_size_and_time():
    with_bytecode(TASK, "docker").close()
    with sandgym.Coding([TASK], actions="terminal", sandbox="docker", on_error="raise") as env:
        for edit, success in (("s/1:/0:/", True), ("s/1:/2:/", False)):
            env.reset()
            assert BYTECODE_PACK in env.step(f"python -V; ls {BYTECODE_PACK}")[0].split()
            env.step(QUIETLY.format("src/shop/cart.py", edit) + "; submit")
            assert env.unwrapped.episode.success == success


def test_the_default_image_has_the_loader():
    with sandgym.open_sandbox("docker") as box:
        assert box.read(f"/usr/lib/python3/dist-packages/{BYTECODE_LOADER}").decode() == BYTECODE_LOADER_LINE
