import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.images import labelled_base_image


def pytest_configure(config):
    # A suite that a script starts in the background inherits Ctrl-C as ignored, and would hand that down.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not hasattr(config, "workerinput"):  # xdist's workers inherit the variables.
        keep_files_under_one_root(config)


def keep_files_under_one_root(config):
    """Send the temporary files and cache of this run and its subprocesses to a folder that ends with it."""
    root = tempfile.TemporaryDirectory(prefix="sg-")  # Short, since a socket's path has at most 107 bytes.
    config.add_cleanup(root.cleanup)
    os.chmod(root.name, 0o1777)  # As /tmp is: some tests become another user.
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(tempfile, "tempdir", root.name)
    patch.setenv("TMPDIR", root.name)
    patch.setenv("SANDGYM_CACHE", os.path.join(root.name, "cache"))
    # Chromium writes in both XDG folders. The trainers' tests keep the model that they download.
    usual_cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
    patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(usual_cache / "huggingface")))
    patch.setenv("XDG_CACHE_HOME", os.path.join(root.name, "xdg-cache"))
    patch.setenv("XDG_CONFIG_HOME", os.path.join(root.name, "xdg-config"))


@pytest.fixture(autouse=True)
def tmp_path(tmp_path_factory):
    """Replaces pytest's own, which keeps its files. Being autouse, it outlasts the test's other fixtures."""
    with tempfile.TemporaryDirectory(prefix="test", dir=tmp_path_factory.getbasetemp()) as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def base_image():
    """The tag of a copy of the default image. Every image built `FROM` it goes when the module ends."""
    with labelled_base_image() as tag:
        yield tag


@pytest.fixture(scope="session")
def public_data():
    """Find a file among the public data sets, which are not part of the repository."""
    root = Path(os.environ.get("SANDGYM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def find(relative):
        if not (root / relative).exists():
            pytest.skip(f"{relative} is absent: set SANDGYM_TEST_DATA to the folder of public data sets")
        return root / relative

    return find


@pytest.fixture(scope="session")
def command():
    """Run the real `sandgym` command in a process of its own."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "sandgym", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, check=False, **options)

    return run
