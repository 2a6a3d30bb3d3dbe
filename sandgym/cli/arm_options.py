"""`--arm NAME:KEY=VALUE,KEY=VALUE`: the options of `compare`, with one arm's changes laid over them."""

import dataclasses
import json
import re
from typing import Annotated, Any

import typer

from sandgym.cli.run_options import (
    OF_THE_RUN,
    RunOptions,
    as_repeated,
    as_typed,
    json_or_text,
    options_by_name,
)
from sandgym.policies.endpoint import OpenAIPolicy
from sandgym.records import SetupError
from sandgym.runs.arms import ACTION_SPACES

_EXAMPLE = "such as short:max_turns=5 or shell:actions=terminal,model=M"
_KEY = re.compile(r"\s*([A-Za-z_][\w-]*)=")
_NEXT_KEY = re.compile(r",(?=\s*[A-Za-z_][\w-]*=)|\Z")
_ENDPOINT_OPTIONS = [field.name for field in dataclasses.fields(OpenAIPolicy)]
_OPTIONS = frozenset(field.name for field in dataclasses.fields(RunOptions))


def _name_of(arm: str) -> str:
    return arm.partition(":")[0].partition("=")[0].strip()


def _with_config(context: typer.Context, values: list[str] | None) -> list[str]:
    """The settings file's arms, and then those that were typed. A typed one replaces one of its name."""
    arms = {_name_of(arm): arm for arm in (context.default_map or {}).get("arms", ())}
    typed = [_name_of(arm) for arm in values or ()]
    for name in typed:
        if typed.count(name) > 1:
            raise SetupError(f"Two arms are named {name!r}. Write NAME:KEY=VALUE, {_EXAMPLE}.")
    return list((arms | dict(zip(typed, values or (), strict=True))).values())


Arms = Annotated[
    list[str] | None,
    typer.Option(
        "--arm",
        metavar="NAME:KEY=VALUE,...",
        callback=_with_config,
        help="One side of the comparison: a name, and the options or settings that it changes, such as "
        "short:max_turns=5. An arm plays with MCP tools, unless it is named terminal or sets actions. "
        "Repeatable. Default: the arms mcp and terminal.",
    ),
]


def read_arm(text: str) -> tuple[str, dict[str, Any]]:
    """An arm's name and its changes. A settings file's table arrives as `NAME={...}`."""
    name = _name_of(text)
    rest = text.strip().removeprefix(name).lstrip()
    changes: dict[str, Any] = {"actions": name} if name in ACTION_SPACES else {}
    if not rest.startswith("="):
        return name, changes | _read_changes(rest.removeprefix(":"))
    table = json_or_text(rest.removeprefix("="))
    if not isinstance(table, dict):
        raise SetupError(f"An arm starts with its name, {_EXAMPLE}. This one does not: {text:.80}")
    return name, changes | table


def _read_changes(text: str) -> dict[str, Any]:
    """A value is JSON or plain text. Plain text runs up to the next `,KEY=`, so it may hold commas."""
    changes = {}
    while text:
        key = _KEY.match(text)
        if key is None:
            raise SetupError(f"--arm takes NAME:KEY=VALUE, {_EXAMPLE}. It cannot read {text!r:.80}.")
        text = text[key.end() :]
        end = _NEXT_KEY.search(text, _length_of_json(text))
        assert end is not None, "the end of the text always matches"
        changes[key[1]] = text[: end.start()]
        text = text[end.end() :]
    return {key: _Typed(value) for key, value in changes.items()}


class _Typed(str):
    """A value from the command line, which may be JSON. A settings file's values have their types."""


def _length_of_json(text: str) -> int:
    try:
        return json.JSONDecoder().raw_decode(text)[1]
    except ValueError:
        return 0


def arm_arguments(context: typer.Context, shared: RunOptions, changes: dict[str, Any]) -> dict[str, Any]:
    """All that one arm is played with, but for what all arms must share."""
    known = options_by_name(context)
    options: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    for key, value in changes.items():
        option = known.get(key.replace("_", "-"))
        if option is None or key == "env":
            settings[key.replace("-", "_")] = _setting(key, value)
        elif option.name not in _OPTIONS or option.name in (*OF_THE_RUN, "out"):
            raise SetupError(f"All arms share {key}, so one of them cannot change it.")
        elif option.multiple:
            options[option.name] = [*(getattr(shared, option.name) or ()), *as_repeated(_parsed(value))]
        else:
            options[option.name] = option.process_value(context, _as_text(value))
    arguments = dataclasses.replace(shared, **_displaced_by(options) | options).arguments()
    return {name: value for name, value in arguments.items() if name not in OF_THE_RUN} | settings


def _parsed(value: object) -> object:
    return json_or_text(str(value)) if isinstance(value, _Typed) else value


def _as_text(value: object) -> str:
    """As the option would be typed. Only quotes are taken off, so a model named 1.50 keeps its name."""
    parsed = _parsed(value)
    return str(parsed) if isinstance(parsed, str) else str(as_typed(value))


def _setting(key: str, value: object) -> object:
    parsed = _parsed(value)
    if key.replace("-", "_") == "allowed_tools" and isinstance(parsed, str):
        return [name.strip() for name in parsed.split(",")]
    return parsed


def _displaced_by(options: dict[str, Any]) -> dict[str, Any]:
    """An arm that names its own player does not also get the one that the others share."""
    displaced = []
    if "policy" in options:
        displaced += _ENDPOINT_OPTIONS
    if "model" in options:
        displaced.append("policy")
    if "user" in options:
        displaced += ["user_model", "user_base_url", "user_api_key_env", "user_persona"]
    if "user_model" in options:
        displaced.append("user")
    return dict.fromkeys(displaced)
