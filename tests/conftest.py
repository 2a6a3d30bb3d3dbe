import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_configure():
    # A suite that a script starts in the background inherits Ctrl-C as ignored, and would hand that down.
    signal.signal(signal.SIGINT, signal.default_int_handler)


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
