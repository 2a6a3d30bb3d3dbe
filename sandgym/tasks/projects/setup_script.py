"""Learns what `setup.py` passes to `setup()`. It is the project's code, so it runs in a sandbox."""

import json
from typing import Any

from sandgym.records import CodingTask
from sandgym.sandboxes import SandboxConfig, Workspace
from sandgym.tasks.projects.files import Files, table

_SECONDS = 60.0
_REPORT = "/tmp/setup-arguments.json"

# The build tools are stand-ins, so that none need be installed, and nothing is built.
_SCRIPT = f"""
import importlib.util, json, os, runpy, sys

class Anything:
    def __init__(self, *arguments, **keywords):
        pass

    def __iter__(self):
        return iter(())

    def __add__(self, other):
        return other

    __radd__ = __add__

def anything(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return type(name, (Anything,), dict(user_options=[]))

def plain(value):
    return list(value) if isinstance(value, (set, map, filter)) else None

def setup(**arguments):
    with open({_REPORT!r}, "w") as report:
        json.dump(arguments, report, default=plain, skipkeys=True)
    os._exit(0)

class BuildTools:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] in ("setuptools", "distutils", "Cython", "wheel", "setuptools_scm"):
            return importlib.util.spec_from_loader(name, self, is_package=True)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        vars(module).update(setup=setup, __version__="80.0.0", __getattr__=anything)

sys.meta_path.insert(0, BuildTools())
sys.path.insert(0, os.getcwd())
sys.argv = ["setup.py", "egg_info"]
runpy.run_path(os.path.abspath("setup.py"), run_name="__main__")
"""


def setup_arguments(files: Files, config: SandboxConfig) -> dict[str, Any] | str:
    """The keyword arguments of `setup()`, or the reason why the script did not get that far."""
    with Workspace(CodingTask(id="setup.py", files=dict(files)), config) as workspace:
        result = workspace.sandbox.run_python(_SCRIPT, _SECONDS, max_output=2000)
        try:
            return table(json.loads(workspace.sandbox.read(_REPORT)))
        except (OSError, ValueError):
            return result.output.strip().rpartition("\n")[2] or "it did not call setup()"
