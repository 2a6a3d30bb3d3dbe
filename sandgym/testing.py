"""pytest fixtures for testing your own tasks, tools and rewards.

Put `pytest_plugins = ["sandgym.testing"]` in your top `conftest.py`.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Unpack

import pytest

from sandgym.envs import factory
from sandgym.envs.env import Env
from sandgym.sandboxes import Sandbox, SandboxConfig, open_sandbox


@pytest.fixture
def sandbox_config() -> SandboxConfig:
    """The settings that the other fixtures use. Define a fixture of this name to change them."""
    return SandboxConfig()


@pytest.fixture
def sandbox(sandbox_config: SandboxConfig) -> Iterator[Sandbox]:
    """An empty sandbox. Where none can start the test fails; it is never skipped."""
    with open_sandbox(sandbox_config) as box:
        yield box


@pytest.fixture
def make_env(sandbox_config: SandboxConfig) -> Iterator[Callable[..., Env]]:
    """A fixture that works like `sandgym.make_env`, and closes each environment after the test.

    A fault that is not the agent's raises `HarnessError`. Otherwise an unscored episode, which returns 0.0,
    would pass a test that expects a wrong answer to earn nothing.
    """
    with contextlib.ExitStack() as opened:

        def make(name: str, /, **arguments: Unpack[factory.EnvArguments]) -> Env:
            arguments.setdefault("sandbox", sandbox_config)
            arguments.setdefault("on_error", "raise")
            env = factory.make_env(name, **arguments)
            opened.callback(env.close)
            return env

        yield make
