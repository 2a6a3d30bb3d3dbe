"""Runs the code of a page of the manual, from top to bottom, in one folder.

A `python` block runs in the page's one process, and an `sh` block in bash. An `output` block must match what
the block before it printed, with `...` for any text. A `text` or `diff` block is not code. A comment on the
line before a block changes that:

    <!-- not run: REASON -->   it is left out
    <!-- needs: MODULE -->     it runs only where that module is installed: see `make test-trainers`
    <!-- file: NAME -->        it is saved as that file
"""

import doctest
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
NOT_CODE = ("text", "diff", "output")

_BLOCK = re.compile(
    r"^(?:<!-- (?P<note>not run|needs|file): (?P<detail>[^\n]+?) -->\n+)?"
    r"(?P<fence>```+)(?P<language>\w*)\n(?P<text>.*?)^(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)
_NEXT_BLOCK = "\x1e"


class Block(NamedTuple):
    language: str
    text: str
    note: str | None
    detail: str | None

    @property
    def runs(self):
        if self.note == "needs":
            return importlib.util.find_spec(self.detail) is not None
        return self.note == "file" or (self.note is None and self.language in ("python", "sh"))

    @property
    def as_python(self):
        if self.note == "file":
            return f"__import__('pathlib').Path({self.detail!r}).write_text({self.text!r})"
        if self.language == "sh":
            return (
                f"__import__('subprocess').run(['bash', '-eo', 'pipefail', '-c', {self.text!r}], check=True)"
            )
        return self.text


def blocks_of(page):
    return [
        Block(*found.group("language", "text", "note", "detail"))
        for found in _BLOCK.finditer(page.read_text())
    ]


def check_page(page, folder):
    blocks = blocks_of(page)
    steps = [block.as_python if block.runs else "" for block in blocks]
    (folder / "page.py").write_text(f"\nprint(end={_NEXT_BLOCK!r})\n".join(steps))
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "COLUMNS": "110"}
    ran = subprocess.run(
        [sys.executable, "-u", "page.py"],
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.returncode == 0, ran.stdout[-2000:] + ran.stderr
    assert "unscored:" not in ran.stderr, ran.stderr
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    wrong = []
    for code, printed, shown in zip(blocks, ran.stdout.split(_NEXT_BLOCK), blocks[1:], strict=False):
        is_checked = code.runs and shown.language == "output"
        if is_checked and not doctest.OutputChecker().check_output(shown.text, printed, flags):
            wrong.append(f"The page shows:\n{shown.text}\nThe code printed:\n{printed}")
    assert not wrong, "\n".join(wrong)
