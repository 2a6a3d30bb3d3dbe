"""A Linux process that is made to look like macOS or Windows. No real one is run."""

import json
import os
import subprocess
import sys

import pytest

#: Python runs this at its start, so it also holds in the processes that sandgym starts.
LIKE_MACOS = """
import builtins, fcntl, io, mmap, multiprocessing, os, re, resource, select, signal, socket, sys, time
import ctypes, subprocess, sysconfig, types

sysconfig.get_config_vars()  # They are found by the platform's name.
LINUX_ONLY = {
    os: r"O_(NOATIME|PATH|TMPFILE|DIRECT|LARGEFILE|RSYNC)$|sched_[gs]et|(MFD|EFD|TFD|GRND|RWF|SPLICE|CLONE)_|"
    r"memfd_|eventfd|timerfd|pidfd_|P_PIDFD|.*xattr|XATTR_|pipe2|splice|copy_file_range|posix_fa|POSIX_FADV|"
    r"fdatasync|[gs]etres[ug]id|getrandom|unshare|setns|waitid",
    resource: r"prlimit|RUSAGE_THREAD|RLIMIT_(MSGQUEUE|NICE|RTPRIO|RTTIME|SIGPENDING)",
    select: r"epoll|EPOLL",
    fcntl: r"F_(.ETPIPE_SZ|OFD_|.*SEAL|.ETLEASE|NOTIFY|.ETSIG)|FICLONE|DN_",
    socket: r"SOCK_(CLOEXEC|NONBLOCK)|SO_(PEERCRED|PASSCRED|MARK)|AF_(NETLINK|PACKET|VSOCK|ALG)|MSG_MORE|"
    r"TCP_(KEEPIDLE|CORK|QUICKACK|USER_TIMEOUT)",
    signal: r"pidfd_|sigwaitinfo|sigtimedwait|SIG(RTMIN|RTMAX|PWR|POLL|CLD|STKFLT)",
    time: r"CLOCK_(BOOTTIME|TAI)|pthread_getcpuclockid",
    mmap: r"MAP_(POPULATE|STACK|DENYWRITE)|MADV_(HUGEPAGE|NOHUGEPAGE|DONTDUMP)",
}
for module, pattern in LINUX_ONLY.items():
    for name in [name for name in vars(module) if re.match(pattern, name)]:
        delattr(module, name)
        if name in getattr(module, "__all__", ()):
            module.__all__.remove(name)
for name in ("selectors", "subprocess", "shutil"):  # They have chosen their calls already.
    if name in sys.modules:
        __import__("importlib").reload(sys.modules[name])


def no_proc(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith(("/proc", "/sys/")):
        raise FileNotFoundError(2, "No such file or directory", arguments[0])


sys.addaudithook(no_proc)
no_proxy = {"exclude_simple": False, "exceptions": ()}
sys.modules["_scproxy"] = types.SimpleNamespace(_get_proxies=dict, _get_proxy_settings=lambda: no_proxy)
multiprocessing.set_start_method("spawn")
sys.platform = "darwin"
"""

LIKE_WINDOWS = """
import asyncio, multiprocessing.connection, subprocess, sys, sysconfig
import gymnasium, pydantic, sandgym, typer  # These know a real Windows by more than its name.
from sandgym.cli.main import main

sysconfig.get_config_vars()
sys.platform = "win32"
sys.modules["fcntl"] = sys.modules["resource"] = None
"""


@pytest.fixture
def macos(tmp_path):
    """The variables of a process that has none of Linux's own names, files or programs."""
    (tmp_path / "sitecustomize.py").write_text(LIKE_MACOS)
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    variables = os.environ | {"PYTHONPATH": path, "PATH": str(tmp_path)}
    check = "import os, sys; assert (sys.platform, hasattr(os, 'O_NOATIME')) == ('darwin', False)"
    subprocess.run([sys.executable, "-c", check], env=variables, check=True)
    return variables


@pytest.mark.sandbox
def test_all_three_environments_are_played_from_macos(command, macos):
    ran = command("demo", "--json", env=macos)
    assert ran.returncode == 0, ran.stderr
    printed = json.loads(ran.stdout)
    assert [row["reward"] for row in printed["conduct"]] == [1, -1.5, 0] * 2
    assert {row["env"] for row in printed["episodes"]} == {"coding", "search"}
    assert [row["success"] for row in printed["episodes"]] == [True, True, False] * 4


@pytest.mark.sandbox
def test_doctor_on_macos_finds_docker_or_says_how_to_start_it(command, macos, tmp_path):
    checks = json.loads(command("doctor", "--json", env=macos).stdout)["checks"]
    assert [check["ok"] for check in checks[:5]] == [True, True, False, False, False]
    stopped = macos | {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    assert "mend it with: open -a Docker" in command("doctor", env=stopped).stdout


@pytest.mark.slow
@pytest.mark.sandbox
def test_a_run_is_stored_and_reported_from_macos(command, macos, tmp_path):
    run = ["run", "coding", "--policy", "oracle", "--limit", 2, "--out", tmp_path / "run"]
    for arguments in (run, ["report", tmp_path / "run", "--out", tmp_path / "report.html"]):
        ran = command(*arguments, env=macos)
        assert ran.returncode == 0, ran.stderr
    lines = (tmp_path / "run/episodes.jsonl").read_text().splitlines()
    assert [json.loads(line)["success"] for line in lines] == [True, True]


@pytest.mark.parametrize(
    "code",
    [
        "main(['doctor'])",
        "gymnasium.make('sandgym/Coding-v0')",
        *(
            pytest.param(f"main([{name!r}])", marks=pytest.mark.slow)
            for name in ("demo", "run", "serve", "play")
        ),
    ],
)
def test_windows_is_told_to_use_wsl(code):
    ran = subprocess.run(
        [sys.executable, "-c", LIKE_WINDOWS + code], capture_output=True, text=True, check=False
    )
    assert "does not run on Windows itself. Use WSL" in ran.stderr.splitlines()[-1]
    assert ran.stderr.startswith("Error: " if code.startswith("main") else "Traceback")
