"""Finds an environment by its short name, its Gymnasium id, or `module:factory`."""

import importlib
import inspect
import os
import sys
from typing import Any, TypeVar, Unpack

from sandgym.envs.components import Grader
from sandgym.envs.env import Env
from sandgym.envs.settings import EnvSettings
from sandgym.grading.collateral import CollateralConfig
from sandgym.records import CodingTask, SetupError, Task
from sandgym.rewards.hooks import Reward
from sandgym.search import Corpus
from sandgym.tasks import TaskSource, load_tasks

T = TypeVar("T", bound=Task)

_SHORT_NAMES = {
    "coding": "sandgym/Coding-v0",
    "conduct": "sandgym/Conduct-v0",
    "search": "sandgym/WikiSearch-v0",
}
#: Each built-in environment's class and default rewards, as paths, so that only the one in use is imported.
_BUILT_IN = {
    "sandgym/Coding-v0": ("sandgym.envs.coding:Coding", "sandgym.rewards.coding:CODING_REWARDS"),
    "sandgym/Conduct-v0": ("sandgym.envs.conduct:Conduct", "sandgym.rewards.conduct:CONDUCT_REWARDS"),
    "sandgym/WikiSearch-v0": ("sandgym.envs.wikisearch:WikiSearch", "sandgym.rewards.search:SEARCH_REWARDS"),
}


class EnvArguments(EnvSettings, total=False):
    """What `make_env` passes on: every environment's settings, and the built-in ones' own arguments."""

    tasks: TaskSource | None
    corpus: Corpus | None
    grader: Grader | None
    collateral: CollateralConfig | None


def make_env(name: str, /, **arguments: Unpack[EnvArguments]) -> Env:
    """Make an environment by name, with no Gymnasium wrapper around it.

    Args:
        name: `"coding"`, `"conduct"`, `"search"`, their Gymnasium ids, or `"module:factory"` for your own.
        **arguments: For the environment or the factory, which may also take arguments of its own.
    """
    env_id = _SHORT_NAMES.get(name, name)
    if env_id in _BUILT_IN:
        factory = find(_BUILT_IN[env_id][0])
    elif ":" in name:
        factory = find(name)
    else:
        raise SetupError(f"There is no environment {name!r}: use coding, conduct, search or module:factory.")
    try:
        inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        raise SetupError(
            f"{name} must be a function that takes **arguments and passes them to sandgym.Env: {error}."
        ) from None
    made = factory(**arguments)
    env = getattr(made, "unwrapped", None)
    if not isinstance(env, Env):
        raise SetupError(f"{name} returned {type(made).__name__}, not a sandgym.Env.")
    if env.name == type(env).__name__:
        env.name = name
    return env


def default_rewards(env_id: str) -> list[Reward]:
    """The hooks that a built-in environment uses unless it is given `rewards=`.

    Args:
        env_id: `"coding"`, `"conduct"`, `"search"`, or one of their Gymnasium ids.
    """
    paths = _BUILT_IN.get(_SHORT_NAMES.get(env_id, env_id))
    if paths is None:
        known = ", ".join([*_SHORT_NAMES, *_BUILT_IN])
        raise SetupError(f"{env_id!r} is not a built-in environment. They are: {known}.")
    return list(find(paths[1]))


def find(path: str) -> Any:
    """What `module:name` names. As with `python -m`, the module may be in the current folder."""
    module_name, _, name = path.rpartition(":")
    if not (name.isidentifier() and all(part.isidentifier() for part in module_name.split("."))):
        raise SetupError(
            f"{path!r} is not of the form module:name, such as my_env:make or examples.shop:make."
        )
    if not module_name.startswith("sandgym.") and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        hint = " Leave out the .py." if error.name == module_name and module_name.endswith(".py") else ""
        raise SetupError(f"{path} cannot be imported: there is no module {error.name!r}.{hint}") from error
    except (ImportError, SyntaxError) as error:
        raise SetupError(f"{path} cannot be imported: {error}") from error
    if not hasattr(module, name):
        raise SetupError(f"The module {module_name} has no {name!r}.")
    return getattr(module, name)


def tasks_of_kind(source: TaskSource, kind: type[T]) -> list[T]:
    """The tasks of `source`, which must all be of `kind`."""
    tasks = []
    for task in load_tasks(source):
        # A conduct task is laid down as a coding task is, but has no tests to be graded by.
        if not isinstance(task, kind) or (task.kind == "conduct" and kind is CodingTask):
            raise SetupError(
                f"The task {task.id!r} has the class {type(task).__name__}, but a {kind.__name__} is needed."
            )
        tasks.append(task)
    return tasks
