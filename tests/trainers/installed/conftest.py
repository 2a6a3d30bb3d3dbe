"""These tests need a trainer's real package. `make test-trainers` runs each file in its own environment."""

import os

import pytest

from sandgym.sandboxes import Workspace

# Set before any trainer is imported. The tests download one small model, and send nothing anywhere.
os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled", "TRL_EXPERIMENTAL_SILENCE": "1"}


@pytest.fixture
def sandboxes(monkeypatch):
    """Watches the real workspaces: which are open now, and the most that were open at once."""

    class Watch:
        open = set()
        most = 0

    opening, closing = Workspace.__init__, Workspace.close

    def opened(self, *args, **kwargs):
        opening(self, *args, **kwargs)
        Watch.open.add(self)
        Watch.most = max(Watch.most, len(Watch.open))

    def closed(self):
        closing(self)
        Watch.open.discard(self)

    monkeypatch.setattr(Workspace, "__init__", opened)
    monkeypatch.setattr(Workspace, "close", closed)
    return Watch
