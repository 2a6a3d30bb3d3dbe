"""The Python that bubblewrap sandboxes get: this interpreter, with pytest and no other package."""

import compileall
import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import shutil
import site
import sys
import sysconfig
from pathlib import Path

from sandgym.atomic import replacing
from sandgym.sandboxes.layout import AGENT_ID, BYTECODE_LOADER, BYTECODE_LOADER_LINE, HOME
from sandgym.sandboxes.locks import build_lock, writable_cache

FOLDER = "/opt/python"

_PACKAGES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
#: pytest looks these up by name, for the first lines that it prints.
_NAMED = ("pytest", "pluggy")
_FILES = {
    "bin/pytest": f"#!{FOLDER}/bin/python\nimport sys, pytest\nsys.exit(pytest.console_main())\n",
    "etc/passwd": f"root:x:0:0::/root:/bin/bash\nagent:x:{AGENT_ID}:{AGENT_ID}::{HOME}:/bin/bash\n",
    "etc/group": f"root:x:0:\nagent:x:{AGENT_ID}:\n",
    "etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "etc/gitconfig": "[user]\nname = agent\nemail = agent@sandbox.invalid\n[init]\ndefaultBranch = main\n",
}


def executable() -> str:
    """This interpreter, outside any virtual environment."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def folders() -> list[str]:
    """What it needs from outside /usr."""
    prefix = os.path.realpath(sys.base_prefix)
    needed = {executable(), f"{prefix}/lib", f"{prefix}/{sys.platlibdir}"}
    return sorted(path for path in needed if os.path.exists(path) and not path.startswith("/usr/"))


def private_folders() -> list[str]:
    """Where the host's packages may be, outermost only."""
    found = [*site.getsitepackages([sys.base_prefix, sys.prefix]), str(Path(__file__).parents[2])]
    real = {os.path.realpath(folder) for folder in found if os.path.isdir(folder)}
    inside_another = tuple(f"{folder}/" for folder in real)
    return sorted(folder for folder in real if not folder.startswith(inside_another))


def _package_origins() -> dict[str, Path]:
    """The file that each of the installed `_PACKAGES` is imported from."""
    origins = {}
    for name in _PACKAGES:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin:
            origins[name] = Path(spec.origin)
    return origins


@functools.cache
def _name() -> str:
    """A folder name that changes whenever the environment's content would."""
    installed = [(str(origin), os.path.getmtime(origin)) for origin in _package_origins().values()]
    recipe = repr((executable(), sys.version, _FILES, _NAMED, BYTECODE_LOADER_LINE, installed))
    return f"python-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"


def environment() -> Path:
    """A virtual environment to mount at `FOLDER`, made on first use. Its `etc` holds files for /etc."""
    folder = writable_cache() / _name()
    if folder.exists():
        return folder
    with build_lock(folder.name):
        if not folder.exists():  # Another process may have made it meanwhile.
            with replacing(folder, locked=True) as draft:
                _fill(draft)
    return folder


def _fill(folder: Path) -> None:
    config = f"home = {os.path.dirname(executable())}\ninclude-system-site-packages = false\n"
    for path, text in {**_FILES, "pyvenv.cfg": config}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    for name in ("python", "python3"):
        (folder / "bin" / name).symlink_to(executable())
    packages = Path(sysconfig.get_path("purelib", "posix_venv", {"base": str(folder)}))
    _copy_packages(packages)
    (packages / BYTECODE_LOADER).write_text(BYTECODE_LOADER_LINE)
    # The mount is read-only, so without this every test run would compile pytest.
    compileall.compile_dir(packages, quiet=2, stripdir=str(folder), prependdir=FOLDER, optimize=0)
    for entry in (folder, *folder.rglob("*")):
        if not entry.is_symlink():
            entry.chmod(0o755 if entry.is_dir() or entry.parent.name == "bin" else 0o644)


def _copy_packages(site_packages: Path) -> None:
    site_packages.mkdir(parents=True)
    for name, origin in _package_origins().items():
        if origin.stem == "__init__":
            shutil.copytree(origin.parent, site_packages / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(origin, site_packages)
    for name in _NAMED:
        version = importlib.metadata.version(name)
        dist_info = site_packages / f"{name}-{version}.dist-info"
        dist_info.mkdir()
        (dist_info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
