"""Runs inside a project's image as it is built: makes the environment, and removes copies of the project.

It is never imported, and keeps to what Python 3.6 has.
"""

import compileall
import glob
import json
import os
import re
import shutil
import sys
import venv
from typing import Any


def remove(path: str) -> None:
    print("removed " + path)
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        os.unlink(path)


def remove_project(folder: str, name: str, modules: Any) -> None:
    """Remove the project's modules, whichever package brought them, and the record of its install."""
    for module in modules:
        parent, stem = os.path.split(os.path.join(glob.escape(folder), re.sub(r"\.py$", "", module)))
        for pattern in ("{}", "{}.py", "{}.pyc", "{}.*so", "__pycache__/{}.*.pyc"):
            for path in glob.glob(os.path.join(parent, pattern.format(stem))):
                remove(path)
    spellings = re.sub(r"[-_.]+", "[-_.]+", name)
    installed = r"(__editable__\.|_)?" + spellings + r"(-\d.*)?\.(dist-info|egg-info|egg-link|egg|pth)$"
    for entry in os.listdir(folder):
        if re.match(installed, entry, re.IGNORECASE):
            remove(os.path.join(folder, entry))


def main(settings: Any) -> None:
    packages = settings["packages"]
    venv.create(settings["environment"], symlinks=True)
    for folder in [packages, *settings["base_folders"]]:
        remove_project(folder, settings["name"], settings["modules"])
    for path, text in settings["files"].items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
        os.chmod(path, 0o755 if text.startswith("#!") else 0o644)
    # The image is read-only in a sandbox, so without this every test run would compile what it imports.
    compileall.compile_dir(packages, quiet=2, workers=0)


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as source:
        main(json.load(source))
