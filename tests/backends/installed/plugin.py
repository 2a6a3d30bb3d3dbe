"""With `--backend NAME`, each test that asks for Docker or `auto` gets that back end instead."""

import pytest

from sandgym.sandboxes import backends


def pytest_addoption(parser):
    parser.addoption("--backend", choices=["podman", "apptainer"], required=True)


def pytest_configure(config):
    load, chosen = backends._load, config.getoption("backend")
    backends._load = lambda name: backends.choose(chosen) if name in ("docker", "auto") else load(name)


def pytest_collection_modifyitems(config, items):
    others = {"podman", "apptainer", "bubblewrap"} - {config.getoption("backend")}
    items[:] = [item for item in items if not any(name in item.nodeid for name in others)]


@pytest.fixture
def name(request):
    """The back end under test."""
    return request.config.getoption("backend")
