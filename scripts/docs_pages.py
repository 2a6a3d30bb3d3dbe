"""A MkDocs hook that adds the pages which docs/ lacks: the README, linked source files and the reference."""

import importlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from typer.testing import CliRunner

import sandgym
from sandgym.cli.main import COMMANDS

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
#: The pages that lie at the top of the repository, by their place in the site.
AT_THE_TOP = {"index.md": ROOT / "README.md", "contributing.md": ROOT / "CONTRIBUTING.md"}

_LINK = re.compile(r"(?<=\]\()(?!\w+:)[\w./-]+(?=[#)])")
_MODULE_ROW = re.compile(r"^\| `(sandgym\.[\w.]+)` \| (.+) \|$", re.MULTILINE)
_AREA_ROW = re.compile(r"^\| ([A-Z][\w ]+) \| (.+) \| \[.+ \|$", re.MULTILINE)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {place: path.read_text() for place, path in AT_THE_TOP.items()}
    for path in _linked_source_files():
        listing = f"````{path.suffix.lstrip('.')}\n{path.read_text()}````"
        pages[_place_of(path)] = f"# `{path.relative_to(ROOT)}`\n\n{listing}"
    pages["reference/python.md"] = "\n\n".join(_names_in_sandgym())
    pages["reference/modules.md"] = "\n\n".join(_names_in_modules())
    pages["reference/commands.md"] = "\n\n".join(_commands())
    for place, text in pages.items():
        files.append(File.generated(config, place, content=text))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Links are written to work in the repository. Point them at the same things in the site."""
    place = page.file.src_uri
    if place.startswith("repository/"):
        return markdown
    folder = AT_THE_TOP.get(place, DOCS / place).parent

    def in_the_site(link: re.Match[str]) -> str:
        return os.path.relpath(_place_of((folder / link[0]).resolve()), Path(place).parent)

    return _LINK.sub(in_the_site, markdown)


def _place_of(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return str(path.relative_to(DOCS))
    for place, at_the_top in AT_THE_TOP.items():
        if path == at_the_top:
            return place
    return f"repository/{path.relative_to(ROOT)}.md"


def _linked_source_files() -> set[Path]:
    linked = set()
    for page in [*AT_THE_TOP.values(), *DOCS.rglob("*.md")]:
        linked |= {(page.parent / link).resolve() for link in _LINK.findall(page.read_text())}
    return {path for path in linked if path.is_file() and _place_of(path).startswith("repository/")}


def _names_in_sandgym() -> Iterator[str]:
    yield "# Python"
    for area, cell in _AREA_ROW.findall((DOCS / "api.md").read_text()):
        yield f"## {area}"
        for name in re.findall(r"`(\w+)[`(]", cell):
            if name == "Workspace":  # Its methods are private.
                yield "::: sandgym.Workspace\n    options: {members: [task, sandbox]}"
            elif name in sandgym.__all__:
                yield f"::: sandgym.{name}"


def _names_in_modules() -> Iterator[str]:
    yield "# Modules"
    for module, cell in _MODULE_ROW.findall((DOCS / "api.md").read_text()):
        yield f"## `{module}`"
        for name in re.findall(r"`(\w+)`", cell):
            yield f"::: {module}.{name}\n    options: {{show_root_full_path: false}}"


def _commands() -> Iterator[str]:
    yield "# Commands"
    for name in COMMANDS:
        app = importlib.import_module(f"sandgym.cli.{name}").app
        subcommands = getattr(typer.main.get_command(app), "commands", {})
        for words in [[], *([each] for each in subcommands)]:
            shown = CliRunner().invoke(app, [*words, "--help"], prog_name=f"sandgym {name}")
            yield f"## {' '.join(['sandgym', name, *words])}\n\n```text\n{shown.output.strip()}\n```"
