"""Gymnasium environments for LLM agents, through MCP tools or a sandboxed terminal.

`__init__.pyi` lists the public names, and each is imported on first use. docs/api.md describes them.
"""

import importlib

import gymnasium
import lazy_loader

__version__ = "0.1.0"

_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_PACKAGES = (
    "reading",
    "records",
    "rewards",
    "rollouts",
    "sandboxes",
    "search",
    "tasks",
    "testing",
    "tools",
    "trainers",
)


def __getattr__(name: str) -> object:
    """A public name, or a package that the manual names, so that `import sandgym` is enough for both."""
    if name in _PACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    return _public_name(name)


gymnasium.register(
    "sandgym/Coding-v0",
    entry_point="sandgym.envs.coding:Coding",
    vector_entry_point="sandgym.envs.vector:make_coding_vector",
)
gymnasium.register(
    "sandgym/Conduct-v0",
    entry_point="sandgym.envs.conduct:Conduct",
    vector_entry_point="sandgym.envs.vector:make_conduct_vector",
)
gymnasium.register(
    "sandgym/WikiSearch-v0",
    entry_point="sandgym.envs.wikisearch:WikiSearch",
    vector_entry_point="sandgym.envs.vector:make_search_vector",
)
