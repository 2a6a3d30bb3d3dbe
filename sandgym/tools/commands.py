"""A tool as a terminal command: required parameters are positional, and the rest are `--flags`."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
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
    positional = [_placeholder(tool, name) for name in required]
    flags = [_flag_usage(tool, name) for name in _names(tool) if name not in required]
    return " ".join([tool.name, *positional, *flags])


def _flag_usage(tool: Tool, name: str) -> str:
    types = tool.types_of(name)
    if "boolean" in types:
        return f"[--{name}]"
    flag = f"[--{name} {_placeholder(tool, name)}]"
    if "array" in types:
        return f"{flag}..."
    return flag


def _placeholder(tool: Tool, name: str) -> str:
    if "object" in tool.types_of(name):
        return f"{name.upper()}_AS_JSON"
    return name.upper()


def command_line(name: str, *words: str) -> str:
    """The shell text that runs the command `name` on `words`, whatever they hold."""
    if any(word.startswith("-") for word in words):
        return shlex.join([name, "--", *words])
    return shlex.join([name, *words])


def command_for(tool: Tool, arguments: Mapping[str, Any]) -> str:
    """The shell text of a call, as `usage` shows it. `read_arguments` reads it back."""
    words = {}
    for name, value in arguments.items():
        words[name] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    positional = [words.pop(name) for name in _required(tool) if name in words]
    flags = [f"--{name}={word}" for name, word in words.items()]
    if any(word.startswith("-") for word in positional):
        positional.insert(0, "--")
    return shlex.join([tool.name, *flags, *positional])


def read_arguments(tool: Tool, words: Sequence[str]) -> dict[str, Any]:
    """The arguments of a call, from a command's words. Validation is left to the tool."""
    arguments: dict[str, Any] = {}
    positional: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            positional += remaining
            break
        flag = _read_flag(tool, word, remaining)
        if flag is None:
            positional.append(word)
            continue
        name, value = flag
        repeatable = tool.types_of(name) - {"null"} == {"array"}
        if repeatable and value is not None:
            earlier = arguments.get(name) or []
            value = earlier + _as_list(value)
        arguments[name] = value
    return arguments | _read_positional(tool, positional, flags=arguments)


def _read_flag(tool: Tool, word: str, remaining: Iterator[str]) -> tuple[str, Any] | None:
    """The name and value of the flag that starts at `word`, or `None` if `word` is not a flag."""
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
    if value is None and "boolean" in tool.types_of(name):
        return name, True
    if value is None:
        value = next(remaining, None)
    if value is None:
        raise ToolError(f"{word} needs a value. Usage: {usage(tool)}")
    return name, _value(tool, name, value)


def _read_positional(tool: Tool, words: list[str], flags: dict[str, Any]) -> dict[str, Any]:
    """Give `words` to the required parameters that no flag has set. The last one may take all the rest."""
    names = [name for name in _required(tool) if name not in flags]
    if len(words) < len(names):
        raise ToolError(f"{names[len(words)].upper()} is missing. Usage: {usage(tool)}")
    if not words:
        return {}
    if not _required(tool):
        names = [name for name in _optional_positional(tool) if name not in flags][: len(words)]
    arguments = {name: _value(tool, name, word) for name, word in zip(names, words, strict=False)}
    if names:
        last, rest = names[-1], words[len(names) - 1 :]
        if "array" in tool.types_of(last) and not isinstance(arguments[last], list):
            return arguments | {last: rest}
        if "string" in tool.types_of(last):  # Agents often leave out the quotes: `submit New York`.
            return arguments | {last: " ".join(rest)}
    if len(words) > len(names):
        raise ToolError(f"Too many arguments. Usage: {usage(tool)}")
    return arguments


def _optional_positional(tool: Tool) -> list[str]:
    """The first parameter. A choice among words takes only one, and leaves the rest to the second."""
    names = _names(tool)
    if names and "enum" in tool.parameters["properties"][names[0]]:
        return names[:2]
    return names[:1]


def _value(tool: Tool, name: str, word: str) -> Any:
    if "string" in tool.types_of(name):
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


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
