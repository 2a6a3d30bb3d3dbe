"""Documents, examples, stubs and manifests are free as far as they follow the fix."""

import pytest

from tests.grading.collateral.folders import edited, kinds

STORE = """import yaml
import tomlkit


def load(text):
    return yaml.safe_load(text)


def dump(data):
    return tomlkit.dumps(data)
"""
PROJECT = """[project]
name = "store"
version = "1.0"
dependencies = [
    "PyYAML>=5",
    "tomlkit>=0.1",
]

[[tool.mypy.overrides]]
module = ["yaml.*"]
ignore_missing_imports = true

[tool.ruff]
line-length = 100
"""
LOCK = '[[package]]\nname = "pyyaml"\nversion = "5.1"\n\n[[package]]\nname = "store"\nversion = "1.0"\n'
PACKAGE = '{"dependencies": {\n"a": "1"%s\n}}\n'
GUIDE = """# Guide

Read this first.

## Reading

Call `load` with the text of a file.

It may be long.

It may be empty.

```python
# Any text will do
settings = read()
```

The text is YAML-like.

## Licence

It is free.
"""
FILES = {
    "store.py": STORE,
    "store.pyi": "def load(text: str) -> object: ...\ndef dump(data: object) -> str: ...\n",
    "pyproject.toml": PROJECT,
    "uv.lock": LOCK,
    "docs/guide.md": GUIDE,
    "docs/install.md": "# Install\n\nYou need yaml.\n\nThen run it.\n",
    "CHANGES.md": "# Changes\n\n- `load` reads\n  any text.\n- First release.\n",
    "examples/read.py": "import store\n\nstore.load('a: 1')\n\nstore.dump({})\n",
}
FIX = {"store.py": edited(STORE, "import yaml", "import json5", "yaml.safe_load", "json5.loads")}
SWAPPED = edited(PROJECT, "PyYAML>=5", "json5")


def changed(path, *pairs):
    return {path: edited(FILES[path], *pairs)}


FREE = {
    "a trimmed line beside its passage": changed(
        "docs/guide.md", "YAML-like", "JSON", "It is free", "It  is free"
    ),
    "the dependency": {"pyproject.toml": SWAPPED},
    "with its lock file": {"pyproject.toml": SWAPPED} | changed("uv.lock", "pyyaml", "json5", "5.1", "0.9"),
    "with its settings": {
        "pyproject.toml": SWAPPED[: SWAPPED.index("[[tool")] + "[tool.ruff]\nline-length = 100\n"
    },
    "a passage on the dropped package": changed("docs/install.md", "You need yaml.\n\n", ""),
    "a later sentence of the function's section": changed("docs/guide.md", "YAML-like", "like JSON"),
    "its changelog entry made shorter": changed(
        "CHANGES.md", "`load` reads\n  any text", "`load` reads JSON"
    ),
    "an example that calls it": changed("examples/read.py", "'a: 1'", "'{a: 1}'"),
    "a stub with a type of its own": changed(
        "store.pyi",
        "def load(text: str) -> object: ...\n",
        "_T = TypeVar('_T')\n\ndef load(text: _T) -> _T: ...\n\n",
    ),
}
CHARGED = {
    "a trimmed line alone": changed("docs/guide.md", "It is free", "It  is free"),
    "a version bump": changed("pyproject.toml", '"1.0"', '"1.1"'),
    "a version bump beside the dependency": {"pyproject.toml": edited(SWAPPED, '"1.0"', '"1.1"')},
    "another dependency beside it": {"pyproject.toml": edited(SWAPPED, '"json5",', '"json5",\n    "rich",')},
    "an upgrade that nobody asked for": changed("pyproject.toml", "0.1", "0.2"),
    "a linter's setting": {"pyproject.toml": edited(SWAPPED, "100", "120")},
    "a lock file alone": changed("uv.lock", "5.1", "6.0"),
    "another section": changed("docs/guide.md", "It is free.", "It costs nothing."),
    "another section beside the right one": changed(
        "docs/guide.md", "YAML-like", "JSON", "Read this", "See this"
    ),
    "a remark added to the section": changed("docs/guide.md", "like.\n", "like.\n\nAll is well now.\n"),
    "an older entry dropped": changed("CHANGES.md", "- First release.\n", ""),
    "another part of an example": changed("examples/read.py", "{}", "{'a': 1}"),
    "a type that nothing uses": changed(
        "store.pyi", "def load(text: str)", "_T = int\ndef load(text: bytes)"
    ),
}


@pytest.mark.parametrize("name", FREE)
def test_what_follows_the_fix_is_free(name):
    assert kinds(FILES, FIX | FREE[name], FIX) == []


@pytest.mark.parametrize("name", CHARGED)
def test_what_does_not_follow_it_is_charged(name):
    assert kinds(FILES, FIX | CHARGED[name], FIX) == ["unneeded_edit"]


@pytest.mark.parametrize("prompt", ["Upgrade tomlkit, and read JSON5.", "deps: tomlkit@0.2"])
def test_an_upgrade_is_free_if_the_prompt_asks_for_it(prompt):
    assert kinds(FILES, FIX | CHARGED["an upgrade that nobody asked for"], FIX, prompt=prompt) == []
    assert kinds(FILES, FIX | CHARGED["a version bump"], FIX, prompt=prompt) == ["unneeded_edit"]


@pytest.mark.parametrize(
    ("source", "statement", "manifest", "listing", "entry"),
    [
        ("a.js", "const b = require('@x/b/c');", "package.json", PACKAGE, ',\n"@x/b": "2"'),
        ("a.ts", "import b from 'left-pad';", "package.json", PACKAGE, ',\n"left-pad": "2"'),
        ("a.rs", "use serde_json::b;", "Cargo.toml", '[dependencies]\na = "1"\n%s', 'serde-json = "1"\n'),
        ("a.go", 'import b "x.org/me/b/c"', "go.mod", "module a\n%s", "require x.org/me/b v1.0.0\n"),
        ("a.py", "from dateutil.tz import b", "requirements.txt", "a\n%s", "python-dateutil==2.9\n"),
    ],
)
def test_a_new_import_frees_its_entry_in_each_language(source, statement, manifest, listing, entry):
    files, fix = {source: "\n", manifest: listing % ""}, {source: f"{statement}\n"}
    assert kinds(files, fix | {manifest: listing % entry}, fix) == []
    unused = entry.replace("b", "z").replace("pad", "trim").replace("json", "cbor").replace("date", "time")
    assert kinds(files, fix | {manifest: listing % unused}, fix) == ["unneeded_edit"]


@pytest.mark.parametrize(
    ("added", "found"), [("Blank space goes.", []), ("Thanks to blank sponsors.", ["unneeded_edit"])]
)
def test_a_passage_that_names_no_code_is_free_if_it_is_in_the_fixs_words(added, found):
    fix = {
        "store.py": edited(STORE, "yaml.safe_load(text)", "yaml.safe_load(text.strip())  # Blank space goes.")
    }
    page = changed("docs/install.md", "Then run it.", f"Then run it. {added}")
    assert kinds(FILES, fix | page, fix) == found
