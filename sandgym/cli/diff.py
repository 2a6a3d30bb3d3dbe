"""`sandgym diff`: the collateral penalty of a patch or a pair of folders, outside any episode."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from sandgym.cli.output import AsJson, console, new_app, print_json, printable
from sandgym.diffs import FileDiff, diff_trees, read_patch
from sandgym.grading.collateral import CollateralConfig, assess_diffs
from sandgym.grading.collateral.case import globs
from sandgym.reading import open_binary, open_text
from sandgym.records import CodingTask, File, Finding, SetupError, Tree
from sandgym.records.coding import DEFAULT_CACHES
from sandgym.tasks.trees import read_tree

MAX_PATCH_BYTES = 100_000_000

app = new_app()


@app.command()
def diff(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[BEFORE AFTER]", help="The folders before and after the change, in place of --patch."
        ),
    ] = None,
    patch: Annotated[
        Path | None, typer.Option(help="The change as a unified diff: a file, or - for standard input.")
    ] = None,
    reference: Annotated[
        Path | None,
        typer.Option(
            help="A known good fix to measure against: a patch or, with BEFORE and AFTER, a fixed folder."
        ),
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The task's text. Changes that it asks for cost nothing."),
    ] = None,
    prompt_file: Annotated[Path | None, typer.Option(help="A file that holds the task's text.")] = None,
    scope: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="The files that may change, written as in .gitignore. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Files to leave out, such as build output. Repeatable."),
    ] = None,
    weight: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND=NUMBER",
            help="Set what one kind of finding costs, such as stray_file=0.3. Repeatable.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score how far a change goes beyond its task, from 0 (not at all) to 1.

    It lists each piece of collateral, such as a scratch file or a debug print, with its cost. No test is run.
    """
    config = CollateralConfig(dict(map(_parse_weight, weight or ())))
    ignored = list(ignore or ())
    before: Tree = {}
    if patch and not folders:
        diffs = _read_patch(patch, ignored)
    elif folders and len(folders) == 2 and not patch:
        before = _read_folder(folders[0], ignored)
        diffs = diff_trees(before, _read_folder(folders[1], ignored))
    else:
        raise SetupError("Give either --patch FILE or two folders, BEFORE and AFTER.")
    reference_diffs = None
    if reference and folders and reference.is_dir():
        reference_diffs = diff_trees(before, _read_folder(reference, ignored))
    elif reference:
        reference_diffs = _read_patch(reference, ignored)
    if reference and not reference_diffs:
        raise SetupError(
            f"The reference {reference} changes nothing. Leave --reference out if there is none."
        )
    penalty, findings = assess_diffs(
        diffs,
        reference_diffs,
        prompt=_read_prompt(prompt, prompt_file),
        scope=scope or None,
        paths=list(before),
        originals=lambda paths: {path: before[path] for path in paths},
        config=config,
    )
    if as_json:
        print_json({"penalty": penalty, "findings": [finding.model_dump() for finding in findings]})
    else:
        _show(penalty, findings, len(diffs))
    if not reference and not scope:
        print("With no --reference and no --scope, every edit counts as part of the fix.", file=sys.stderr)


def _parse_weight(setting: str) -> tuple[str, float]:
    kind, _, number = setting.partition("=")
    try:
        return kind.strip(), float(number)
    except ValueError:
        raise SetupError(f"--weight takes KIND=NUMBER, such as stray_file=0.2, not {setting!r}.") from None


def _read_prompt(text: str | None, file: Path | None) -> str:
    if file is None:
        return text or ""
    if text is not None:
        raise SetupError("Give either --prompt or --prompt-file.")
    with open_text(file) as stream:
        return stream.read()


def _read_patch(path: Path, ignored: Sequence[str]) -> list[FileDiff]:
    from_input = str(path) == "-"
    if from_input:
        name = "standard input"
        data = sys.stdin.buffer.read(MAX_PATCH_BYTES + 1)
    else:
        name = str(path)
        with open_binary(path) as stream:
            data = stream.read(MAX_PATCH_BYTES + 1)
    if len(data) > MAX_PATCH_BYTES:
        raise SetupError(f"{name} is over the limit of {MAX_PATCH_BYTES:,} bytes for a patch.")
    if b"\0" in data[:8] and not from_input:
        # Only UTF-16 and UTF-32 need decoding. Other patches hold their files' own bytes and line ends.
        with open_text(path) as wide:
            data = wide.read().encode()
    skipped = globs([*DEFAULT_CACHES, *ignored])
    diffs = read_patch(data.decode("utf-8-sig", "surrogateescape"), name)
    return [each for each in diffs if not skipped.match_file(each.path)]


def _read_folder(root: Path, ignored: Sequence[str]) -> dict[str, File]:
    if not root.is_dir():
        raise SetupError(f"{root} is not a folder. For a patch, write --patch {root}.")
    found = read_tree(root, globs([*DEFAULT_CACHES, *ignored]).match_file)
    return CodingTask(id="folder", **found._asdict()).tree()


def _show(penalty: float, findings: Sequence[Finding], files: int) -> None:
    output = console()
    if findings:
        table = Table("cost", "kind", box=None, pad_edge=False)
        table.add_column("path", overflow="fold")
        table.add_column("size", justify="right", overflow="fold")
        table.add_column("reason", overflow="fold")
        for each in findings:
            path = printable(each.path).replace("\n", "\\n")
            if each.line:
                path += f":{each.line}"
            table.add_row(f"{each.cost:.3f}", each.kind, path, str(each.size), printable(each.reason))
        output.print(table)
    output.print(f"Penalty {penalty:.3f}. Files changed: {files}. Findings: {len(findings)}.")
