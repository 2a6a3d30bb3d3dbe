"""Describes a public name as short texts, and tells whether a new signature breaks calls to an old one.

A text is a signature such as `(a, b=1, *, c=...)`, where `...` is a default that is no literal. `async `
before it marks a coroutine function, and `value` is whatever is not called.
"""

import ast
import dis
import importlib.util
import inspect
import pkgutil
import typing
from inspect import Parameter
from pathlib import Path

VALUE = "value"
PROTOCOLS = ("__aenter__", "__call__", "__enter__", "__iter__", "__len__")
#: These import their trainers, which are not installed here, so they are read as source.
ADAPTERS = ("sandgym.trainers.skyrl.", "sandgym.trainers.trl.", "sandgym.trainers.verl.")
EMPTY = ((), [], {})


def describe(name):
    """The texts of `name`, of its members as `name.member`, and of its result's as `name().member`."""
    if name.startswith(ADAPTERS):
        return describe_source(name)
    return describe_object(name, pkgutil.resolve_name(name))


def describe_object(name, found):
    if inspect.isclass(found):
        return {name: signature_text(found)} | members(name, found)
    if inspect.isroutine(found):
        return {name: signature_text(found)} | result_members(name, found)
    return {name: VALUE}


def is_ours(kind):
    return inspect.isclass(kind) and kind.__module__.partition(".")[0] in ("sandgym", "tests")


def member_names(kind):
    """What our own classes among `kind` and its bases define, declare or assign to an instance."""
    names = set()
    for base in filter(is_ours, kind.__mro__):
        names.update(vars(base), inspect.get_annotations(base))
        if inspect.isfunction(constructor := vars(base).get("__init__")):
            steps = dis.get_instructions(constructor)
            names.update(step.argval for step in steps if step.opname == "STORE_ATTR")
    return sorted(name for name in names if name in PROTOCOLS or not name.startswith(("_", "model_")))


def members(name, kind):
    texts = {}
    for member in member_names(kind):
        found = getattr(kind, member, None)
        is_method = inspect.isfunction(found) or inspect.ismethod(found)
        if is_method and member not in getattr(kind, "__dataclass_fields__", ()):
            texts[f"{name}.{member}"] = signature_text(found)
            texts |= result_members(f"{name}.{member}", found)
        else:
            texts[f"{name}.{member}"] = VALUE
    return texts


def result_members(name, function):
    """Programs use the members of a result even where its class has no public name."""
    returned = inspect.signature(function).return_annotation
    texts = {}
    for kind in filter(is_ours, (returned, *typing.get_args(returned))):
        if not hasattr(importlib.import_module("sandgym"), kind.__name__):
            texts |= {f"{name}().{member}": VALUE for member in member_names(kind)}
    return texts


def signature_text(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # An exception class that keeps its built-in constructor.
        return "(*args)"
    parameters = [each for each in parameters if each.name != "self"]
    return "async " * inspect.iscoroutinefunction(function) + text_of(parameters)


def text_of(parameters):
    bare = [each.replace(annotation=Parameter.empty, default=literal(each.default)) for each in parameters]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def literal(default):
    try:
        return default if default is Parameter.empty else ast.literal_eval(repr(default))
    except (ValueError, SyntaxError):
        return ...


def describe_source(name):
    module, _, last = name.rpartition(".")
    source = Path(importlib.util.find_spec(module).origin).read_text()
    node = definitions(ast.parse(source))[last]
    if not isinstance(node, ast.ClassDef):
        return {name: source_text(node)}
    methods = definitions(node)
    texts = {name: source_text(methods["__init__"])}
    return texts | {f"{name}.{each}": source_text(methods[each]) for each in methods if each[0] != "_"}


def definitions(parent):
    kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    return {node.name: node for node in parent.body if isinstance(node, kinds)}


def source_text(function):
    parameters = [each for each in parameters_of(function.args) if each.name != "self"]
    return "async " * isinstance(function, ast.AsyncFunctionDef) + text_of(parameters)


def parameters_of(arguments):
    leading = [(each, Parameter.POSITIONAL_ONLY) for each in arguments.posonlyargs]
    leading += [(each, Parameter.POSITIONAL_OR_KEYWORD) for each in arguments.args]
    defaults = [None] * (len(leading) - len(arguments.defaults)) + arguments.defaults
    found = [(*pair, default) for pair, default in zip(leading, defaults, strict=True)]
    found.append((arguments.vararg, Parameter.VAR_POSITIONAL, None))
    for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        found.append((each, Parameter.KEYWORD_ONLY, default))
    found.append((arguments.kwarg, Parameter.VAR_KEYWORD, None))
    return [Parameter(each.arg, kind, default=default_of(node)) for each, kind, node in found if each]


def default_of(node):
    try:
        return Parameter.empty if node is None else ast.literal_eval(node)
    except ValueError:
        return ...


def parse(text):
    """The parameters of a signature's text."""
    return parameters_of(ast.parse(f"def _{text.removeprefix('async ')}: pass").body[0].args)


def breaks(old, new):
    """Why a use that `old` allowed fails with `new`, which is `None` for a name that is gone."""
    if new is None:
        return ["it is gone"]
    if old == VALUE:
        return []
    if new == VALUE:
        return ["it is no longer a function"]
    problems = []
    if old.startswith("async ") != new.startswith("async "):
        problems.append("it changed between sync and async")
    before, after = parse(old), parse(new)
    matched = set()
    for place, parameter in enumerate(before):
        now = successor(parameter, place, after)
        if now is None:
            problems.append(f"{parameter.name} is gone, renamed or moved")
            continue
        matched.add(now.name)
        if not (is_variadic(now) or keeps_default(parameter.default, now.default)):
            problems.append(f"{parameter.name} has lost or changed its default")
    for parameter in after:
        if parameter.name not in matched and parameter.default is Parameter.empty:
            problems += [] if is_variadic(parameter) else [f"{parameter.name} is newly required"]
    return problems


def is_variadic(parameter):
    return parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def successor(parameter, place, after):
    """The parameter of `after` that receives whatever callers passed to `parameter`."""
    by_kind = {each.kind: each for each in after}
    if is_variadic(parameter):
        return by_kind.get(parameter.kind)
    by_keyword = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    named = next((each for each in after if each.name == parameter.name and each.kind in by_keyword), None)
    if parameter.kind == Parameter.KEYWORD_ONLY:
        return named or by_kind.get(Parameter.VAR_KEYWORD)
    if place >= len(after) or after[place].kind > Parameter.POSITIONAL_OR_KEYWORD:
        return None
    return after[place] if parameter.kind == Parameter.POSITIONAL_ONLY or after[place] is named else None


def keeps_default(old, new):
    if old is Parameter.empty:
        return True
    if new is Parameter.empty:
        return False
    return old is ... or old == new or (old in EMPTY and new in (*EMPTY, None, ...))
