"""What a judge decided, and the cache that gives one question one verdict."""

import asyncio
import json
import os
import tempfile
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

import pydantic

from sandgym.atomic import replacing
from sandgym.background import await_thread
from sandgym.records import SetupError

VERSION = 1
MAX_IN_MEMORY = 20_000


class Judgement(pydantic.BaseModel):
    """A verdict and its grounds. `model` is `None` where a rule decided and no judge was asked."""

    model_config = pydantic.ConfigDict(frozen=True)

    verdict: Literal["yes", "no"]
    reason: str
    model: str | None = None
    calls: list[str] = []
    """The functions that the judge called."""
    unreadable: list[str] = []
    """Its earlier replies, which held no verdict."""


class JudgementCache:
    """Recent verdicts in memory and, given a folder, all of them on disk. Failures are never kept."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._folder = None if folder is None else Path(folder)
        self._recent: OrderedDict[str, asyncio.Task[Judgement]] = OrderedDict()

    @staticmethod
    def prepare(folder: str | os.PathLike[str] | None) -> None:
        """Make the folder now, so that a bad one is a set-up error and not a lost episode."""
        if folder is None:
            return
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise SetupError(f"The judge cannot write its cache in {folder}: {error.strerror}.") from error

    async def get(self, key: str, decide: Callable[[], Awaitable[Judgement]]) -> Judgement:
        """The verdict for `key`. Callers that ask at the same time share one request."""
        if key not in self._recent:
            self._recent[key] = asyncio.create_task(self._load_or_decide(key, decide))
            if len(self._recent) > MAX_IN_MEMORY:
                self._recent.popitem(last=False)
        self._recent.move_to_end(key)
        return await asyncio.shield(self._recent[key])

    async def _load_or_decide(self, key: str, decide: Callable[[], Awaitable[Judgement]]) -> Judgement:
        try:
            if self._folder is None:
                return await decide()
            path = self._folder / key[:2] / f"{key}.json"
            judgement = _load(path)
            if judgement is None:
                judgement = await decide()
                await await_thread(_save, path, judgement)  # It waits for the disk.
            return judgement
        except BaseException:
            self._recent.pop(key, None)
            raise


def _load(path: Path) -> Judgement | None:
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] <= VERSION:
            return Judgement.model_validate(stored)
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return None  # Absent or damaged: ask again.
    raise SetupError(f"{path} was written by a newer sandgym. Upgrade, or give the judge another cache.")


def _save(path: Path, judgement: Judgement) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps({"version": VERSION} | judgement.model_dump()))
