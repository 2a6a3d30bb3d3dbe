"""A tool as a terminal command: required parameters are positional, and the rest are `--flags`."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from sandgym.records import ToolError
from sandgym.tools.tool import Tool

#: bash would run its own builtin or keyword, and never look for a command of that name.
BASH_WORDS = frozenset(
    """alias bash bg bind break builtin caller case cd command compgen complete compopt continue coproc
    declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for function
    getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray
    readonly return select set shift shopt source suspend test then time times trap true type typeset ulimit
    umask unalias unset until wait while""".split()  # noqa: SIM905
)


def usage(tool: Tool) -> str:
    """The command's form: `search QUERY [--k K]`."""
    required = _required(tool)
    flags = (
        f"[--{name}]"
        if "boolean" in _types(tool, name)
        else f"[--{name} {_placeholder(tool, name)}]" + "..." * ("array" in _types(tool, name))
        for name in _names(tool)
        if name not in required
    )
    return " ".join([tool.name, *(_placeholder(tool, name) for name in required), *flags])


def _placeholder(tool: Tool, name: str) -> str:
    return name.upper() + "_AS_JSON" * ("object" in _types(tool, name))


def command_line(name: str, *words: str) -> str:
    """The shell text that runs the command `name` on `words`, whatever they hold."""
    return shlex.join([name, *(["--"] if any(word.startswith("-") for word in words) else []), *words])


def read_arguments(tool: Tool, words: Sequence[str]) -> dict[str, Any]:
    """The arguments of a call, from a command's words. Validation is left to the tool."""
    arguments: dict[str, Any] = {}
    positional: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            positional += remaining
        elif flag := _read_flag(tool, word, remaining):
            name, value = flag
            if _types(tool, name) - {"null"} == {"array"} and value is not None:
                value = [*(arguments.get(name) or ()), *(value if isinstance(value, list) else [value])]
            arguments[name] = value
        else:
            positional.append(word)
    return arguments | _place(tool, positional, taken=arguments)


def _read_flag(tool: Tool, word: str, remaining: Iterator[str]) -> tuple[str, Any] | None:
    match = re.fullmatch(r"--?([A-Za-z_][\w-]*)(?:=(.*))?", word, re.DOTALL)
    if not match:
        return None
    name, value = match.groups()
    if name not in _names(tool):
        name = name.replace("-", "_")
    if name not in _names(tool):
        if word.startswith("--"):
            raise ToolError(f"Unknown option {word.partition('=')[0]}. Usage: {usage(tool)}")
        return None
    if value is None and "boolean" in _types(tool, name):
        return name, True
    if value is None and (value := next(remaining, None)) is None:
        raise ToolError(f"{word} needs a value. Usage: {usage(tool)}")
    return name, _value(tool, name, value)


def _place(tool: Tool, words: list[str], taken: dict[str, Any]) -> dict[str, Any]:
    names = [name for name in _required(tool) if name not in taken]
    if len(words) < len(names):
        raise ToolError(f"{names[len(words)].upper()} is missing. Usage: {usage(tool)}")
    if not words:
        return {}
    if not _required(tool):
        names = [name for name in _names(tool)[:1] if name not in taken]
    placed = {name: _value(tool, name, word) for name, word in zip(names, words, strict=False)}
    rest = words[len(names) - 1 :]
    if names and "array" in _types(tool, names[-1]) and not isinstance(placed[names[-1]], list):
        placed[names[-1]] = rest
    elif names and "string" in _types(tool, names[-1]):
        placed[names[-1]] = " ".join(rest)  # Agents often leave out the quotes: `submit New York`.
    elif len(words) > len(names):
        raise ToolError(f"Too many arguments. Usage: {usage(tool)}")
    return placed


def _value(tool: Tool, name: str, word: str) -> Any:
    if "string" in _types(tool, name):
        return word
    try:
        return json.loads(word)
    except (ValueError, RecursionError):
        return word


def _names(tool: Tool) -> list[str]:
    return list(tool.parameters.get("properties", ()))


def _required(tool: Tool) -> list[str]:
    required = tool.parameters.get("required", ())
    return [name for name in _names(tool) if name in required]


def _types(tool: Tool, name: str) -> set[str]:
    schema = tool.parameters["properties"][name]
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    kinds = [option.get("type", []) for option in options if isinstance(option, dict)]
    return {kind for listed in kinds for kind in ([listed] if isinstance(listed, str) else listed)}
