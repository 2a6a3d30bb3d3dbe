"""Findings about what the fix's own code gains unasked: parameters, switches, options and attributes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.links import called_as
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.switches import Feature, switches
from sandgym.grading.collateral.wording import pieces
from sandgym.languages.code import Code, Role, Token
from sandgym.languages.definitions import Definition
from sandgym.records import Finding

#: A call's arguments, each as its words.
Arguments = list[list[str]]

_TRUTHS = ("True", "False", "true", "false")
_FILLERS = ("add", "append", "extend", "push", "push_back")
_KNOBS = ("option", "optional", "parameter", "argument", "flag", "setting")
_MAX_PARAMETERS = 20
_EQUALITIES = ("==", "===", "!=", "!==")


@dataclass
class _Uses:
    """What all the parts of a fix do with each name."""

    strings: set[str] = field(default_factory=set)
    stored: Counter[str] = field(default_factory=Counter)
    """How often each is assigned, other than as a variable of a module or class."""
    calls: dict[str, list[Arguments]] = field(default_factory=dict)
    mentions: Counter[str] = field(default_factory=Counter)
    comparisons: Counter[str] = field(default_factory=Counter)
    """How often each is compared with a string."""
    writes: Counter[str] = field(default_factory=Counter)
    """How often each is assigned, added to or declared global, which reads nothing."""
    old_switches: set[str] = field(default_factory=set)

    def add(self, part: Part) -> None:
        self.strings.update(name.strip('"') for name in part.new.having(Role.STRING))
        self.old_switches.update(switch.name for switch in switches(part.old))
        if part.kind == "function":
            self.stored.update(part.new.variables)
        text = part.new.text
        for at, token in enumerate(part.new.tokens):
            self.mentions[token.text] += 1
            self.writes[token.text] += _is_written(part.new, at)
            if token.role is Role.STORED:
                self.stored[token.text] += 1
            elif token.role is Role.STRING and at > 1 and text[at - 1] in _EQUALITIES:
                self.comparisons[text[at - 2]] += 1
        for name, arguments in _calls(part):
            self.calls.setdefault(name, []).append(arguments)


def _is_written(code: Code, at: int) -> bool:
    """Whether a token is only given a value, or is the collection of a statement such as `seen.add(item)`."""
    text = code.text
    if text[at - 1] == "global" or code.tokens[at].role in (Role.STORED, Role.BOUND):
        return True
    opening = at
    if at > 1 and text[at - 1] == ".":
        opening = at - 2  # It is reached through `self`.
    starts_statement = code.tokens[opening - 1].line < code.tokens[at].line or not text[opening - 1].strip()
    return starts_statement and text[at + 1 : at + 2] == (".",) and "".join(text[at + 2 : at + 3]) in _FILLERS


def feature_findings(case: Case, fix: Sequence[Part]) -> Iterator[Finding]:
    """`fix` holds the parts that change code and are not charged as a whole."""
    if case.reference is None and not (case.reruns and case.prompt.text):
        return  # Any of it may be the feature itself.
    uses = _Uses()
    for part in fix:
        uses.add(part)
    for part in fix:
        features = [
            *_parameters(case, part, uses),
            *_new_switches(case, part, uses),
            *_constant_switch(part, uses),
            *_idle_attributes(case, part, uses),
            *_unread_state(case, part, uses),
        ]
        for feature in features:
            if not _is_asked_for(case, feature.name):
                reason = f"adds {feature.description}, which the task does not ask for"
                yield found("unasked_feature", part.diff.path, 1, reason, part.line_of(feature.line))


def _is_asked_for(case: Case, name: str) -> bool:
    if case.reference is None:
        return case.calls_for(name) or case.prompt.says(*pieces(name))
    if name in case.reference.names or case.prompt.quotes(name):
        return True
    # A lone word such as "limit" or "strict" may be in the prompt for any reason.
    is_lone_word = name.isidentifier() and len(pieces(name)) == 1
    return case.prompt.spells(name) and (not is_lone_word or case.prompt.says(*_KNOBS))


def _calls(part: Part) -> Iterator[tuple[str, Arguments]]:
    """Each call in a part, with the name before its bracket. The part's own heading is none."""
    awaits_heading = part.kind == "function"
    opened: list[tuple[str, Arguments]] = []
    previous = Token("", 0, Role.OTHER)
    for token in part.new.tokens:
        if token.text in ("(", "[", "{"):
            name = previous.text
            if opened:
                opened[-1][1][-1].append(token.text)
            if awaits_heading and name == part.name:
                name, awaits_heading = "", False
            opened.append((name, [[]]))
        elif opened and token.text in (")", "]", "}"):
            name, arguments = opened.pop()
            yield name, list(filter(None, arguments))
        elif opened and token.text == ",":
            opened[-1][1].append([])
        elif opened:
            opened[-1][1][-1].append(token.text)
        if token.text == "=" and previous.text == part.name:
            awaits_heading = False  # A function that is a variable's value.
        previous = token


