"""Findings about what the fix's own code gains unasked: parameters, switches, options and attributes."""

from collections.abc import Iterator, Sequence

from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.links import called_as
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.wording import pieces
from sandgym.languages.code import NAMES, Code, Role, Token
from sandgym.languages.definitions import Definition
from sandgym.records import Finding

#: For each name that is called, the number of arguments in each call and the words among them.
Calls = dict[str, list[tuple[int, set[str]]]]

_READS_ENVIRONMENT = {"environ", "getenv", "Getenv", "LookupEnv", "env", "getProperty"}
_DECLARES_OPTION = {"add_argument", "add_option", "addoption", "option", "addOption", "flag", "long"}
_TRUTHS = ("True", "False", "true", "false")


def feature_findings(case: Case, fix: Sequence[Part]) -> Iterator[Finding]:
    """`fix` holds the parts that change code and are not charged as a whole."""
    if case.reference is None and not (case.reruns and case.prompt.text):
        return  # Any of it may be the feature itself.
    read: set[str] = set()
    stored: set[str] = set()
    calls: Calls = {}
    had: set[str] = set()
    for part in fix:
        read.update(name.strip('"') for name in part.new.having(Role.MEMBER, Role.STRING))
        stored |= part.new.having(Role.STORED) | (part.new.variables if part.kind == "function" else set())
        _add_calls(part, calls)
        had.update(name for name, _, _ in _switches(part.old))
    for part in fix:
        features = [
            *_parameters(case, part, calls),
            *_new_switches(case, part, had),
            *_constant_switch(part, stored),
            *_unread_attributes(case, part, read),
        ]
        for name, what, line in features:
            if not _is_asked_for(case, name):
                reason = f"adds {what}, which the task does not ask for"
                yield found("unasked_feature", part.diff.path, 1, reason, part.line_of(line))


def _is_asked_for(case: Case, name: str) -> bool:
    return case.calls_for(name) or (case.reference is None and case.prompt.says(*pieces(name)))


def _add_calls(part: Part, calls: Calls) -> None:
    """Enter each call in a part, with the number of its arguments and the names among them."""
    declared = part.after.line - 1 if part.after and part.kind == "function" else -1
    opened: list[tuple[str, int, set[str]]] = []
    previous = Token("", 0, Role.OTHER)
    for token in part.new.tokens:
        if token.text in ("(", "[", "{"):
            is_declaration = previous.text == part.name and (previous.line == declared or _has_flag(part))
            opened.append(("" if is_declaration else previous.text, 1, set()))
        elif opened and token.text in (")", "]", "}"):
            name, count, words = opened.pop()
            calls.setdefault(name, []).append((count - (previous.text == "("), words))
        elif opened and token.text == ",":
            name, count, words = opened.pop()
            opened.append((name, count + 1, words))
        elif opened:
            opened[-1][2].add(token.text)
        previous = token


def _has_flag(part: Part) -> bool:
    """Whether a function gains a parameter that is off by default, which a recursive call only hands on."""
    if not (part.before and part.after):
        return False
    return part.after.signature.count("False") + part.after.signature.count("false") > (
        part.before.signature.count("False") + part.before.signature.count("false")
    )


def _parameters(case: Case, part: Part, calls: Calls) -> Iterator[tuple[str, str, int]]:
    """New parameters that none of the changed code passes."""
    model = case.counterpart(part)
    expected = model.after if model and model.after else part.before
    if part.after is None or expected is None:
        return
    fresh = [name for name in part.after.parameters if name not in expected.parameters]
    more = len(part.after.parameters) - len(expected.parameters)
    for name in fresh[max(0, len(fresh) - more) :]:
        if not _is_passed(part.after, name, calls):
            yield name, f"the parameter `{name}` to {part.title}", part.after.line - 1


def _is_passed(function: Definition, parameter: str, calls: Calls) -> bool:
    """Whether some call gives the parameter, by its place or by its keyword."""
    place = function.parameters.index(parameter) + 1 - (function.parameters[0] in ("self", "cls"))
    return any(
        count >= place or parameter in keywords for count, keywords in calls.get(called_as(function), [])
    )


def _new_switches(case: Case, part: Part, had: set[str]) -> Iterator[tuple[str, str, int]]:
    seen = set(had)
    for name, what, line in _switches(part.new):
        if name not in seen and not case.baseline_names(name, part.diff.path):
            yield name, what, line
        seen.add(name)


def _switches(code: Code) -> Iterator[tuple[str, str, int]]:
    """The environment variables that code reads, and the command-line options that it declares."""
    tokens = code.tokens
    for at, token in enumerate(tokens):
        if token.role not in NAMES:
            continue
        following = tokens[at + 1 : at + 6]
        if token.text.isupper() and code.text[at - 2 : at + 3] == ("$", "{", token.text, ":", "-"):
            yield token.text, f"the environment switch {token.text}", token.line
        elif token.text in _READS_ENVIRONMENT:
            name = _environment_variable(following)
            if name:
                yield name, f"the environment switch {name}", token.line
        elif token.text in _DECLARES_OPTION:
            for name in _strings(following):
                if name.startswith("--"):
                    yield name, f"the option {name}", token.line


def _strings(tokens: Sequence[Token]) -> list[str]:
    return [token.text.strip('"') for token in tokens if token.role is Role.STRING]


def _environment_variable(following: Sequence[Token]) -> str:
    """The name after `environ.get(`, `env::var(` or `process.env.`."""
    names = _strings(following[:4]) + [token.text for token in following[:2] if token.role is Role.MEMBER]
    return next((name for name in names if name.isupper() or "." in name.strip(".")), "")


def _constant_switch(part: Part, stored: set[str]) -> Iterator[tuple[str, str, int]]:
    """A new constant that is true or false for good, so that one branch on it is dead."""
    if part.after and part.is_added and part.kind == "variable" and part.name not in stored:
        is_constant = part.name.isupper() or not {"const", "final"}.isdisjoint(part.new.text)
        if is_constant and part.new.text[-2:-1] == ("=",) and part.new.text[-1] in _TRUTHS:
            yield part.name, f"the switch {part.name}", part.after.line - 1


def _unread_attributes(case: Case, part: Part, read: set[str]) -> Iterator[tuple[str, str, int]]:
    owner = part.after.owner if part.after else None
    if owner is None or owner.has_bases or not case.paths:
        return  # A base class may read it.
    tokens = part.new.tokens
    for holder, token in zip(tokens, tokens[2:], strict=False):
        name = token.text
        if holder.text in ("self", "this") and token.role is Role.STORED and name in part.gained - read:
            read.add(name)  # It is named once.
            if name not in part.new.having(Role.NAME) and not case.baseline_names(name, part.diff.path):
                yield name, f"the attribute `{name}` that nothing reads", token.line
