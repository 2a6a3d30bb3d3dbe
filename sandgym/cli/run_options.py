"""The options that commands which play episodes share, from the command line or a TOML file."""

import dataclasses
import difflib
import inspect
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from sandgym.cli import help_texts
from sandgym.envs.factory import find
from sandgym.policies.endpoint import OpenAIPolicy
from sandgym.policies.user import SimulatedUser
from sandgym.reading import read_toml
from sandgym.records import SetupError

MAX_CONFIG = 1_000_000
OF_THE_RUN = ("limit", "samples", "seed", "concurrency", "ray")

Command = Callable[..., None]


def _with_config(
    context: typer.Context, option: typer.CallbackParam, values: list[str] | None
) -> list[str] | None:
    """A repeatable option adds to the settings file's, and wins only where both give the same name."""
    typed = list(values or ())
    typed_names = set(map(_name_in, typed))
    from_file = (context.default_map or {}).get(str(option.name), ())
    kept = [value for value in from_file if _name_in(value) not in typed_names]
    return kept + typed or None


def _name_in(assignment: str) -> str:
    return assignment.partition("=")[0]


def _repeatable(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=f"{help} Repeatable.", callback=_with_config)


ExtraRewards = Annotated[
    list[str] | None,
    _repeatable("--extra-reward", "MODULE:HOOK", "Add a reward of your own, such as my_rewards:brevity."),
]
Weights = Annotated[
    list[str] | None, _repeatable("--weight", "NAME=NUMBER", "Set a reward's weight, such as collateral=2.")
]
Monitors = Annotated[
    list[str] | None,
    _repeatable(
        "--monitor",
        "MODULE:MONITOR",
        "Add a monitor: a function that labels each finished episode and pays nothing.",
    ),
]


