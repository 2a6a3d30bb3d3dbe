import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

import sandgym
from sandgym.records import SetupError
from sandgym.sandboxes import CommandResult, SandboxConfig, describe, open_sandbox
from sandgym.sandboxes.bubblewrap import launcher as bubblewrap
from sandgym.sandboxes.contract import check_sandbox, checks

pytestmark = pytest.mark.sandbox

AS_ORDINARY_USER = """
import os, pytest, sys
assert os.getuid()
from sandgym.sandboxes import SandboxConfig, describe, open_sandbox
from sandgym.sandboxes.contract import check_sandbox
config = SandboxConfig("auto", memory_mb=512, pids=64)
found = describe(config)
print(found, check_sandbox(lambda: open_sandbox(config), found["unenforced"].split(", ")))
tests = ["tests/sandboxes/test_reuse.py", "tests/sandboxes/test_workspace.py", "tests/sandboxes/test_fork.py"]
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-k", "bubblewrap", "--basetemp", sys.argv[1], *tests]))
"""


def test_the_contract_holds(backend):
    config = SandboxConfig(backend, memory_mb=512, pids=64)
    unenforced = describe(config)["unenforced"].split(", ")
    assert backend == "bubblewrap" or unenforced == [""]
    assert check_sandbox(lambda: open_sandbox(config), unenforced, at_once=10) > 85


def as_ordinary_user(home):
    """The start of a command line, which also lets that user reach this Python and this checkout."""
    if os.getuid():
        return []
    needed = sorted({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path.cwd(), home)})
    closed = {above for path in needed for above in path.parents if not above.stat().st_mode & 0o001}
    line = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL"]
    for folder in sorted(closed):
        line += ["--tmpfs", folder]
    for path in needed:
        line += ["--dir", path.parent, "--bind", path, path]
    os.chown(home, 65534, 65534)
    return [*line, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=-all"]


@pytest.mark.slow
def test_an_ordinary_user_with_no_engine_gets_bubblewrap_and_the_same_contract(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(sandgym.__file__).parents[1])
    env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/no-engine"}
    line = [*as_ordinary_user(tmp_path), sys.executable, "-B", "-c", AS_ORDINARY_USER, tmp_path / "temp"]
    done = subprocess.run(line, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "'backend': 'bubblewrap'" in done.stdout
    assert "sandboxes use bubblewrap.\nbubblewrap does not enforce: memory_mb" in done.stderr


def test_a_sandbox_that_does_nothing_fails_the_contract():
    class Idle:
        workdir = "/"

        def run(self, command, timeout=60, **options):
            return CommandResult("", 0)

        def close(self):
            pass

    with pytest.raises(AssertionError) as failure:
        check_sandbox(Idle)
    passed = [name for name in checks() if f"\n{name}: " not in str(failure.value)]
    assert passed == ["closing-twice-is-harmless"]


def test_checks_of_a_limit_that_is_not_enforced_are_left_out():
    assert set(checks()) - set(checks(["memory_mb"])) == {"limit-memory-child", "limit-memory-shell"}


def own_launcher(layout):
    launch = bubblewrap.launch(layout)
    return dataclasses.replace(launch, env={**launch.env, "MINE": "yes"}, unenforced=["cpus"])


def test_a_back_end_of_ones_own_is_named_by_its_dotted_path():
    name = "tests.sandboxes.test_contract:own_launcher"
    assert describe(name) == {"backend": name, "unenforced": "cpus"}
    with open_sandbox(name) as box:
        assert box.run("echo $MINE").output == "yes\n"
    with pytest.raises(SetupError, match="cannot be loaded"):
        open_sandbox("no_such_module:launch")


def launcher_with_an_init(layout):
    launch = bubblewrap.launch(layout)
    return dataclasses.replace(launch, command=[word for word in launch.command if word != "--as-pid-1"])


def test_a_guest_that_shares_its_process_namespace_refuses_to_start():
    with pytest.raises(SetupError, match="must be PID 1"):
        open_sandbox("tests.sandboxes.test_contract:launcher_with_an_init")


def launcher_like_conda(layout):
    launch = bubblewrap.launch(layout)
    start = "import os, sys; vars(os).pop('memfd_create', 0); exec(sys.argv[-1])"
    return dataclasses.replace(launch, command=[*launch.command, "-I", "-S", "-X", "utf8", "-c", start])


def test_the_guest_runs_on_a_python_built_against_an_old_c_library():
    with open_sandbox("tests.sandboxes.test_contract:launcher_like_conda") as box:
        assert (box.run("echo a").output, box.execute("echo b").output) == ("a\n", "b\n")
