"""Errors that the reference lets through, and that the fix turns into a result without a word."""

from collections.abc import Iterator
from dataclasses import replace

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.branches import RAISES, Branch, branches, statements
from sandgym.grading.collateral.leftovers.change import texts_of
from sandgym.grading.collateral.leftovers.errors import (
    caught_types,
    drops_go_error,
    is_broad,
    passes_on,
    returns_result,
)
from sandgym.grading.collateral.leftovers.names import Names
from sandgym.grading.collateral.leftovers.output import function_name
from sandgym.grading.collateral.leftovers.source import Leftover, Source, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.grading.collateral.surplus.fix import Fix
from sandgym.languages.nodes import CALLS, arguments, callee, children, field, words

KIND = "swallowed_error"

_REASON = "this hides an error that the task does not ask to hide"
#: Errors that are the usual way to say "there is none" or "stop".
_ABSENCES = (
    "*KeyError *IndexError *LookupError Stop*Iteration *NotFound* *Exists* *DoesNotExist *NoSuch* *Empty "
    "*Interrupt* *Cancel*"
)
_TELLS_SOMEONE = "*log* *warn* *report* *print* console.*"
#: Calls that only spell a default.
_CONSTRUCTORS = {"list", "dict", "set", "tuple", "str", "int", "float", "emptyList", "empty", "of", "String"}
#: The words of a Go or Rust block that passes an error on.
_FAILURE_WORDS = "err Err* errors *Errorf panic Fatal* bail unreachable exit Exit"
_RUST_FALLIBLE = "parse from_str* from_utf8 try_from try_into read read_* open"
_RUST_DEFAULTS = ("unwrap_or", "unwrap_or_default", "ok", "or")


def silent_fallbacks(fix: Fix) -> list[Leftover]:
    """Handlers beyond the reference's. One that stands in for a check of the reference is free."""
    suspects = []
    for fallback in fix.surplus(_fallbacks):
        error, _, guarded = fallback.text.partition(" ")
        # Asking for forgiveness is an ordinary edge case, except around a line that the reference has bare.
        is_edge_case = fallback.excused and guarded not in fix.reference.added_lines
        if not (is_edge_case or error in fix.case.prompt.words):
            suspects.append(fallback)
    if not suspects or _is_the_whole_fix(fix, suspects):
        return []
    free = fix.spare_branches + max(0, fix.reference.growth(_handlers) - fix.reference.growth(_fallbacks))
    by_handler = {}
    for fallback in suspects:
        by_handler[fallback.path, fallback.lines.start] = fallback
    return list(by_handler.values())[free:]


def _is_the_whole_fix(fix: Fix, fallbacks: list[Leftover]) -> bool:
    """Whether a handler was widened, or added with its `try`, and nothing else changed."""
    if fix.agrees_in_a_file:
        return False
    handler = fallbacks[0]
    rewritten: set[str] = set()
    size = 0
    for file in fix.work.files:
        rewritten.update(map(squeeze, file.diff.removed))
        size += file.diff.size
    rewritten -= fix.work.added_lines | {""}
    if rewritten:
        return size == 1 and rewritten.pop().lstrip("}").startswith(("except", "catch"))
    return size <= len(handler.lines) + 1


def _handlers(source: Source) -> Iterator[Leftover]:
    for handler in source.nodes(source.syntax.handlers):
        yield source.leftover("", "", handler)


def _fallbacks(source: Source) -> Iterator[Leftover]:
    """One for each type of error that is hidden. Handlers for every error are leftovers, and not listed."""
    if source.language == "go":
        yield from _go_fallbacks(source)
    elif source.language == "rust":
        yield from _rust_fallbacks(source)
    elif source.has(source.syntax.handlers, source.root) or b"suppress" in source.data:
        yield from _narrow_handlers(source)


def _narrow_handlers(source: Source) -> Iterator[Leftover]:
    names = Names(source)
    for handler in source.nodes(source.syntax.handlers):
        if is_broad(source, names, handler) or passes_on(source, handler, names.calls, set()):
            continue
        guarded = field(source.parent(handler), "body")
        if not _recovers(source, handler, guarded or handler):
            yield from _for_each_type(source, handler, caught_types(source, handler), guarded)
    for call in names.calls.values():
        block = source.enclosing(call.node, "with_statement")
        if call.name.endswith("suppress") and block is not None and "Exception" not in words(call.node):
            yield from _for_each_type(source, call.node, call.arguments, field(block, "body"))


def _recovers(source: Source, handler: Node, guarded: Node) -> bool:
    """Whether a handler reports the error, or works the result out in another way than the old code did."""
    tried = set(words(guarded)) | _CONSTRUCTORS
    for call in source.nodes(source.syntax.calls, handler):
        if matches(".".join(callee(call)).lower(), _TELLS_SOMEONE):
            return True
        if call.type in CALLS and not tried.issuperset(callee(call)[-1:]) and not source.was_removed(call):
            return True
    return False


