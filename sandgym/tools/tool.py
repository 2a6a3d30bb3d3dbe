"""A tool is defined once: the in-process call, the terminal command and the MCP server share it."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, Protocol, overload, runtime_checkable

import pydantic
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from sandgym.background import resolve
from sandgym.records import Passage, Retrieved, SetupError, ToolError, ToolResult
from sandgym.records.decorated import Decorated
from sandgym.records.text import well_formed
from sandgym.tools.schemas import json_types

Context = Literal["state", "workspace", "episode"]

_MOST_PROBLEMS_SHOWN = 5


@dataclasses.dataclass(frozen=True)
class Tool(Decorated):
    """A function that an agent may call. `@tool` makes one from a typed function.

    Args:
        name: What the agent calls it: up to 64 letters, digits, `_`, `.` or `-`.
        description: What the agent reads about it.
        function: Sync or async. It returns text, `Retrieved`, `ToolResult`, `None`, or data to show as JSON.
        context: What the function's first argument is, if the agent does not supply it: the episode's
            `"state"`, its `"workspace"`, or the `"episode"` itself, to read. The terminal replaces workspace
            tools with `bash`, and offers the rest as commands.
        schema: The JSON schema of the arguments, for a function that has no typed signature. Calls are
            validated against it.
        alias: Another name that a call may use, and that the agent is not shown.
        brief: What the compact prompt says in place of the description and the parameters' types.
    """

    name: str
    description: str
    function: Callable[..., Any]
    context: Context | None = None
    schema: dict[str, Any] | None = None
    alias: str | None = dataclasses.field(default=None, compare=False)
    brief: str | None = dataclasses.field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]{0,63}", self.name):
            raise SetupError(f"{self.name!r} cannot name a tool: use up to 64 letters, digits, _ . or -.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {field.name: state[field.name] for field in dataclasses.fields(self)}

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The JSON schema of the arguments."""
        if self.schema is not None:
            return self.schema
        schema = self._model.model_json_schema(schema_generator=_Untitled)
        del schema["title"]
        return schema

    def types_of(self, parameter: str) -> set[str]:
        """The JSON types that a parameter may have. It is empty if the schema does not say.

        Args:
            parameter: The parameter's name.
        """
        return json_types(self.parameters.get("properties", {}).get(parameter), self.parameters)

    def openai_schema(self) -> dict[str, Any]:
        """The tool as chat APIs and chat templates take it."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    def invoke(self, arguments: dict[str, Any], context: object = None) -> ToolResult:
        """Validate and run a call.

        Args:
            arguments: What the agent passed, by parameter name.
            context: The episode's state or workspace, for a tool that takes one.

        Returns:
            The result, whose output and evidence hold no lone surrogates. Bad arguments and a `ToolError`
            give an error result. Any other exception is raised.
        """
        try:
            keywords = self.validate(arguments)
            leading = (context,) if self.context else ()
            result = _as_result(self.name, resolve(self.function(*leading, **keywords)))
        except ToolError as error:
            result = ToolResult(name=self.name, output=str(error), is_error=True)
        return _well_formed_result(result)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the function takes them. Raises `ToolError` if they do not fit its schema.

        Args:
            arguments: What the agent passed, by parameter name.
        """
        arguments = {name: value for name, value in arguments.items() if not self._is_left_out(name, value)}
        if self.schema is not None:
            problems = _schema_problems(self.schema, arguments)
            if problems:
                raise self._bad_arguments(problems)
            return arguments
        try:
            given = self._model.model_validate(arguments)
        except pydantic.ValidationError as error:
            raise self._bad_arguments(
                [_problem(each["loc"], each["msg"]) for each in error.errors()]
            ) from None
        return {str(field.alias): getattr(given, key) for key, field in self._model.model_fields.items()}

    def _is_left_out(self, name: str, value: object) -> bool:
        """Models write `null` for an optional argument. It means the default, unless it is a value itself."""
        if value is not None or name in self.parameters.get("required", ()):
            return False
        types = self.types_of(name)
        return bool(types) and "null" not in types

    def _bad_arguments(self, problems: list[str]) -> ToolError:
        listed = "; ".join(problems[:_MOST_PROBLEMS_SHOWN])
        return ToolError(f"Bad arguments for {self.signature()}. {listed}")

    def signature(self) -> str:
        """The name and parameters, with `?` on the optional ones: `search(query, k?)`."""
        required = self.parameters.get("required", ())
        names = (name if name in required else f"{name}?" for name in self.parameters.get("properties", ()))
        return f"{self.name}({', '.join(names)})"

    @cached_property
    def _model(self) -> type[pydantic.BaseModel]:
        parameters = list(inspect.signature(self.function).parameters.values())
        if self.context:
            if not parameters:
                raise SetupError(f"The tool {self.name} needs a first parameter, for the {self.context}.")
            del parameters[0]
        fields: dict[str, Any] = {}
        for number, parameter in enumerate(parameters):
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise SetupError(f"The tool {self.name} must take plain named parameters, not {parameter}.")
            default = ... if parameter.default is parameter.empty else parameter.default
            # Aliases let a parameter be called `json`, `copy` or anything else that a model reserves.
            fields[f"field_{number}"] = (self._type(parameter), pydantic.Field(default, alias=parameter.name))
        config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
        return pydantic.create_model(self.name, __config__=config, **fields)

    def _type(self, parameter: inspect.Parameter) -> object:
        if parameter.annotation is parameter.empty:
            raise SetupError(f"Give the parameter {parameter.name!r} of the tool {self.name} a type hint.")
        # Only this annotation is resolved: the others may name what only a type checker imports.
        holder = type("Holder", (), {"__annotations__": {"value": parameter.annotation}})
        names = getattr(inspect.unwrap(self.function), "__globals__", {})
        return typing.get_type_hints(holder, names, include_extras=True)["value"]


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # A title only repeats the name, and costs the model tokens.


