"""A tool is defined once: the in-process call, the terminal command and the MCP server share it."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal, Protocol, overload, runtime_checkable

import pydantic
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from sandgym.background import resolve
from sandgym.records import Retrieved, SetupError, ToolError, ToolResult
from sandgym.records.decorated import Decorated
from sandgym.records.text import well_formed

Context = Literal["state", "workspace"]


@dataclasses.dataclass(frozen=True)
class Tool(Decorated):
    """A function that an agent may call.

    `context` says what its first argument is, if the agent does not supply it: the episode's state, or
    its workspace. The terminal replaces workspace tools with `bash`, and offers the rest as commands.
    `schema` describes the arguments of a function that has no typed signature, and then validates them.
    """

    name: str
    description: str
    function: Callable[..., Any]
    context: Context | None = None
    schema: dict[str, Any] | None = None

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

    def openai_schema(self) -> dict[str, Any]:
        """The tool as chat APIs and chat templates take it."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    def invoke(self, arguments: dict[str, Any], context: object = None) -> ToolResult:
        """Validate and run a call. The agent's mistakes become an error result; other exceptions pass."""
        try:
            checked = self._validate(arguments)
            leading = (context,) if self.context else ()
            value = resolve(self.function(*leading, **checked))
        except ToolError as error:
            return ToolResult(name=self.name, output=well_formed(str(error)), is_error=True)
        if isinstance(value, ToolResult):
            return value
        if isinstance(value, Retrieved):
            return ToolResult(name=self.name, output=well_formed(value.text), evidence=value.passages)
        return ToolResult(name=self.name, output=_as_text(value))

    def _validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if self.schema is not None:
            import jsonschema
            import referencing

            # The default registry would fetch any URL that a schema refers to.
            kind = jsonschema.validators.validator_for(self.schema)
            validator = kind(self.schema, registry=referencing.Registry())
            problems = [(error.path, error.message) for error in validator.iter_errors(arguments)]
            if not problems:
                return arguments
        else:
            try:
                given = self._model.model_validate(arguments)
                return {
                    str(field.alias): getattr(given, key) for key, field in self._model.model_fields.items()
                }
            except pydantic.ValidationError as error:
                problems = [(problem["loc"], problem["msg"]) for problem in error.errors()]  # type: ignore[misc]
        listed = "; ".join(f"{'.'.join(map(str, at)) or 'arguments'}: {why}" for at, why in problems[:5])
        raise ToolError(f"Bad arguments for {self.signature()}. {listed}")

    def signature(self) -> str:
        """The name and parameters, with `?` on the optional ones: `search(query, k?)`."""
        required = self.parameters.get("required", ())
        names = (name if name in required else f"{name}?" for name in self.parameters.get("properties", ()))
        return f"{self.name}({', '.join(names)})"

    @cached_property
    def _model(self) -> type[pydantic.BaseModel]:
        parameters = list(inspect.signature(self.function).parameters.values())
        if self.context and not parameters:
            raise SetupError(f"The tool {self.name} needs a first parameter, for the {self.context}.")
        fields: dict[str, Any] = {}
        for number, parameter in enumerate(parameters[bool(self.context) :]):
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise SetupError(f"The tool {self.name} must take plain named parameters, not {parameter}.")
            default = ... if parameter.default is parameter.empty else parameter.default
            # Aliases let a parameter be called `json`, `copy` or anything else that a model reserves.
            fields[f"field_{number}"] = (self._type(parameter), pydantic.Field(default, alias=parameter.name))
        config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
        return pydantic.create_model(self.name, __config__=config, **fields)

    def _type(self, parameter: inspect.Parameter) -> object:
        if parameter.annotation is parameter.empty:
            raise SetupError(f"Give the parameter {parameter.name!r} of the tool {self.name} a type.")
        holder = type("Holder", (), {"__annotations__": {"value": parameter.annotation}})
        names = getattr(inspect.unwrap(self.function), "__globals__", {})
        return typing.get_type_hints(holder, names, include_extras=True)["value"]


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # A title only repeats the name, and costs the model tokens.


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return well_formed(value) if isinstance(value, str) else to_json(value, fallback=str).decode()


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, stateful: bool = False, workspace: bool = False
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    stateful: bool = False,
    workspace: bool = False,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a typed function, sync or async. Its docstring is what the agent reads.

    With `stateful=True` the first argument is the episode's state; with `workspace=True`, its `Workspace`.
    Raising `ToolError` blames the agent. Any other exception leaves the episode unscored.
    """
    if stateful and workspace:
        raise SetupError("A tool takes either the state or the workspace, not both.")
    context: Context | None = "state" if stateful else "workspace" if workspace else None

    def make(function: Callable[..., Any]) -> Tool:
        called = name or getattr(function, "__name__", type(function).__name__)
        return Tool(called, inspect.getdoc(function) or "", function, context)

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