def _for_each_type(source: Source, node: Node, types: list[Node], guarded: Node | None) -> Iterator[Leftover]:
    steps = statements(guarded or node)
    for error in list(map(source.text, types)) or [""]:
        error = squeeze(error).rpartition(".")[2]
        leftover = replace(source.leftover(KIND, _REASON, node), text=error)
        if matches(error, _ABSENCES) and len(steps) == 1:
            leftover = replace(leftover, text=f"{error} {squeeze(source.text(steps[0]))}", excused=True)
        yield leftover


def _go_fallbacks(source: Source) -> Iterator[Leftover]:
    for branch in branches(source):
        test = squeeze(source.text(branch.condition))
        if test == "err==nil" and branch.alternative is None:
            following = branch.node.next_named_sibling
            is_hidden = following is None or not _fails(source, following)
        else:
            is_hidden = test == "err!=nil" and not _fails(source, branch.body)
            is_hidden = is_hidden and not drops_go_error(source, branch.node)
        if is_hidden:
            yield source.leftover(KIND, _REASON, branch.node)


def _rust_fallbacks(source: Source) -> Iterator[Leftover]:
    for call in source.nodes("call_expression"):
        chain = callee(call)
        if len(chain) < 2 or chain[-1] not in _RUST_DEFAULTS or not matches(chain[-2], _RUST_FALLIBLE):
            continue
        is_passed_on = source.parent(call).type in ("try_expression", "expression_statement")
        if not (is_passed_on or returns_result(source, call)):
            yield source.leftover(KIND, _REASON, call)
    for arm in source.nodes("match_arm"):
        value = field(arm, "value")
        if value is None or not matches(squeeze(source.field(arm, "pattern")), "Err(_*) Err(..)"):
            continue
        if squeeze(source.text(value)) not in ("{}", "()") and not _fails(source, value):
            yield source.leftover(KIND, _REASON, arm)


def defaulted_lookups(fix: Fix) -> list[Leftover]:
    """`table.get(key, 0)` in place of the reference's `table[key]`, which raises."""
    lookups = fix.added(_defaulted_lookups)
    if not lookups or fix.spare_branches:
        return []
    modelled = "\n".join(fix.reference.added_lines)
    written = "\n".join(fix.work.added_lines)
    return [each for each in lookups if each.text in modelled and each.text not in written]


def _defaulted_lookups(source: Source) -> Iterator[Leftover]:
    for call in source.nodes("call"):
        table, _, method = source.field(call, "function").rpartition(".")
        if method == "get" and len(arguments(call)) == 2 and not source.has("identifier", arguments(call)[1]):
            lookup = squeeze(f"{table}[{source.text(arguments(call)[0])}]")
            yield replace(source.leftover(KIND, _REASON, call), text=lookup)


def _fails(source: Source, block: Node) -> bool:
    """Whether code raises, or returns an error as Go, Rust and C do."""
    if source.has(RAISES, block):
        return True
    code = words(block)
    if source.language in ("c", "cpp"):
        return code[-3:] == ("return", "-1", "}") or code[-2:] == ("return", "-1")
    if source.language not in ("go", "rust"):
        return False
    return any(matches(word, _FAILURE_WORDS) for word in code)


def lost_errors(fix: Fix) -> list[Leftover]:
    """Checks that fail in the reference, and that give a made-up result in the work."""
    quiet = fix.added(_quiet_branches)
    if not quiet:
        return []
    failing = texts_of(fix.reference.after(_failing_branches))
    for file in fix.work.files:
        if not fix.case.in_reference(file.diff.path):
            failing |= texts_of(file.before(_failing_branches))
    lost = failing - texts_of(fix.work.after(_failing_branches))
    return [branch for branch in quiet if branch.text in lost]


def _quiet_branches(source: Source) -> Iterator[Leftover]:
    for branch in branches(source):
        if not (_is_changed(source, branch) and children(branch.body)):
            continue
        if not (source.has(source.syntax.calls, branch.body) or _fails(source, branch.body)):
            yield _by_condition(source, branch)


def _is_changed(source: Source, branch: Branch) -> bool:
    lines = source.lines(branch.body)
    return len(lines) <= 5 and not source.changed.isdisjoint(lines)


def _failing_branches(source: Source) -> Iterator[Leftover]:
    for branch in branches(source):
        steps = statements(branch.body)
        if steps and _fails(source, steps[-1]):
            yield _by_condition(source, branch)


def _by_condition(source: Source, branch: Branch) -> Leftover:
    function = source.enclosing(branch.node, source.syntax.functions)
    name = function_name(source, function or branch.node)
    leftover = source.leftover(KIND, "this gives a result where an error is due", branch.node)
    return replace(leftover, text=f"{name} {squeeze(source.text(branch.condition))}")
