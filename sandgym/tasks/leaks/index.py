"""The marks of all the code in a sandbox, and the places where each stands."""

import json
import secrets
import threading
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Literal, NamedTuple

import cachetools
import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt, TypeAdapter

from sandgym.records import HarnessError
from sandgym.records.text import well_formed
from sandgym.sandboxes import Workspace, describe, open_sandbox
from sandgym.sandboxes.layout import Layout
from sandgym.sandboxes.protocol import Sandbox

Kind = Literal["text", "patch", "functions", "names"]
Marks = NDArray[np.uint64]

_SECONDS = 900.0
_NOT_FILES = ("/proc", "/sys", "/dev", "/.sandgym")
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_PLACES = TypeAdapter(list[tuple[str, Kind, NonNegativeInt]])


class Place(NamedTuple):
    """A file, or after a `!`, a member of an archive or an object of a repository."""

    name: str
    kind: Kind
    marks: Marks


class Source(NamedTuple):
    """A file to look for. Its places bear the `label`."""

    label: str
    path: str
    data: bytes


class Index:
    """Finds the places that hold any of some marks."""

    def __init__(self, places: list[Place]) -> None:
        self._places = places
        marks = joined(place.marks for place in places)
        order = np.argsort(marks)
        sizes = np.array([len(place.marks) for place in places], np.int64)
        self._marks = marks[order]
        self._owners = np.repeat(np.arange(len(places), dtype=np.int32), sizes)[order]

    def holding(self, marks: Marks) -> list[Place]:
        """The places with at least one of `marks`, in the order in which they were read."""
        owners: set[int] = set()
        for start, end in zip(
            self._marks.searchsorted(marks), self._marks.searchsorted(marks, "right"), strict=True
        ):
            owners.update(self._owners[start:end].tolist())
        return [self._places[owner] for owner in sorted(owners)]


def joined(marks: Iterable[Marks]) -> Marks:
    """All of `marks` in one array."""
    return np.concatenate([np.empty(0, np.uint64), *marks])


def scan_episode(workspace: Workspace, sources: Sequence[Source], endings: tuple[str, ...]) -> list[Place]:
    """The places of `sources`, and those of the folders that can differ from task to task."""
    layout = Layout(workspace.config)
    roots = _changing_folders(layout)
    if layout.writable_image and getattr(workspace.task, "setup", None):
        roots.append("/")  # The set-up may have written anywhere.
    return _scan(workspace.sandbox, roots, [*roots, *_NOT_FILES], endings, sources)


def image_index(workspace: Workspace, endings: tuple[str, ...]) -> Index:
    """The index of all the other folders. It is made once for an image, in a sandbox with no task in it."""
    config, layout = workspace.config, Layout(workspace.config)
    if layout.writable_image and getattr(workspace.task, "setup", None):
        return Index([])
    found = describe(config)
    key = repr((found["backend"], found.get("image_id"), config.mounts, config.root, config.workdir, endings))
    with _indexing:
        if key not in _indexes:
            skipped = [*_changing_folders(layout), *_NOT_FILES]
            with open_sandbox(config) as box:
                _indexes[key] = Index(_scan(box, ["/"], skipped, endings, trusts_times=True))
        return _indexes[key]


_indexes: cachetools.LRUCache[str, Index] = cachetools.LRUCache(8)
_indexing = threading.Lock()


def _changing_folders(layout: Layout) -> list[str]:
    return sorted({layout.workdir, *(place.path for place in layout.places())})


def _scan(
    box: Sandbox,
    roots: list[str],
    skipped: list[str],
    endings: tuple[str, ...],
    sources: Sequence[Source] = (),
    trusts_times: bool = False,
) -> list[Place]:
    report = f"/tmp/{secrets.token_hex(8)}"
    settings = {
        "report": report,
        "roots": roots,
        "skipped": skipped,
        "endings": endings,
        "trusts_times": trusts_times,
        "sources": [(label, path, data.decode("latin-1")) for label, path, data in sources],
    }
    script = files(__package__).joinpath("scan.py").read_text(encoding="utf-8")
    result = box.run_python(script, _SECONDS, stdin=json.dumps(settings).encode(), max_output=500)
    if result.exit_code:
        reason = "it took too long" if result.timed_out else result.output.strip().rpartition("\n")[2]
        raise HarnessError(f"The sandbox could not be searched: {reason or result.exit_code}")
    try:
        return _read_report(box.read(report))
    except (OSError, ValueError, TypeError) as error:
        raise HarnessError(f"The search of the sandbox could not be read: {error}") from error
    finally:
        box.apply({report: None})


def _read_report(report: bytes) -> list[Place]:
    """A line of JSON that lists the places, and then all their checksums."""
    header, _, body = report.partition(b"\n")
    sums = np.frombuffer(body, "<u4").astype(np.uint64)
    marks = (sums[:-2] * _MIXER + sums[1:-1]) * _MIXER + sums[2:]
    listed = [(well_formed(name), *rest) for name, *rest in json.loads(header)]
    places, start = [], 0
    for name, kind, count in _PLACES.validate_python(listed):
        step = 1 if kind in ("text", "patch") else 3  # Only the marks of lines overlap.
        places.append(Place(name, kind, np.unique(marks[start : start + max(count - 2, 0) : step])))
        start += count
    return places
