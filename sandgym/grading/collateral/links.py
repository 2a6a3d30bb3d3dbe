"""Follows a fix from the parts that the task calls for to those that have to change with them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.reference import Reference
from sandgym.languages.code import Role
from sandgym.languages.definitions import Definition

#: Methods that a language calls in pairs, so that one needs the other.
_PARTNERS = (
    {"__eq__", "__ne__", "__hash__"},
    {"__lt__", "__le__", "__gt__", "__ge__", "__eq__"},
    {"__enter__", "__exit__"},
    {"__aenter__", "__aexit__"},
    {"__iter__", "__next__"},
    {"__getstate__", "__setstate__", "__reduce__"},
    {"__copy__", "__deepcopy__"},
    {"equals", "hashCode"},
    {"Len", "Less", "Swap"},
)
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "constructor")


def is_called_implicitly(definition: Definition) -> bool:
    """Whether the language calls a method, so that no code need name it."""
    name = definition.name
    is_special = name.endswith("__") or name.startswith(("operator", "~"))
    is_known = name in ("toString", "equals", "hashCode", "String", "Error", "fmt")
    return is_special or is_known or is_constructor(definition)


def is_constructor(definition: Definition) -> bool:
    return definition.name in (*_CONSTRUCTORS, *definition.scope[-1:])


def called_as(definition: Definition) -> str:
    """The name that a caller writes."""
    return definition.scope[-1] if definition.scope and is_constructor(definition) else definition.name


class Links:
    """The parts of a change that alter code, indexed by the names that tie them to each other.

    Given a `reference`, what it does too leads nowhere: it is complete without such consequences.
    """

    def __init__(self, parts: Iterable[Part], reference: Reference | None = None) -> None:
        self._reference = reference
        self._named: defaultdict[str, list[Part]] = defaultdict(list)
        self._removed: defaultdict[str, list[Part]] = defaultdict(list)
        self._gaining: defaultdict[str, list[Part]] = defaultdict(list)
        self._losing: defaultdict[str, list[Part]] = defaultdict(list)
        self._using: defaultdict[str, list[Part]] = defaultdict(list)
        self._storing: defaultdict[str, list[Part]] = defaultdict(list)
        self._members: defaultdict[Definition | None, list[Part]] = defaultdict(list)
        self._of: dict[Definition | None, Part] = {}
        for part in parts:
            if part.is_cosmetic or part.is_test or part.kind == "import":
                continue
            if part.definition:
                self._of[part.definition] = part
                self._members[part.definition.owner].append(part)
                self._named[part.name].append(part)
            if part.is_removed:
                self._removed[part.name].append(part)
            if part.is_added and part.name:
                continue  # A new definition is justified by its users, never by what it uses.
            for index, names in (
                (self._gaining, part.gained),
                (self._losing, part.lost),
                (self._using, set(part.old.names) & set(part.new.names)),
                (self._storing, _new_state(part)),
            ):
                for name in names:
                    index[name].append(part)
        self._named.pop("", None)
        self._removed.pop("", None)

    def involved(self, roots: Iterable[Part]) -> set[Part]:
        """`roots`, and all that they lead to."""
        found = set(roots)
        queue = [part for part in found if not (part.is_cosmetic or part.is_test or part.kind == "import")]
        followed: set[int] = set()
        while queue:
            for group in self._neighbours(queue.pop()):
                if id(group) in followed:
                    continue
                if len(group) > 1:  # Only the indexes' own lists are longer, and they stay alive.
                    followed.add(id(group))
                fresh = [part for part in group if part not in found]
                found.update(fresh)
                queue += fresh
        return found

    def _neighbours(self, part: Part) -> Iterator[Sequence[Part]]:
        model = self._reference.counterpart(part) if self._reference else None
        gained, lost = part.gained, part.lost
        if model:
            gained, lost = gained - model.gained, lost - model.lost
        elif self._reference and part.definition is None:
            gained = gained - self._reference.names
        for name in gained - {part.name}:
            yield self._named.get(name, ())  # What it starts to use.
            yield self._storing.get(name, ())  # What keeps that up to date.
        for name in lost:
            yield self._removed.get(name, ())
        for name in _new_state(part) - (_new_state(model) if model else set()):
            yield self._gaining.get(name, ())
        if part.definition is None and self._changes_a_heading(part):
            for name in part.defined_names:
                yield from (index.get(name, ()) for index in (self._using, self._gaining, self._losing))
        if part.definition and (part.name or part.kind == "frame"):
            if model is None or _interface(model) != _interface(part):
                yield from self._users(part, part.definition)
            for other in self._kin(part, part.definition):
                yield [other]

    def _changes_a_heading(self, part: Part) -> bool:
        """Whether a hunk renames a definition or changes its signature, where the reference does not."""
        old, new = part.headings
        gone = set(old) - set(new)
        model = self._reference.diffs.get(part.diff.path) if self._reference else None
        return bool(gone.difference(model.removed if model else ()))

    def _users(self, part: Part, definition: Definition) -> Iterator[Sequence[Part]]:
        """The parts that must follow when a definition comes, goes or changes its signature."""
        if part.is_added:
            yield self._gaining.get(part.name, ())
        elif part.is_removed:
            yield self._losing.get(part.name, ())
        elif part.before and part.before.signature != definition.signature:
            yield self._using.get(called_as(definition), ())
            if not is_constructor(definition):
                yield self._named.get(part.name, ())  # Its declarations and overrides.

    def _kin(self, part: Part, definition: Definition) -> Iterator[Part]:
        """What comes and goes with a definition: its class, its partners, and the members that it needs."""
        owner = self._of.get(definition.owner)
        if owner and (owner.is_added or owner.is_removed):
            yield owner
        for partners in _PARTNERS:
            if part.name in partners:
                yield from (other for other in self._members[definition.owner] if other.name in partners)
        for member in self._members.get(definition, ()):
            if part.is_removed or (part.is_added and _comes_with_its_class(member)):
                yield member


def _comes_with_its_class(member: Part) -> bool:
    new = member.after
    if new is None or new.owner is None:
        return False
    return new.kind != "function" or new.owner.has_bases or is_called_implicitly(new)


def _interface(part: Part) -> tuple[str, ...] | None:
    return part.after.signature if part.after else None


def _new_state(part: Part) -> set[str]:
    """The attributes or fields that a part starts to assign or declare."""
    if part.kind == "type" and part.before:
        return part.gained
    return part.new.having(Role.STORED) - part.old.having(Role.STORED)