def _parameters(case: Case, part: Part, uses: _Uses) -> Iterator[Feature]:
    """New parameters that the changed code leaves at one value."""
    function = part.after
    if function is None or part.kind != "function":
        return
    model = case.counterpart(part)
    expected = (model and model.after) or part.before
    calls = uses.calls.get(called_as(function), [])
    if expected is None and not (calls and case.reference):
        return
    for name in _new_parameters(function, expected)[:_MAX_PARAMETERS]:
        values = _values_passed(part, function, name, calls)
        if _has_default(function, name):
            is_idle = not values
        elif values:
            is_idle = len(values) == 1 and values.issubset(_TRUTHS)
        else:
            is_idle = expected is not None
        if is_idle:
            yield Feature(name, f"the parameter `{name}` to {part.title}", function.line - 1)


def _new_parameters(function: Definition, expected: Definition | None) -> list[str]:
    """Those that a function has more than expected. One that is only renamed is not new."""
    known = ["self", "cls"]
    more = len(function.parameters)
    if expected is not None:
        known += expected.parameters
        more -= len(expected.parameters)
    fresh = [name for name in function.parameters if name not in known]
    return fresh[max(0, len(fresh) - more) :]


def _has_default(function: Definition, parameter: str) -> bool:
    text = [token.text for token in function.code.tokens if token.within != "hint"]
    return parameter in text and text[text.index(parameter) + 1 :][:1] == ["="]


def _values_passed(part: Part, function: Definition, parameter: str, calls: Sequence[Arguments]) -> set[str]:
    """What the calls give for a parameter, by its place or keyword. A recursive call only hands it on."""
    place = function.parameters.index(parameter) - (function.parameters[0] in ("self", "cls"))
    recursive = [arguments for name, arguments in _calls(part) if name == function.name]
    values = set()
    for arguments in calls:
        for at, words in enumerate(arguments):
            if words[:2] == [parameter, "="]:
                words = words[2:]
            elif (at != place or words[1:2] == ["="]) and words[0] not in ("*", "**", "..."):
                continue
            if words != [parameter] or arguments not in recursive:
                values.add(" ".join(words))
    return values


def _new_switches(case: Case, part: Part, uses: _Uses) -> Iterator[Feature]:
    seen = set(uses.old_switches)
    for switch in switches(part.new):
        is_known = switch.name in seen or switch.name in uses.stored
        if not is_known and not case.baseline_names(switch.name, part.diff.path):
            yield switch
        seen.add(switch.name)


def _constant_switch(part: Part, uses: _Uses) -> Iterator[Feature]:
    """A new variable that keeps one truth or one mode for good, so that a branch on it is dead."""
    variable = part.after
    if not (variable and part.is_added and part.kind == "variable") or part.name in uses.stored:
        return
    value = part.new.tokens[-1]
    if part.new.text[-2:-1] != ("=",) and part.new.text[0] != "#define":
        return
    # A typed field of a class may be given another value by its constructor.
    is_field = bool(variable.scope) and any(token.within == "hint" for token in part.new.tokens)
    is_mode = value.role is Role.STRING and 0 < uses.comparisons[part.name] == uses.mentions[part.name] - 1
    if is_mode or (value.text in _TRUTHS and (part.name.isupper() or not is_field)):
        yield Feature(part.name, f"the switch {part.name}", variable.line - 1)


def _unread_state(case: Case, part: Part, uses: _Uses) -> Iterator[Feature]:
    """New variables and fields that the fix keeps up to date, and that nothing reads."""
    if not (case.reference and case.paths and part.after) or part.kind not in ("variable", "type"):
        return
    if part.after.owner and part.after.owner.has_bases:
        return
    for token in part.new.tokens:
        name = token.text
        is_new_field = part.kind == "type" and not part.is_added and name in part.gained
        is_new = is_new_field or (part.is_added and name == part.name)
        # Its declaration is the one mention that need not count as a write.
        unread = uses.mentions[name] - uses.writes[name] <= (token.role is not Role.BOUND)
        is_kept = is_new and uses.mentions[name] > 1 and uses.writes[name] and name not in uses.strings
        if is_kept and unread and not case.baseline_names(name, part.diff.path):
            uses.strings.add(name)  # It is named once.
            yield Feature(name, f"the variable `{name}` that nothing reads", token.line)


def _idle_attributes(case: Case, part: Part, uses: _Uses) -> Iterator[Feature]:
    """New attributes that nothing reads, or that are set to a truth once and for all."""
    if not (case.paths and part.after and part.after.owner) or part.after.owner.has_bases:
        return  # A base class may read it.
    tokens, text = part.new.tokens, part.new.text
    seen = set()
    for at, token in enumerate(tokens[2:], 2):
        name = token.text
        if text[at - 2] not in ("self", "this") or token.role is not Role.STORED:
            continue
        if name in seen or name not in part.gained:
            continue
        seen.add(name)
        is_unread = uses.mentions[name] == uses.writes[name]
        is_fixed = uses.stored[name] == 1 and "".join(text[at + 2 : at + 3]) in _TRUTHS
        is_fixed = is_fixed and part.name in ("__init__", "constructor")
        if (
            name not in uses.strings
            and (is_unread or is_fixed)
            and not case.baseline_names(name, part.diff.path)
        ):
            uses.strings.add(name)  # It is named once.
            if is_unread:
                yield Feature(name, f"the attribute `{name}` that nothing reads", token.line)
            else:
                yield Feature(name, f"the switch `{name}`", token.line)
