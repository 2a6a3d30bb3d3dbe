"""The names under which a run folder stores code.

A user's function or class is `module:name`. One of sandgym's own is `sandgym:name`, with no module, so that
moving it cannot break a stored run. Format 1 stored the module too, and `stable_name` reads that form.
"""

#: Private functions that reach `run.json`, with the names that they are stored under. When one is renamed,
#: add its new name and keep the old one, which format 1 stored. tests/runs/test_names.py checks this.
_STORED_AS = {
    "_judge_turn": "turn_judge",
    "_score_answer": "answer_judge",
    "_grade_answer": "answer_grader",
    "_judge_diff": "diff_judge",
    "drop_oldest_output": "default_trim",
}

#: Each way in which `run.json` may name a built-in environment, with what `episode.env` calls it.
_ENV_NAMES = {
    "coding": "sandgym/Coding-v0",
    "sandgym:Coding": "sandgym/Coding-v0",
    "conduct": "sandgym/Conduct-v0",
    "sandgym:Conduct": "sandgym/Conduct-v0",
    "search": "sandgym/WikiSearch-v0",
    "sandgym:WikiSearch": "sandgym/WikiSearch-v0",
    "sandgym:Env": "Env",
}


def code_name(code: object) -> str:
    """The stored name of a function or a class. Any other object is known by its class."""
    named = code if hasattr(code, "__qualname__") else type(code)
    # Pickling a decorated function adds ".function" to its name.
    name = getattr(named, "__qualname__", "").removesuffix(".function")
    return stable_name(f"{named.__module__}:{name}")


def stable_name(text: str) -> str:
    """`text` without its module, if it is the `module:name` of sandgym's own code. Other text stays."""
    module, colon, name = text.partition(":")
    parts = module.split(".")
    if not colon or parts[0] != "sandgym" or not all(map(str.isidentifier, parts)):
        return text
    return f"sandgym:{_STORED_AS.get(name, name)}"


def with_stable_names(value: object) -> object:
    """Stored settings, with each name that format 1 wrote replaced by its stable name."""
    if isinstance(value, str):
        return stable_name(value)
    if isinstance(value, list):
        return [with_stable_names(item) for item in value]
    if isinstance(value, dict):
        return {name: with_stable_names(item) for name, item in value.items()}
    return value


def env_name(stored: str) -> str:
    """What `episode.env` calls the environment that `run.json` calls `stored`."""
    name = stable_name(stored)
    return _ENV_NAMES.get(name, name)
