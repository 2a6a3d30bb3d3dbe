"""Sees how the tests of a generated task fail, under the agent's own test command."""

from collections.abc import Collection
from importlib.resources import files

from pydantic import BaseModel, ValidationError

from sandgym.grading.runners.results import events, file_of
from sandgym.records import CodingTask
from sandgym.records.files import as_bytes
from sandgym.sandboxes.protocol import Sandbox

_MAX_OUTPUT = 4_000_000
_QUIET_SUMMARY = 'export COLUMNS=2000 PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} --tb=no --color=no --maxfail=0 -rfE"'
_FOLDER = "/tmp/sandgym-witness"
_WITNESS = f"{_FOLDER}/sandgym_witness.py"
#: Added to a test file, since a test command may set `PYTHONPATH` and pytest's options as it likes.
_LOAD_WITNESS = f"""

__import__("sys").path.append("{_FOLDER}")
pytest_plugins = "sandgym_witness"
"""


class Sighting(BaseModel):
    """Where in its own function a test failed, and with which values. Each value is its `repr`."""

    path: str
    line: int
    error: str
    message: str
    is_check: bool
    """Whether the test itself raised the error, and not the code that it called."""
    compared: list[str]
    """The two sides of the comparison that failed, if one did."""
    parameters: dict[str, str]
    variables: dict[str, str]


class Failure(BaseModel):
    """A failed test. A doctest, or one that fails in a fixture, has only pytest's line about it."""

    summary: str
    sighting: Sighting | None = None


def watch_failures(sandbox: Sandbox, task: CodingTask, suspects: Collection[str]) -> dict[str, Failure]:
    """Those of `suspects` that fail. The workspace is of no more use afterwards."""
    _install_witness(sandbox, task, suspects)
    result = sandbox.execute(
        f"{_QUIET_SUMMARY}\n{task.test_command}", task.test_timeout, max_output=_MAX_OUTPUT
    )
    sightings = _read_sightings(sandbox)
    failures = {}
    for line in result.output.split("\n"):
        if not line.startswith(("FAILED ", "ERROR ")):
            continue
        # What follows is `id - message`, but a parametrised id may itself hold " - ".
        parts = line.partition(" ")[2].split(" - ")
        for length in range(1, len(parts) + 1):
            name = " - ".join(parts[:length])
            if name in suspects:
                failures[name] = Failure(summary=" - ".join(parts[length:]), sighting=sightings.get(name))
                break
    return failures


def _install_witness(sandbox: Sandbox, task: CodingTask, suspects: Collection[str]) -> None:
    for path in sorted(set(map(file_of, suspects)) & task.files.keys()):
        source = as_bytes(task.files[path])
        if path.endswith(".py") and b"pytest_plugins" not in source:
            sandbox.write(_WITNESS, files(__package__).joinpath("witness.py").read_bytes())
            sandbox.apply({path: task.file(path, source + _LOAD_WITNESS.encode())})
            return


def _read_sightings(sandbox: Sandbox) -> dict[str, Sighting]:
    try:
        text = sandbox.read(f"{_WITNESS}.jsonl").decode(errors="replace")
    except OSError:
        return {}
    sightings = {}
    for event in events(text):
        try:
            name, sighting = str(event[0]), Sighting.model_validate(event[1])
        except (IndexError, ValidationError):
            continue
        sighting.path = sighting.path.removeprefix(f"{sandbox.workdir}/")
        sightings[name] = sighting
    return sightings
