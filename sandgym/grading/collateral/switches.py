"""Finds the places where code asks how it should behave: options, the environment and constants."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sandgym.languages.code import NAMES, Code, Role, Token


class Feature(NamedTuple):
    """Something that a task would have to ask for by `name`. `line` is that of one of the code's tokens."""

    name: str
    description: str
    line: int


_READS_ENVIRONMENT = {"environ", "getenv", "Getenv", "LookupEnv", "env", "getProperty", "getBoolean"}
_DECLARES_OPTION = {"add_argument", "add_option", "addoption", "option", "addOption", "flag", "long"}
_HOLDS_OPTIONS = {"options", "opts", "kwargs"}
#: Names that bring a feature with them.
_FEATURES = {
    "lru_cache": "a cache",
    **dict.fromkeys(("Lock", "RLock", "Mutex", "RWMutex", "mutex", "ReentrantLock"), "a lock"),
    "DeprecationWarning": "a deprecation warning",
    "FutureWarning": "a deprecation warning",
    "emitWarning": "a deprecation warning",
    "version_info": "a branch for other versions of Python",
    "__cplusplus": "a branch for other compilers",
}


def switches(code: Code) -> Iterator[Feature]:
    """The environment variables, options and build flags that code reads or declares."""
    tokens, text = code.tokens, code.text
    for at, token in enumerate(tokens):
        if token.role not in NAMES:
            continue
        name, following = token.text, tokens[at + 1 : at + 8]
        before = text[max(0, at - 2) : at]
        if name.isupper() and before == ("$", "{") and text[at + 1 : at + 3] == (":", "-"):
            yield Feature(name, f"the environment switch {name}", token.line)
        elif before[-1:] in (("#ifdef",), ("#if",)) or before == ("defined", "("):
            yield Feature(name, f"the build switch {name}", token.line)
        elif name == "feature" and "cfg" in text[max(0, at - 5) : at]:
            yield from _named(_strings(following)[:1], "the build switch", token)
        elif name in _READS_ENVIRONMENT:
            yield from _named(_environment_variable(following), "the environment switch", token)
        elif name in _DECLARES_OPTION:
            options = [option for option in _strings(following) if option.startswith("--")]
            yield from _named(options, "the option", token)
        elif name in _HOLDS_OPTIONS:
            yield from _named(_option_read(following), "the option", token)
        elif name in _FEATURES and token.within != "import":
            yield Feature(name, _FEATURES[name], token.line)
        elif name == "cache" and before in (("functools", "."), ("@",)):
            yield Feature(name, "a cache", token.line)


def _named(names: Sequence[str], sort: str, token: Token) -> Iterator[Feature]:
    for name in names:
        yield Feature(name, f"{sort} {name}", token.line)


def _strings(tokens: Sequence[Token]) -> list[str]:
    return [token.text.strip('"') for token in tokens if token.role is Role.STRING]


def _environment_variable(following: Sequence[Token]) -> list[str]:
    """The name after `environ.get(`, `env::var(` or `process.env.`, if there is one."""
    members = [token.text for token in following[:2] if token.role is Role.MEMBER]
    for name in _strings(following[:4]) + members:
        if name.isupper() or "." in name.strip("."):
            return [name]
    return []


def _option_read(following: Sequence[Token]) -> list[str]:
    """The name in `options.name` or `options.get("name")`, if there is one."""
    text = [token.text for token in following]
    if text[1:3] in (["get", "("], ["pop", "("]):
        return _strings(following[3:4])
    if len(text) > 2 and following[1].role is Role.MEMBER and text[2] != "(" and text[1] != "length":
        return [text[1]]
    return []