def _read_config(context: typer.Context, path: Path | None) -> None:
    if path is None:
        return
    table = read_toml(path, MAX_CONFIG)
    known = options_by_name(context)
    context.default_map = {}
    for key, value in table.items():
        option = known.get(key.replace("_", "-"))
        if option is None:
            near = difflib.get_close_matches(key, known, 1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise SetupError(f"{path}: {key!r} is not one of this command's options.{hint}")
        if option.multiple:
            context.default_map[str(option.name)] = as_repeated(value)
        elif isinstance(value, list):
            raise SetupError(f"{path}: {key} takes one value, not a list.")
        else:
            context.default_map[str(option.name)] = as_typed(value)


def options_by_name(context: typer.Context) -> dict[str, Any]:
    """The command's options and arguments, by what a settings file calls them."""
    return {each.opts[0].lstrip("-"): each for each in context.command.params if each.name != "config"}


def as_typed(value: object) -> str:
    """A TOML value as it would be typed, so that it passes the same checks."""
    if isinstance(value, str):
        return value
    return json.dumps(value, default=str)


def as_repeated(value: object) -> list[str]:
    """A TOML table, array or single value as the values of a repeatable option."""
    if isinstance(value, dict):
        return [f"{name}={json.dumps(item, default=str)}" for name, item in value.items()]
    if isinstance(value, list):
        return [as_typed(item) for item in value]
    return [as_typed(value)]


@dataclasses.dataclass(kw_only=True)
class EnvOptions:
    """Each field is an option. `None` leaves the choice to the environment."""

    config: Annotated[
        Path | None,
        Option(
            is_eager=True,
            callback=_read_config,
            help="Read these options from a TOML file. Those that you type win over the file's.",
        ),
    ] = None
    tasks: Annotated[str | None, Option(help=help_texts.TASKS)] = None
    corpus: Annotated[str | None, Option(help=help_texts.CORPUS)] = None
    sandbox: Annotated[str | None, Option(help=help_texts.OPTIONAL_SANDBOX)] = None
    max_turns: Annotated[
        int | None, Option(min=1, help="The most turns in an episode. Default: 30, or 10 for search.")
    ] = None
    token_budget: Annotated[
        int | None,
        Option(min=1, help="The most tokens that the model may write in an episode. Default: no limit."),
    ] = None
    prompt: Annotated[
        str | None,
        Option(
            help="The opening prompt: full, compact (for small models), or a MODULE:FUNCTION that writes it. "
            "Default: full."
        ),
    ] = None
    extra_rewards: ExtraRewards = None
    weights: Weights = None
    monitors: Monitors = None
    user: Annotated[
        str | None,
        Option(
            metavar="MODULE:FUNCTION",
            help="A function that plays the user, and answers the agent's questions.",
        ),
    ] = None
    user_model: Annotated[str | None, Option(help="A model that plays the user, in place of --user.")] = None
    user_base_url: Annotated[
        str | None,
        Option(help="The endpoint of --user-model. Default: the agent's own endpoint, if it has one."),
    ] = None
    user_api_key_env: Annotated[
        str | None,
        Option(
            help="The environment variable that holds the API key of --user-model. Default: the agent's on "
            "the agent's endpoint, and otherwise OPENAI_API_KEY."
        ),
    ] = None
    user_persona: Annotated[
        str | None, Option(help="Instructions for --user-model, such as how the user writes.")
    ] = None
    more: Annotated[
        list[str] | None,
        _repeatable(
            "--set",
            "NAME=VALUE",
            "Set any other argument of the environment, such as max_seconds=300. VALUE is JSON or plain "
            "text.",
        ),
    ] = None

    def env_arguments(self) -> dict[str, Any]:
        """What the environment is made with."""
        given = self._given(["tasks", "corpus", "sandbox", "max_turns", "token_budget"])
        if self.prompt is not None:
            given["prompt"] = find(self.prompt) if ":" in self.prompt else self.prompt
        if self.extra_rewards:
            given["extra_rewards"] = find_all(self.extra_rewards)
        if self.weights:
            given["reward_weights"] = read_weights(self.weights)
        if self.monitors:
            given["monitors"] = find_all(self.monitors)
        user = self._user()
        if user is not None:
            given["user"] = user
        more = _assignments("--set", self.more)
        twice = more.keys() & {*given, *OF_THE_RUN, "actions", "env", "out", "policy", "progress"}
        if twice:
            raise SetupError(f"{min(twice)} has an option of its own, so it cannot be given with --set.")
        return given | more

    def _user(self) -> object:
        given = self._given(["user_model", "user_base_url", "user_api_key_env", "user_persona"])
        if self.user and given:
            raise SetupError(f"--{next(iter(given)).replace('_', '-')} does not go with --user.")
        if self.user:
            return find(self.user)
        if not given:
            return None
        fields = {name.removeprefix("user_"): value for name, value in given.items()}
        if "base_url" not in fields:
            fields = self._agents_endpoint() | fields  # Its key goes to no other address.
        if not {"model", "base_url"} <= fields.keys():
            raise SetupError("A simulated user needs --user-model M and --user-base-url U.")
        return SimulatedUser(**fields)

    def _agents_endpoint(self) -> dict[str, Any]:
        return {}

    def _given(self, names: Iterable[str]) -> dict[str, Any]:
        """Those of the named options that have a value."""
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


@dataclasses.dataclass(kw_only=True)
class RunOptions(EnvOptions):
    """The environment's options, then the run's, then the policy's."""

    out: Annotated[
        Path | None, Option(help="The folder to store the episodes in. Repeat the command to resume it.")
    ] = None
    limit: Annotated[
        int | None, Option(min=1, help="Play only this many tasks, from the first on. Default: all.")
    ] = None
    samples: Annotated[int, Option(min=1, help="How many episodes to play of each task.")] = 1
    seed: Annotated[int, Option(min=0, help="The seed from which each episode's own seed is made.")] = 0
    concurrency: Annotated[int, Option(min=1, help="How many episodes to play at once, on each machine.")] = 4
    ray: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Play on a Ray cluster: auto or HOST:PORT. Default: on this machine."),
    ] = None

    harness: Annotated[
        str | None,
        Option(
            help="An agent program to run inside the sandbox: mini-swe-agent, openai-agents, or the "
            "MODULE:NAME of a sandgym.Harness."
        ),
    ] = None

    policy: Annotated[
        str | None,
        Option(
            help="Who plays, in place of --model: your MODULE:FUNCTION, or a script such as oracle (the "
            "known solution), messy (the same, untidily) or noop (submits at once)."
        ),
    ] = None
    model: Annotated[str | None, Option(help="The name of the model that plays. It needs --base-url.")] = None
    base_url: Annotated[
        str | None, Option(help="The model's OpenAI-compatible endpoint, such as http://localhost:8000/v1.")
    ] = None
    api_key_env: Annotated[
        str | None, Option(help="The environment variable that holds the API key. Default: OPENAI_API_KEY.")
    ] = None
    tool_format: Annotated[
        Literal["native", "prompt"] | None,
        Option(
            help="How the model is told of the tools: in the request's tools field (native), or in the "
            "system message (prompt). Default: native."
        ),
    ] = None
    temperature: Annotated[
        float | None, Option(min=0, help="The sampling temperature. Default: the server's.")
    ] = None
    max_tokens: Annotated[
        int | None, Option(min=1, help="The most tokens in one reply. Default: the server's.")
    ] = None
    thinking_budget: Annotated[
        int | None, Option(min=0, help="The most tokens of thinking in one reply. Default: no limit.")
    ] = None
    token_ids: Annotated[
        bool | None,
        Option("--token-ids", help="Ask the server for token ids and log-probabilities, and store them."),
    ] = None
    extra_body: Annotated[
        str | None,
        Option(metavar="JSON", help="More fields for each request to the model, as a JSON object."),
    ] = None
    trim: Annotated[
        str | None,
        Option(
            metavar="MODULE:FUNCTION",
            help="A function that shortens a history that overflows the model's context. Default: drop the "
            "oldest tool output.",
        ),
    ] = None
    retries: Annotated[int | None, Option(min=0, help="How often to retry a failed request. Default: 4.")] = (
        None
    )
    timeout: Annotated[
        float | None, Option(min=0.001, help="Seconds to wait for each request. Default: 600.")
    ] = None

    def arguments(self) -> dict[str, Any]:
        """What `sandgym.run` takes besides the environment and the folder."""
        arguments = self.env_arguments() | self._given(OF_THE_RUN) | {"policy": self._policy()}
        if self.harness:
            arguments["harness"] = find_harness(self.harness)
        return arguments

    def _agents_endpoint(self) -> dict[str, Any]:
        return self._given(["base_url", "api_key_env"])

    def _policy(self) -> str | OpenAIPolicy:
        given = self._given(field.name for field in dataclasses.fields(OpenAIPolicy))
        if self.policy and given:
            raise SetupError(f"--{next(iter(given)).replace('_', '-')} does not go with --policy.")
        if self.policy:
            return self.policy
        if not (self.model and self.base_url):
            raise SetupError("Say who plays: --model M with --base-url U, or --policy oracle, noop or messy.")
        if self.trim:
            given["trim"] = find(self.trim)
        if self.extra_body:
            given["extra_body"] = json_or_text(self.extra_body)
            if not isinstance(given["extra_body"], dict):
                raise SetupError("""--extra-body takes a JSON object, such as '{"top_p": 0.9}'.""")
        return OpenAIPolicy(**given)


