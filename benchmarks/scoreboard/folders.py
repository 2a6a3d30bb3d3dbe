"""Scores work with `sandgym diff`, which runs no test, and writes it out for a reader."""

import contextlib
import functools
import io
import json
import os
import subprocess
import tempfile
from pathlib import Path

from sandgym.cli.main import main as sandgym_command

from .cases import File, Outcome, Tree, Work, changed


def score_folders(work: Work) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        before, after, reference = write_folders(work, Path(folder))
        options = []
        if work.reference:
            options.append(f"--reference={reference}")
        if work.prompt and _takes_prompt():
            options.append(f"--prompt={work.prompt}")
        return _diff(before, after, *options)


@functools.cache
def _takes_prompt() -> bool:
    """The scoreboard also measures release 0.1.0, whose `sandgym diff` has no such option."""
    with contextlib.redirect_stdout(io.StringIO()) as usage, contextlib.suppress(SystemExit):
        sandgym_command(["diff", "--help"])
    return "--prompt" in usage.getvalue()


def score_patch(patch: str, reference: str | None) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        patch_file = Path(folder, "work.diff")
        patch_file.write_bytes(patch.encode())
        if reference is None:
            return _diff("--patch", patch_file)
        reference_file = Path(folder, "reference.diff")
        reference_file.write_bytes(reference.encode())
        return _diff("--patch", patch_file, "--reference", reference_file)


def _diff(*arguments: str | Path) -> Outcome:
    """Runs the command in this process, since starting Python takes longer than scoring."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            sandgym_command(["diff", "--json", *map(str, arguments)])
        except SystemExit as ending:
            if ending.code == 130:
                raise KeyboardInterrupt from None
            if ending.code:
                return Outcome("unscored", note=stderr.getvalue().strip())
    scored = json.loads(stdout.getvalue())
    return Outcome("charged" if scored["penalty"] else "free", scored["penalty"], scored["findings"])


def write_folders(work: Work, root: Path) -> tuple[Path, Path, Path]:
    """Writes `before`, `after` and `reference`. A file that they share is one file, with hard links."""
    before, after, reference = root / "before", root / "after", root / "reference"
    write_tree(work.before, before)
    for folder, changes in (after, work.changes), (reference, work.reference):
        folder.mkdir()
        for path, file in changed(work.before, changes).items():
            target = folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            if path in changes or file.mode == "symlink":
                _write(file, target)
            else:
                os.link(before / path, target)
    return before, after, reference


def write_tree(tree: Tree, folder: Path) -> None:
    folder.mkdir(parents=True)
    for path, file in tree.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        _write(file, folder / path)


def _write(file: File, path: Path) -> None:
    if file.mode == "symlink":
        path.symlink_to(os.fsdecode(file.data))
        return
    path.write_bytes(file.data)
    if file.mode == "executable":
        path.chmod(0o755)


def show_work(work: Work) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_folders(work, Path(folder))
        diffs = []
        for side in "reference", "after":
            command = ["git", "diff", "--no-index", "--no-prefix", "--no-color", "before", side]
            diffs.append(subprocess.run(command, cwd=folder, capture_output=True).stdout)
    reference, changes = (diff.decode(errors="replace") for diff in diffs)
    return sections(prompt=work.prompt, reference=reference, work=changes)


def sections(**texts: str | None) -> str:
    return "\n".join(f"===== {title} =====\n{text}" for title, text in texts.items() if text)
