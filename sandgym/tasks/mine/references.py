"""The reference of a mined task: the commit's files, less those that its tests do not need."""

from collections.abc import Sequence
from typing import NamedTuple

from sandgym.grading.runners.results import Overlay, Run, file_of
from sandgym.records import Tree
from sandgym.tasks.mine.candidates import is_product_code
from sandgym.tasks.mine.dropping import DroppedError, Reason
from sandgym.tasks.mine.runs import Runs
from sandgym.tasks.trees import text_if_possible

_DOCUMENTS = (".md", ".rst", ".pyi")


class Reference(NamedTuple):
    """Some of a commit's files, and the run that has shown that the `required` tests pass with them."""

    files: Overlay
    required: set[str]
    run: Run


def least_reference(runs: Runs, source: Overlay, required: set[str], failing: set[str]) -> Reference:
    """The needed part of `source`, with all of which the `required` tests have passed once."""
    code = {path: file for path, file in source.items() if is_product_code(path)}
    with_data = {path: file for path, file in source.items() if not path.endswith(_DOCUMENTS)}
    needed_code = _without_needless(runs, code, required, sorted(set(map(file_of, failing))))
    tried: list[tuple[Overlay, Run]] = []
    # The first guess is nearly always right. Each later one has more files, and the last has all.
    for files in (needed_code, code, with_data, source):
        if not any(files == earlier for earlier, _ in tried):
            tried.append((files, runs.run(files, runs.graded)))
            if required <= tried[-1][1].having("passed"):
                break
    required = _without_flaky(required, tried[-1][1])
    if not failing <= required:
        raise DroppedError(Reason.FLAKY, f"{min(failing - required)} does not pass every time.")
    least, run = next(attempt for attempt in tried if required <= attempt[1].having("passed"))
    if least.keys() - code.keys():
        least = _without_needless(runs, least, required, runs.graded)
    return Reference(least, required, run)


def check_is_text(reference: Overlay, before: Tree) -> None:
    """The file tools can write only text, and cannot set a mode."""
    for path, file in reference.items():
        old = before.get(path)
        if file and (file.mode != (old.mode if old else "file") or file.mode == "symlink"):
            raise DroppedError(Reason.NOT_TEXT, f"It sets the mode of {path}.")
        if file and isinstance(text_if_possible(file.data), bytes):
            raise DroppedError(Reason.NOT_TEXT, f"{path} is not UTF-8.")


def _without_flaky(required: set[str], run: Run) -> set[str]:
    """If one case of a test comes and goes, the others may have passed by chance."""
    flaky = {name.partition("[")[0] for name in required if run.tests.get(name, "passed") != "passed"}
    return {name for name in required if name in run.tests and name.partition("[")[0] not in flaky}


def _without_needless(runs: Runs, files: Overlay, required: set[str], modules: Sequence[str]) -> Overlay:
    owed = {name for name in required if file_of(name) in modules}
    kept = dict(files)
    for path in sorted(files):
        rest = {other: file for other, file in kept.items() if other != path}
        if rest and owed <= _passing(runs, rest, modules):
            kept = rest
    return kept


def _passing(runs: Runs, files: Overlay, modules: Sequence[str]) -> set[str]:
    try:
        return runs.run(files, modules).having("passed")
    except DroppedError:
        return set()
