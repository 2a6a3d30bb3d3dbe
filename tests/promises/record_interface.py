"""Writes down the interface of a release, for test_interface.py. It is run once, with that release's code:

PYTHONPATH=CLONE:$PWD python -P -m tests.promises.record_interface FILE.json
"""

import contextlib
import inspect
import json
import pkgutil
import re
import sys
import tempfile
from inspect import Parameter
from pathlib import Path

import gymnasium

import sandgym
from tests.promises import commands, signatures

CLONE = Path(sandgym.__file__).parents[1]
ENVIRONMENTS = ("sandgym.Env", "sandgym.Coding", "sandgym.WikiSearch")
#: docs/api.md promises only these members.
PARTLY_PUBLIC = {"sandgym.Workspace": ("task", "sandbox")}
#: `open_sandbox` promises a `Sandbox`. These belong only to the private class that it returned.
PRIVATE = [f"sandgym.open_sandbox().{member}" for member in ("ask", "channel", "copy_into", "job")]
ROUTES = {
    "mcp-http": ("GET /health", "POST /mcp?episode=one", "DELETE /mcp?episode=one"),
    "openenv": ("GET /health", "GET /schema", "GET /metadata", "WEBSOCKET /ws"),
}


def public_names():
    names = {f"sandgym.{name}" for name in (*sandgym.__all__, "__version__")}
    for module, listed in re.findall(r"\| `(sandgym\.[\w.]+)` \| (.+)", (CLONE / "docs/api.md").read_text()):
        names.update(f"{module}.{name}" for name in re.findall(r"`(\w+)`", listed))
    for page in (CLONE / "README.md", *CLONE.glob("docs/*.md"), *CLONE.glob("examples/*.py")):
        for module, listed in re.findall(r"from (sandgym[\w.]*) import ([\w, ]+)", page.read_text()):
            names.update(f"{module}.{name}" for name in listed.replace(",", " ").split())
    return sorted(names)


def settings():
    """The default of each argument that environments take behind `**settings`."""
    fields = pkgutil.resolve_name("sandgym.envs.settings.Settings").model_fields
    return {name: field.default for name, field in fields.items()}


def interface():
    texts = {}
    for name in public_names():
        texts |= signatures.describe(name)
    for name in ENVIRONMENTS:
        own = signatures.parse(texts[name])[:-1]
        shared = [Parameter(each, Parameter.KEYWORD_ONLY, default=...) for each in settings()]
        texts[name] = signatures.text_of(own + shared)
    for name, promised in PARTLY_PUBLIC.items():
        texts = {key: text for key, text in texts.items() if not f"{key}.".startswith(f"{name}.")}
        texts |= dict.fromkeys([name, *(f"{name}.{member}" for member in promised)], signatures.VALUE)
    return {key: text for key, text in texts.items() if key not in PRIVATE}


def bases():
    """Which public classes each public class derives from, so that `except` and `isinstance` still hold."""
    classes = {name: getattr(sandgym, name) for name in sandgym.__all__}
    classes = {name: kind for name, kind in classes.items() if inspect.isclass(kind)}
    found = {}
    for name, kind in classes.items():
        if above := [other for other in classes if classes[other] in kind.__mro__[1:]]:
            found[name] = above
    return found


def routes(folder):
    found = {}
    for protocol, listed in ROUTES.items():
        with commands.serving(protocol, folder) as printed:
            found[protocol] = {"--json": sorted(printed)}
            found[protocol] |= {route: sorted(commands.answer_to(route, printed["url"])) for route in listed}
    return found


def one_entry_a_line(record):
    sections = []
    for title, entries in record.items():
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        sections.append(f"{json.dumps(title)}: {{\n{lines}\n}}")
    return "{" + ",\n".join(sections) + "}\n"


def main(out):
    texts = interface()
    record = {"names": {}}
    for name in public_names():
        own = {
            key: text
            for key, text in texts.items()
            if key == name or key.startswith((f"{name}.", f"{name}("))
        }
        record["names"][name] = {key.removeprefix(name): text for key, text in own.items()}
    record["bases"] = bases()
    record["settings"] = settings()
    record["gymnasium"] = {"ids": [name for name in gymnasium.registry if name.startswith("sandgym/")]}
    record["commands"] = {command: commands.usage(command) for command in commands.subcommands()}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        commands.lay_inputs(Path(scratch))
        record["json"] = {line: commands.json_keys(line) for line in commands.JSON_LINES}
        record["routes"] = routes(Path(scratch))
    out.write_text(one_entry_a_line(record))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
