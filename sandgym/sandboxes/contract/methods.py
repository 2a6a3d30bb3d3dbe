"""What each method of `Sandbox` promises, beyond the terminal rules."""

from collections.abc import Callable

from sandgym.records import File
from sandgym.sandboxes.protocol import Sandbox


def _same(got: object, wanted: object) -> None:
    if got != wanted:  # Not `assert`, which `python -O` would drop.
        raise AssertionError(f"expected {wanted!r:.300}, got {got!r:.300}")


def _raises(kind: type[OSError], call: Callable[[], object]) -> None:
    try:
        call()
    except kind:
        return
    raise AssertionError(f"expected {kind.__name__}")


def files_keep_their_bytes(box: Sandbox) -> None:
    data = bytes(range(256)) * 12_000
    box.write("a/b/c.bin", data)
    _same(box.read(f"{box.workdir}/a/b/c.bin"), data)
    box.write("a/b/c.bin", "é")
    _same(box.run("cat a/b/c.bin; echo more >>a/b/c.bin; rm -r a").output, "é")


def file_errors_are_those_of_open(box: Sandbox) -> None:
    box.run("mkdir folder; mkfifo pipe; touch locked; chmod 0 locked")
    _raises(FileNotFoundError, lambda: box.read("missing"))
    _raises(IsADirectoryError, lambda: box.read("folder"))
    _raises(IsADirectoryError, lambda: box.write("folder", ""))
    _raises(PermissionError, lambda: box.read("locked"))
    _raises(PermissionError, lambda: box.write("locked", ""))
    for path in ("pipe", "/dev/zero", "a\0b", "/proc/1/mem", "/proc/1/fd/0"):
        _raises(OSError, lambda: box.read(path))  # noqa: B023
    _raises(OSError, lambda: box.write("/usr/new", ""))


def apply_replaces_what_is_in_the_way(box: Sandbox) -> None:
    box.run("mkdir -p was_folder/x /tmp/aside old/pkg; touch was_file old/pkg/a; ln -s /tmp/aside link")
    box.apply(
        {
            "was_folder": File(b"echo 1", "executable"),
            "was_file/a": File(b"2"),
            "link/a": File(b"3"),
            "to": File(b"link/a", "symlink"),
            "old/pkg/a": None,
            "never/there": None,
        }
    )
    result = box.run("./was_folder; cat was_file/a to; ls /tmp/aside; ls; echo 4 >was_file/b")
    _same((result.output, result.exit_code), ("1\n23link\nto\nwas_file\nwas_folder\n", 0))
    _same(
        box.run("stat -c %Y was_folder link/a | uniq | wc -l; find . -type f -mtime +30 | wc -l").output,
        "1\n3\n",
    )


def apply_leaves_no_stale_bytecode(box: Sandbox) -> None:
    box.apply({"m.py": File(b"x = 1")})
    _same(box.run("python3 -m compileall -q m.py").exit_code, 0)
    box.apply({"m.py": File(b"x = 2")})
    _same(box.run("python3 -c 'import m; print(m.x)'").output, "2\n")


def execute_stands_apart_from_the_terminal(box: Sandbox) -> None:
    box.run("cd /tmp; export A=1; sleep 330 &")
    result = box.execute(f"# {'x' * 200_000}\n(setsid sleep 331 &); echo $PWD$A >/dev/stderr; exit 3")
    _same((result.output, result.exit_code), (f"{box.workdir}\n", 3))
    _same(box.execute("sleep 332", 0.2).timed_out, True)
    _same(box.run("pgrep -c sleep; echo $A").output, "1\n1\n")


def scripts_run_alike_warm_and_cold(box: Sandbox) -> None:
    box.write("colorsys.py", "raise SystemExit('the workspace is on the path')")
    script = (
        "import atexit, colorsys, os, sys\n"
        "atexit.register(print, 'at exit')\n"
        "open('made', 'a').write('x')\n"
        "print(__name__, os.getcwd(), os.getuid() > 0, sys.stdin.read(), sys.argv, hash('a'))\n"
        "print(sorted(os.environ.items()), os.listdir('/proc/self/fd'), sys.path, sys.flags)\n"
        "sys.exit(4)"
    )
    results = [box.run_python(script, stdin=b"in", preload=names) for names in ([], ["decimal", "no_such"])]
    _same(results[1], results[0])
    _same(results[0].output.startswith(f"__main__ {box.workdir} True in "), True)
    _same((results[0].exit_code, box.read("made")), (4, b"xx"))
    _same(box.run_python("while True: pass", 0.3, preload=["decimal"]).timed_out, True)
    box.run_python("import decimal; decimal.planted = 1", preload=["decimal"])
    _same(box.run_python("import decimal; decimal.planted", preload=["decimal"]).exit_code, 1)


def host_commands_work_like_programs(box: Sandbox) -> None:
    calls = []

    def answer(name: str, arguments: list[str]) -> tuple[str, int]:
        calls.append((name, arguments))
        return ("no\n", 3) if arguments == ["fail"] else ("é\n" * 100_000, 0)

    box.offer(["ask"])
    command = (
        "ask 'a b' '' $'c\\nd' | head -1; ask fail 2>err; echo $?; cat err; seq 5 | xargs -P5 -n1 ask | wc -c"
    )
    _same(box.run(command, on_command=answer).output, "é\n3\nno\n1500000\n")
    _same((calls[0], len(calls)), (("ask", ["a b", "", "c\nd"]), 7))
    _same(box.run("while :; do ask fail; done", 0.5, on_command=answer).timed_out, True)


def the_defaults_are_locked_down(box: Sandbox) -> None:
    _same(box.run("id -u").output == "0\n", False)
    _same(box.run("tail -n +3 /proc/net/dev | cut -d: -f1 | grep -c -e eth -e en -e wl").output, "0\n")
    _same(
        box.run("grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status | cut -f2 | uniq").output, "0" * 16 + "\n"
    )
    _same(
        box.run("grep NoNewPrivs /proc/self/status; cat /proc/self/oom_score_adj").output,
        "NoNewPrivs:\t1\n1000\n",
    )
    _same(box.run("for d in / /etc /usr/bin /dev; do touch $d/new 2>/dev/null && echo $d; done").output, "")
    _same(
        box.run(
            "for f in environ mem maps fd/1; do (: </proc/1/$f) 2>/dev/null && head -c1 /proc/1/$f; done"
        ).output,
        "",
    )


def the_guest_and_the_hosts_keys_are_out_of_reach(box: Sandbox) -> None:
    keyctl = "ctypes.CDLL(None).syscall(250 if os.uname().machine == 'x86_64' else 219, 0, -4, 1)"
    _same(box.run(f'python3 -c "import ctypes, os; print({keyctl})"').output, "-1\n")
    for attempt in ("renice -n 19 -p 1", "prlimit --pid 1 --nofile=3", "taskset -p 1 1"):
        _same((attempt, box.run(attempt).exit_code), (attempt, 1))


def closing_twice_is_harmless(box: Sandbox) -> None:
    box.close()
    box.close()


CHECKS: dict[str, Callable[[Sandbox], None]] = {
    check.__name__.replace("_", "-"): check
    for check in (
        files_keep_their_bytes,
        file_errors_are_those_of_open,
        apply_replaces_what_is_in_the_way,
        apply_leaves_no_stale_bytecode,
        execute_stands_apart_from_the_terminal,
        scripts_run_alike_warm_and_cold,
        host_commands_work_like_programs,
        the_defaults_are_locked_down,
        the_guest_and_the_hosts_keys_are_out_of_reach,
        closing_twice_is_harmless,
    )
}
