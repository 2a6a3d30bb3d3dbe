"""Findings about a fix that does by hand what the reference gets from an existing function."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.copies import definitions_near
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.definition_rules import is_called_for
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.wording import pieces
from sandgym.languages.code import Code
from sandgym.languages.definitions import Definition
from sandgym.records import Finding

#: A helper was pasted if this share of the runs of tokens in its body came into other code.
_PASTED = 0.6
_RUN = 3
_MIN_RUNS = 7
#: A helper was written again if this share of its names and values came into other code.
_REWRITTEN = 0.5
#: The most helpers that are looked up.
_MAX_HELPERS = 20
#: How a definition may show in a file. They spare us from parsing the many files that only use a name.
_OPENINGS = ("def {}(", "function {}(", "func {}(", "fn {}", "{} = ", " {}(")
_LOOPS = {"for", "while", "loop"}
_ORDERINGS = {"<", ">", "<=", ">="}
_OPERATORS = {"+", "-", "*", "/", "//", "%", *_ORDERINGS}
#: Functions of the standard libraries that it takes a comparison to write again.
_CHOICES = {"min", "max", "abs", "clamp", "isspace", "isdigit", "isalpha"}
#: And those that it takes a loop to.
_WALKS = {
    *("sum", "sort", "sorted", "reverse", "reversed", "join", "split", "strip", "trim", "trimspace", "count"),
    *("lower", "tolower", "tolowercase", "upper", "toupper", "touppercase", "contains", "includes", "equals"),
    *("index", "indexof", "lastindex", "lastindexof", "rfind", "replace", "replaceall", "startswith"),
    *("endswith", "hasprefix", "hassuffix", "strlen", "strcmp", "strchr", "strrchr", "memcpy", "memset"),
    *("gcd", "pow", "divmod", "accumulate", *_CHOICES),
}


def rewritten_helpers(case: Case, parts: Sequence[Part]) -> Iterator[Finding]:
    """`parts` holds the changed and new functions that differ from the reference's."""
    helpers = [part for part in parts if part.is_added and not is_called_for(case, part)]
    shunned = _shunned_names(case, parts)[:_MAX_HELPERS]
    if case.reference and _CHOICES.isdisjoint(shunned):
        for part in filter(_picks_an_argument, helpers):
            reason = f"{part.title} does by hand what the standard `min` or `max` does"
            yield found("duplicate_function", part.diff.path, part.size, reason, part.line)
    for name in shunned:
        original = _definition_of(case, parts[0], name)
        if original is None:
            for part in helpers:
                if _rewrites_builtin(part, name):
                    reason = f"{part.title} does by hand what the standard `{name}` does"
                    yield found("duplicate_function", part.diff.path, part.size, reason, part.line)
            continue
        for part in parts:
            if _inlines(case, part, original) or (part in helpers and _stands_in_for(part, original)):
                reason = f"{part.title} repeats the work of {original.title} in {original.source.path}"
                yield found("duplicate_function", part.diff.path, len(original.lines), reason, part.line)


def _shunned_names(case: Case, parts: Sequence[Part]) -> list[str]:
    """What the reference uses more often in a function than the fix does, and the fix nowhere anew."""
    names: set[str] = set()
    for part in parts:
        model = case.counterpart(part)
        if model:
            names |= set(model.new.names - part.new.names) - {model.name}
    for part in parts:
        names -= part.gained
    return sorted(filter(str.isidentifier, names))


def _definition_of(case: Case, near: Part, name: str) -> Definition | None:
    """The baseline's nearest function or table of this name."""
    for opening in _OPENINGS:
        for each in definitions_near(case, near, [opening.format(name)]):
            is_reusable = each.kind == "function" or (each.kind == "variable" and not each.scope)
            if each.name == name and is_reusable and not _is_removed(case, each):
                return each
    return None


def _is_removed(case: Case, function: Definition) -> bool:
    """Whether the fix removes a function, so that its body may rightly go elsewhere."""
    for diff in case.diffs:
        if diff.path == function.source.path:
            return any(part.is_removed and part.name == function.name for part in case.parts(diff))
    return False


def _inlines(case: Case, part: Part, original: Definition) -> bool:
    """Whether most of a helper's body, or of its names and values, came into a function."""
    body = _runs(original.code, skip=len(original.signature))
    written = _runs(part.new) - _runs(part.old)
    if len(body) >= _MIN_RUNS and len(body & written) >= _PASTED * len(body):
        return True
    terms = _terms(original.code) - _terms(case.expected_code(part)) - _terms(part.old) - {original.name}
    shared = terms & _terms(part.new)
    return len(shared) >= max(2, _REWRITTEN * len(terms))


def _stands_in_for(part: Part, original: Definition) -> bool:
    """Whether a new function takes as many arguments as a helper, and has something of its work or name."""
    assert part.after is not None
    if original.kind != "function" or _arity(part.after) != _arity(original):
        return False
    ours, theirs = part.new, original.code
    if (_terms(ours) & _terms(theirs)) or set(pieces(part.name)) & set(pieces(original.name)):
        return True
    operators = _OPERATORS.intersection(theirs.text)
    return bool(operators) and operators == _OPERATORS.intersection(ours.text)


def _arity(function: Definition) -> int:
    return len(set(function.parameters) - {"self", "cls"})


def _rewrites_builtin(part: Part, name: str) -> bool:
    """Whether a new function does with a loop or a bare comparison what a well-known function does."""
    word = "".join(pieces(name))
    if word in _WALKS and word in "".join(pieces(part.name)) and not _calls_a_library(part):
        return True
    if not _LOOPS.isdisjoint(part.new.text):
        return word in _WALKS and not _calls_a_library(part)
    compares = not _ORDERINGS.isdisjoint(part.new.text)
    compares = compares or (word.startswith("is") and "==" in part.new.text)
    return word in _CHOICES and compares and not _calls_a_library(part)


def _picks_an_argument(part: Part) -> bool:
    """Whether a function only gives the lesser or greater of its two arguments. C has none that does."""
    if part.after is None or len(part.after.parameters) != 2 or part.diff.path.endswith((".c", ".h", ".go")):
        return False
    words = Counter(token.text for token in part.new.tokens if token.within != "hint")
    # Each is declared, compared and given back, and nothing else is worked with.
    is_chosen = all(words[name] == 3 for name in part.after.parameters)
    is_bare = _terms(part.new) <= {part.name} and not {"0", "1", "true", "false", "True", "False"} & set(
        words
    )
    return is_chosen and is_bare and len(_OPERATORS & set(words)) == 1 and not _ORDERINGS.isdisjoint(words)


def _calls_a_library(part: Part) -> bool:
    text = part.new.text
    basic = {part.name, "len", "range", "size", "length", "append", "push", "charAt", "isspace", "ord", "chr"}
    for word, following in itertools.pairwise(text):
        if following == "(" and word in part.new.names and word not in basic:
            return True
    return False


def _terms(code: Code) -> set[str]:
    """The names, strings and numbers that tell what code is about."""
    terms = set(code.names) | set(filter(str.isdigit, code.text))
    for token in code.tokens:
        if token.within == "hint":
            terms.discard(token.text)
    return terms - {"self", "0", "1", ""}


def _runs(code: Code, skip: int = 0) -> set[tuple[str, ...]]:
    words = []
    for word in code.shape[skip:]:
        if word.startswith("$") or word in ("self", "this"):
            words.append("$")
        elif word.strip() and word != "return":
            words.append(word)
    return {tuple(words[at : at + _RUN]) for at in range(len(words) - _RUN + 1)}
