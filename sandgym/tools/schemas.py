"""What a JSON schema says of a value's type."""

from typing import Any

_TYPE_NAMES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}


def json_types(schema: object, root: dict[str, Any]) -> set[str]:
    """The types that `schema` names, also through its alternatives and its references into `root`."""
    types: set[str] = set()
    pending, seen = [schema], set()
    while pending:
        option = pending.pop()
        if not isinstance(option, dict) or id(option) in seen:  # A schema may also be `true` or `false`.
            continue
        seen.add(id(option))
        types |= _own_types(option)
        for keyword in ("anyOf", "oneOf", "allOf"):
            pending += option.get(keyword, ())
        if "$ref" in option:
            pending.append(_referred_to(option["$ref"], root))
    return types


def _own_types(schema: dict[str, Any]) -> set[str]:
    named = schema.get("type")
    if isinstance(named, str):
        return {named}
    if named:
        return set(named)
    if "const" in schema:
        return {_TYPE_NAMES[type(schema["const"])]}
    return {_TYPE_NAMES[type(value)] for value in schema.get("enum", ())}


def _referred_to(reference: str, root: dict[str, Any]) -> object:
    target: object = root
    for key in reference.split("/")[1:]:
        if not isinstance(target, dict):
            return None
        target = target.get(key)
    return target
