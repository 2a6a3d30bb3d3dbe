"""The manual stays true: its code runs, and it lists every public name. `make docs` checks its links."""

import ast
import importlib
import inspect
import itertools
import re
import subprocess
import sys

import pytest
import typer

import sandgym
from sandgym.cli.main import COMMANDS
from tests.manual import NOT_CODE, PAGES, ROOT, blocks_of, check_page

WITH_CODE = [page for page in PAGES if any(block.runs for block in blocks_of(page))]


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.sandbox
@pytest.mark.parametrize("page", WITH_CODE, ids=name_of)
def test_a_pages_code_runs_and_prints_what_the_page_shows(page, tmp_path):
    check_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_block_runs_or_says_why_not(page):
    blocks = blocks_of(page)
    silent = [each.text for each in blocks if not (each.runs or each.note or each.language in NOT_CODE)]
    assert silent == []
    unpaired = [
        shown.text
        for code, shown in itertools.pairwise(blocks)
        if shown.language == "output" and code.language not in ("python", "sh")
    ]
    assert unpaired == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nprint(1)\n```\n\n```output\n2\n```\n", "The code printed"),
        ("```sh\nfalse | cat\necho on\n```\n", "CalledProcessError"),
        ("<!-- file: a.py -->\n```python\n1 / 0\n```\n\n```sh\npython a.py\n```\n", "ZeroDivisionError"),
    ],
)
def test_a_wrong_page_is_noticed(text, complaint, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        check_page(tmp_path / "page.md", tmp_path)


def test_the_readme_has_a_training_loop_and_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert "env.step(" in readme
    assert [name_of(page) for page in PAGES[1:] if f"({name_of(page)})" not in readme] == []


def test_every_public_name_imports_and_is_listed():
    listed = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in sandgym.__all__ if not (getattr(sandgym, name) and f"`{name}" in listed)] == []


def documented_names(thing):
    """What has an entry such as those under `Args:`, or is a field with a docstring, here or in a base."""
    names = set()
    for each in getattr(thing, "__mro__", [thing]):
        if not each.__module__.startswith("sandgym."):
            continue
        names.update(re.findall(r"^ +\**(\w+): \S", each.__doc__ or "", re.MULTILINE))
        if inspect.isclass(each):
            for field, after in itertools.pairwise(ast.parse(inspect.getsource(each)).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    names.add(field.target.id)
    return names


def test_every_parameter_of_a_public_name_is_documented():
    missing = [
        name for name in sandgym.EnvSettings.__annotations__ if name not in documented_names(sandgym.Env)
    ]
    for name in sandgym.__all__:
        thing = getattr(sandgym, name)
        if name in ("EnvSettings", "Retriever") or name.endswith("Error"):  # They have no signature of ours.
            continue
        undocumented = inspect.signature(thing).parameters.keys() - documented_names(thing)
        missing += [f"{name}({parameter})" for parameter in undocumented]
    assert missing == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_has_help(name):
    top = typer.main.get_command(importlib.import_module(f"sandgym.cli.{name}").app)
    for command in [top, *getattr(top, "commands", {}).values()]:
        assert [each.name for each in [command, *command.params] if not each.help] == []


def test_every_listed_name_of_a_module_exists():
    rows = re.findall(
        r"^\| `(sandgym\.[\w.]+)` \| (.+) \|$", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE
    )
    assert len(rows) > 10
    for module, names in rows:
        if not module.startswith("sandgym.trainers."):  # Those need their trainers: make test-trainers.
            found = importlib.import_module(module)
            assert [name for name in re.findall(r"`(\w+)`", names) if not hasattr(found, name)] == []


def test_importing_sandgym_is_enough_to_reach_every_listed_module():
    modules = re.findall(r"^\| `(sandgym\.[\w.]+)` \|", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE)
    reachable = [module for module in modules if not module.startswith("sandgym.trainers.")]
    subprocess.run([sys.executable, "-c", "\n".join(["import sandgym", *reachable])], check=True)