def _schema_problems(schema: dict[str, Any], arguments: dict[str, Any]) -> list[str]:
    import jsonschema
    import referencing

    # The default registry would fetch any URL that a schema refers to.
    validator_class = jsonschema.validators.validator_for(schema)
    validator = validator_class(schema, registry=referencing.Registry())
    return [_problem(error.path, error.message) for error in validator.iter_errors(arguments)]


def _problem(location: Iterable[object], message: str) -> str:
    where = ".".join(map(str, location)) or "arguments"
    return f"{where}: {message}"


def _as_result(name: str, value: object) -> ToolResult:
    if isinstance(value, ToolResult):
        return value
    if isinstance(value, Retrieved):
        return ToolResult(name=name, output=value.text, evidence=value.passages)
    if value is None:
        return ToolResult(name=name, output="")
    if isinstance(value, str):
        return ToolResult(name=name, output=value)
    return ToolResult(name=name, output=to_json(value, fallback=str).decode())


def _well_formed_result(result: ToolResult) -> ToolResult:
    output = well_formed(result.output)
    evidence = [_well_formed_passage(passage) for passage in result.evidence]
    if output == result.output and evidence == result.evidence:
        return result
    return result.model_copy(update={"output": output, "evidence": evidence})


def _well_formed_passage(passage: Passage) -> Passage:
    title, text = well_formed(passage.title), well_formed(passage.text)
    if title == passage.title and text == passage.text:
        return passage
    return Passage(title=title, text=text)


@overload
def tool(function: Callable[..., Any], /, *, brief: str | None = None) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, stateful: bool = False, workspace: bool = False, brief: str | None = None
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    stateful: bool = False,
    workspace: bool = False,
    brief: str | None = None,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a typed function. Use it as `@tool`, or with settings, as `@tool(stateful=True)`.

    In the function, raising `ToolError` blames the agent. Any other exception leaves the episode unscored.

    Args:
        function: Sync or async. The agent reads its docstring, and its type hints validate each call.
        name: What the agent calls the tool. By default, the function's name.
        stateful: Whether the first argument is the episode's state.
        workspace: Whether the first argument is the episode's `Workspace`.
        brief: What `prompt="compact"` says of the tool, in place of its docstring. It may be empty.

    Returns:
        The `Tool`, or without `function`, a decorator that makes one.
    """
    if stateful and workspace:
        raise SetupError("A tool takes either the state or the workspace, not both.")
    context: Context | None = None
    if stateful:
        context = "state"
    elif workspace:
        context = "workspace"

    def make(function: Callable[..., Any]) -> Tool:
        tool_name = name or getattr(function, "__name__", type(function).__name__)
        return Tool(tool_name, inspect.getdoc(function) or "", function, context, brief=brief)

    return make(function) if function else make


class ToolConnection(Protocol):
    """Tools that last for one episode."""

    @property
    def tools(self) -> Sequence[Tool]: ...

    def close(self) -> None: ...


@runtime_checkable
class ToolServer(Protocol):
    """A source of tools, such as an outside MCP server. Each episode gets a connection of its own."""

    def connect(self) -> ToolConnection: ...
