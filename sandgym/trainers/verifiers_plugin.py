"""Installed as the top-level module `sandgym_verifiers`: verifiers cannot load a plugin by a dotted name."""

from sandgym.trainers.verifiers import SandgymEnv, SandgymHarness, SandgymTaskset

__all__ = ["SandgymEnv", "SandgymHarness", "SandgymTaskset"]