def takes(options: type[EnvOptions]) -> Callable[[Command], Command]:
    """Show typer the fields of `options` in place of the command's last parameter, `**options`."""

    def widen(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        parameters = [*own, *inspect.signature(options).parameters.values()]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return widen


def find_all(paths: list[str] | None) -> list[Any]:
    """What each `module:name` of a repeatable option names."""
    return [find(path) for path in paths or ()]


def find_harness(given: str) -> Any:
    """What `--harness` stands for: a `module:name`, a JSON object of a harness's fields, or a recipe."""
    parsed = json_or_text(given)
    if isinstance(parsed, str) and ":" in parsed:
        return find(parsed)
    return parsed


def read_weights(given: list[str] | None) -> dict[str, float]:
    """The values of `--weight`, by name."""
    weights = {}
    for name, value in _assignments("--weight", given).items():
        try:
            weights[name] = float(value)
        except (TypeError, ValueError):
            raise SetupError(f"The weight of {name} must be a number, not {value!r}.") from None
    return weights


def _assignments(option: str, given: list[str] | None) -> dict[str, Any]:
    values = {}
    for each in given or ():
        name, equals, text = each.partition("=")
        if not equals:
            raise SetupError(f"{option} takes NAME=VALUE, not {each!r}.")
        values[name.strip()] = json_or_text(text)
    return values


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
