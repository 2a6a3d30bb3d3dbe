"""Tools in few words, for the compact prompt."""

import json

from sandgym.tools.commands import usage
from sandgym.tools.tool import Tool


def tool_line(tool: Tool) -> str:
    """How to call the tool, and what it does. One with no `brief` also gives its parameters' types."""
    if tool.brief is not None:
        return _described(tool.signature(), tool)
    required = tool.parameters.get("required", ())
    parameters = []
    for name in tool.parameters.get("properties", ()):
        mark = "" if name in required else "?"
        parameters.append(f"{name}{mark}{_type_note(tool, name)}")
    return _described(f"{tool.name}({', '.join(parameters)})", tool)


def usage_line(tool: Tool) -> str:
    """How to type the tool in the terminal, and what it does."""
    return _described(usage(tool), tool)


def _type_note(tool: Tool, name: str) -> str:
    schema = tool.parameters["properties"][name]
    if isinstance(schema, dict) and "enum" in schema:
        return ": " + "|".join(json.dumps(choice, ensure_ascii=False) for choice in schema["enum"])
    types = sorted(tool.types_of(name) - {"null"})
    if types in ([], ["string"]):
        return ""
    return ": " + "|".join(types)


def _described(form: str, tool: Tool) -> str:
    description = " ".join(tool.description.split()) if tool.brief is None else tool.brief
    return f"{form}: {description}" if description else form
