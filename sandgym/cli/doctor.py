"""`sandgym doctor`: what works on this machine, and the command that mends what does not."""

import importlib.util
from typing import Any

import typer

from sandgym import __version__
from sandgym.cli.output import AsJson, console, new_app, print_json, printable
from sandgym.sandboxes import diagnose

app = new_app()

_EXTRAS = {
    "live": ("wikipediaapi", "live Wikipedia"),
    "math": ("math_verify", "math answers"),
    "parquet": ("pyarrow", "Parquet files"),
    "ray": ("ray", "runs on a Ray cluster"),
}


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the sandbox back ends and the optional extras. Exits with 1 if no back end works."""
    checks: list[dict[str, Any]] = [
        {"name": check.name, "ok": check.ok, "detail": check.detail, "remedy": check.remedy}
        for check in diagnose()
    ]
    usable = any(check["ok"] for check in checks if check["name"] in ("docker", "bubblewrap"))
    for extra, (module, purpose) in _EXTRAS.items():
        found = importlib.util.find_spec(module) is not None
        remedy = "" if found else f"pip install 'sandgym[{extra}]'"
        checks.append(
            {"name": f"extra {extra}", "ok": found, "detail": f"optional, for {purpose}", "remedy": remedy}
        )
    if as_json:
        print_json({"version": __version__, "ok": usable, "checks": checks})
    else:
        for check in checks:
            _print(f"{'ok' if check['ok'] else 'no':<4}{check['name']}: {check['detail']}")
            if check["remedy"]:
                _print(f"    mend it with: {check['remedy']}")
        _print("Sandboxes work." if usable else "No sandbox works: only search under actions='mcp' can run.")
    if not usable:
        raise typer.Exit(1)


def _print(line: str) -> None:
    console().print(printable(line), soft_wrap=True)
