"""`sandgym doctor`: what works on this machine, and the command that fixes what does not."""

import importlib.util

import typer

from sandgym import __version__
from sandgym.cli.output import AsJson, console, new_app, print_json, printable
from sandgym.sandboxes import Check, diagnose
from sandgym.sandboxes.config import BACKENDS

app = new_app()

_EXTRAS = {
    "live": ("wikipediaapi", "live Wikipedia"),
    "math": ("math_verify", "math answers"),
    "parquet": ("pyarrow", "Parquet files"),
    "ray": ("ray", "runs on a Ray cluster"),
}


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check whether this machine can start sandboxes, and which optional packages it has.

    It tries Docker, Podman, Apptainer and bubblewrap. The exit status is 1 if none of them works.
    """
    backends = diagnose()
    usable = any(check.ok for check in backends if check.name in BACKENDS)
    checks = [*backends, *map(_check_extra, _EXTRAS)]
    if as_json:
        print_json({"version": __version__, "ok": usable, "checks": [check._asdict() for check in checks]})
    else:
        for check in checks:
            _print_check(check)
        _print("Sandboxes work." if usable else "No sandbox works: only search under actions='mcp' can run.")
    if not usable:
        raise typer.Exit(1)


def _check_extra(extra: str) -> Check:
    module, purpose = _EXTRAS[extra]
    name, detail = f"extra {extra}", f"optional, for {purpose}"
    if importlib.util.find_spec(module):
        return Check(name, True, detail)
    return Check(name, False, detail, f"pip install 'sandgym[{extra}]'")


def _print_check(check: Check) -> None:
    status = "ok" if check.ok else "no"
    _print(f"{status:<4}{check.name}: {check.detail}")
    if check.remedy:
        _print(f"    mend it with: {check.remedy}")


def _print(line: str) -> None:
    console().print(printable(line), soft_wrap=True)
