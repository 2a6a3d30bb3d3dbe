"""Plays the terminal cases with their own timeouts and time limits, which the tests relax.

Run it on a quiet machine: python benchmarks/terminal_cases.py [docker | podman | apptainer | bubblewrap]
"""

import sys

import sandgym
from sandgym.sandboxes import describe
from sandgym.sandboxes.contract import checks, terminal

config = sandgym.SandboxConfig(*sys.argv[1:2], memory_mb=512, pids=256)
enforced = checks(describe(config)["unenforced"].split(", "))
cases = [case for case in terminal.cases() if case["id"] in enforced]
failed = 0
for case in cases:
    with sandgym.open_sandbox(config) as box:
        try:
            terminal.play(case, box, timed=True)
        except AssertionError as error:
            failed += 1
            print(f"{case['id']}: {error}")
left_out = len(terminal.cases()) - len(cases)
print(f"{len(cases) - failed} of {len(cases)} pass; {left_out} need a limit that is lacking")
sys.exit(bool(failed))
