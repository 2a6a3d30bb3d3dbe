"""The manual stays true: its code runs, its links lead somewhere, and it lists every public name."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sandgym

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .+? -->\n+)?```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def code_of(page):
    return [code for skipped, code in BLOCK.findall(page.read_text()) if not skipped]


@pytest.mark.sandbox
@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name)
def test_a_pages_code_runs_from_top_to_bottom(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(code_of(page)))
    ran = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0, ran.stderr
    assert "unscored:" not in ran.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_has_a_training_loop_and_lists_every_page():
    assert "env.step(" in code_of(PAGES[0])[0]
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_every_public_name_imports_and_is_listed():
    listed = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in sandgym.__all__ if not (getattr(sandgym, name) and f"`{name}" in listed)] == []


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
