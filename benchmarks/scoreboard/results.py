"""Keeps each outcome in a file as soon as it is known, so that a run can be resumed or made in pieces."""

import dataclasses
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import sandgym

from .cases import Case, Outcome
from .clones import MissingData

VERSION = 1
HALVES = {False: "in view", True: "held out"}

#: A case's `id`, `half`, `work` (its row), `label` and `kind`, with the fields of its outcome.
Entry = dict[str, Any]


class Results:
    """The entries of this run, and those that earlier runs left in the JSON lines at `path`."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._code = _digest_of_code()
        self._entries: dict[tuple[str, str, str], Entry] = {}
        if path and path.exists():
            self._read(path)

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    @property
    def from_other_code(self) -> int:
        """How many entries were measured with other source than today's."""
        return sum(entry["code"] != self._code for entry in self.entries)

    def has(self, case: Case) -> bool:
        """Whether the case has a score. One that got none is tried again."""
        entry = self._entries.get((HALVES[case.held_out], case.row, case.id))
        return entry is not None and entry["result"] != "unscored"

    def add(self, case: Case, outcome: Outcome) -> None:
        entry = {"version": VERSION, "code": self._code, "id": case.id, "half": HALVES[case.held_out]}
        entry |= {"work": case.row, "label": case.label, "kind": case.kind, **dataclasses.asdict(outcome)}
        self._keep(entry)
        if self._path:
            with self._path.open("ab", buffering=0) as file:
                # One write, so that runs can share the file. The line end comes first, after any cut line.
                file.write(f"\n{json.dumps(entry)}".encode())

    def _keep(self, entry: Entry) -> None:
        self._entries[entry["half"], entry["work"], entry["id"]] = entry

    def _read(self, path: Path) -> None:
        for line in filter(bytes.strip, path.read_bytes().splitlines()):
            if not line.startswith(b'{"version": %d,' % VERSION):
                raise MissingData(f"{path} is no file of results, in version {VERSION}.")
            try:
                self._keep(json.loads(line))
            except ValueError:
                print(f"A line of {path} was cut short. Its case counts as not scored.", file=sys.stderr)


def _digest_of_code() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(sandgym.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
