"""What mining has learnt of a repository, kept beside its tasks so that a run resumes where it stopped."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from sandgym.atomic import replacing
from sandgym.tasks.generate.baseline import short_digest
from sandgym.tasks.mine.chains import Drop
from sandgym.tasks.mine.project import Survey

T = TypeVar("T")

#: Raised when a change to mining would drop other commits. Older journals are then passed over.
FORMAT = 1
_SURVEY = TypeAdapter(Survey)
_DROPS = TypeAdapter(list[Drop])


class Journal:
    """A hidden folder of `out`. Other `settings` have another, since they may keep what these drop."""

    def __init__(self, out: Path, repository: str, settings: object) -> None:
        digest = short_digest(json.dumps([FORMAT, settings], sort_keys=True))
        self.folder = out / ".mining" / f"{repository}-{digest}"

    def survey(self, make: Callable[[], Survey]) -> Survey:
        """The first run's survey, so that all tasks are graded alike however busy the machine is later."""
        survey = self._read("survey", _SURVEY)
        if survey is None:
            survey = make()
            self._write("survey", _SURVEY.dump_json(survey, indent=2))
        return survey

    def drops(self, task_id: str) -> list[Drop] | None:
        """The commits that were dropped on the way to this task, or `None` if it has not been tried."""
        return self._read(task_id, _DROPS)

    def note(self, task_id: str, drops: list[Drop]) -> None:
        self._write(task_id, json.dumps([drop._asdict() for drop in drops], indent=2).encode())

    def _read(self, name: str, form: TypeAdapter[T]) -> T | None:
        try:
            return form.validate_json((self.folder / f"{name}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None  # It only saves time.

    def _write(self, name: str, data: bytes) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / f"{name}.json") as draft:
            draft.write_bytes(data)
