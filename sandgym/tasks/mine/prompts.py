"""Writes a mined task's prompt. A test that fails before the fix decides success only if this states it."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sandgym.grading.runners.results import Overlay, file_of
from sandgym.tasks.mine.changes import CommitChange, laid_over
from sandgym.tasks.mine.dropping import DroppedError, Reason
from sandgym.tasks.mine.examples import Example, example_of
from sandgym.tasks.mine.fixes import Fix, Name
from sandgym.tasks.mine.headlines import headline
from sandgym.tasks.mine.probing import Notes
from sandgym.tasks.mine.prose import changelog_note, is_changelog, summary
from sandgym.tasks.mine.suites import Function, Suite, SuiteEntry, is_test_function, tables_of, words
from sandgym.tasks.mine.surroundings import Surroundings

MAX_PROMPT = 10_000
_FILES_NAMED = 3
_GUIDE = (
    "The examples below must hold, and so must other cases of the same kind. A `# now:` comment tells what "
    "the step above it gives or raises at present. A name that is not defined here means what it does in the "
    "test file named. An existing test that contradicts an example may be updated to agree with it. All "
    "else that works now must go on working."
)


class Prompt(NamedTuple):
    """`request` says what is wanted, in words. `details` has the names and the examples."""

    request: str
    details: str
    names: frozenset[str]

    @property
    def text(self) -> str:
        return f"{self.request}\n\n{self.details}"


class Statement:
    """What can be said of a change. `failing` and `passing` are test ids, by how they end before the fix.

    Attributes:
        stated: The ids of the tests that have an example.
        withheld: The ids of those that need one, and cannot have it.
    """

    def __init__(
        self, change: CommitChange, failing: Collection[str], passing: Collection[str], notes: Notes
    ) -> None:
        position = change.position
        self._change = change
        self._notes = notes
        self._hidden, self._visible = Suite(change.test_side()), Suite(position.start)
        self._surroundings = Surroundings(self._hidden, self._visible, sorted(change.hidden()), notes)
        self._fix = Fix(position.start, {**position.solution, **change.source})
        self._examples: list[Example] = []
        self._problem = DroppedError(Reason.UNSTATED, f"No function is found for {min(failing)}.")
        self.stated: set[str] = set()
        self.withheld = set(failing)
        for test, ids in self._by_function(failing).items():
            self._state(test, ids)
        if not self.stated:
            raise self._problem
        self._state_those_that_pass_by_chance(passing)
        self._check_imports()

    def prompt(self, reference: Overlay, broken: Collection[str] = ()) -> Prompt:
        """The prompt, once the `reference` is known, and the test files that are `broken` even with it."""
        position = self._change.position
        fix = Fix(position.start, {**position.solution, **reference})
        definitions = self._surroundings.needed_by(self._examples)
        mentioned = words(*(one.node for one in definitions)).union(*(one.words for one in self._examples))
        withheld = self._fix.new_words - mentioned
        used = fix.public_among(mentioned | self._surroundings.words_reached(self._examples))
        names = [name for name in used if name.signature not in position.stated_names]
        withheld -= {word for name in names for word in words(ast.Constant(name.signature))}
        sections = [
            *_interface(names, withheld),
            _GUIDE + _on_broken_tests(sorted(self._visible.files.keys() & broken)),
            *self._by_file(definitions, withheld),
            *self._data(),
        ]
        signatures = frozenset(name.signature for name in names)
        prompt = Prompt(self._request(names, withheld), "\n\n".join(sections), signatures)
        if len(prompt.text) > MAX_PROMPT:
            raise DroppedError(Reason.TOO_LONG, f"It would have {len(prompt.text):,} characters.")
        quoted = Fix(laid_over(position.start, position.solution), reference).code_quoted_in(prompt.text)
        if quoted:
            raise DroppedError(Reason.QUOTES_FIX, quoted)
        return prompt

    # Choosing the examples

    def _by_function(self, ids: Iterable[str]) -> dict[SuiteEntry, list[str]]:
        by_name = defaultdict(list)
        for test_id in sorted(ids):
            by_name[test_id.partition("[")[0]].append(test_id)
        by_function: dict[SuiteEntry, list[str]] = defaultdict(list)
        for name, cases in by_name.items():
            test = self._hidden.test(name)
            if test:
                by_function[test] += cases
        return by_function

    def _state(self, test: SuiteEntry, ids: list[str]) -> None:
        example = example_of(test, _classes(ids), self._visible, self._notes)
        helpers = self._surroundings.needed_by([example])
        private = self._fix.private_among(example.words | words(*(one.node for one in helpers)))
        if private:
            self._problem = DroppedError(Reason.PRIVATE_NAMES, ", ".join(private))
            self.withheld.update(ids)
        else:
            self._examples.append(example)
            self.stated.update(ids)
            self.withheld.difference_update(ids)

    def _state_those_that_pass_by_chance(self, passing: Collection[str]) -> None:
        """A new test may pass only because a name is missing, as when it expects a `TypeError`."""
        shown = {example.test for example in self._examples}
        in_changed_files = [test_id for test_id in passing if file_of(test_id) in self._change.tests]
        for test, ids in self._by_function(in_changed_files).items():
            if test not in shown and not self._fix.new_words.isdisjoint(_code_words(test)):
                self._state(test, ids)

    def _check_imports(self) -> None:
        """Whatever keeps a test file from being imported has to be shown."""
        shown = {example.test for example in self._examples}
        for definition in self._surroundings.failing_on_import():
            private = self._fix.private_among(words(definition.node))
            if private:
                raise DroppedError(Reason.PRIVATE_NAMES, ", ".join(private))
            if is_test_function(definition.node) and definition not in shown:
                raise DroppedError(Reason.UNSTATED, f"{definition.node.name} keeps its file from loading.")

    # Wording

    def _request(self, names: Sequence[Name], withheld: Collection[str]) -> str:
        note = changelog_note(self._change.diffs(filter(is_changelog, self._change.source)), withheld)
        # The entry for a bug often tells how it was fixed, and one with the commit's subject names it.
        if not names or _letters(self._change.commit.subject) in _letters(note):
            note = ""
        return f"{headline(names, self._in_order(), self._notes)} {note}".rstrip()

    def _in_order(self) -> list[Example]:
        return sorted(self._examples, key=lambda example: (example.test.path, example.test.node.lineno))

    def _by_file(self, definitions: Sequence[SuiteEntry], withheld: Collection[str]) -> list[str]:
        sections = []
        examples = self._in_order()
        for path in sorted({one.path for one in definitions} | {one.test.path for one in examples}):
            is_visible = path in self._visible.files
            sections.append(f"## In the setting of {path}" if is_visible else "## On their own")
            own = [one for one in definitions if one.path == path]
            if own:
                sections.append(_fenced(self._surroundings.code(own, examples)))
            sections += [_example_text(one, withheld) for one in examples if one.test.path == path]
        return sections

    def _data(self) -> list[str]:
        sections = []
        for path, text in self._surroundings.data().items():
            holds = "gains these lines" if path in self._visible.files else "is new, and holds"
            sections.append(f"## The tests' data file {path} {holds}\n\n````\n{text.rstrip()}\n````")
        return sections


def _classes(ids: Iterable[str]) -> list[tuple[str, str]]:
    classes: set[tuple[str, str]] = set()
    for test_id in ids:
        path, *owners, _ = test_id.partition("[")[0].split("::")
        classes.update((path, owner) for owner in owners)
    return sorted(classes)


def _code_words(test: SuiteEntry) -> set[str]:
    found = set()
    for node in ast.walk(test.node):
        match node:
            case ast.Name(word) | ast.Attribute(_, word) | ast.keyword(str(word)):
                found.add(word)
    return found


def _on_broken_tests(paths: Sequence[str]) -> str:
    if not paths:
        return ""
    where = ", ".join(paths) if len(paths) <= _FILES_NAMED else f"{len(paths)} files"
    return f" Some tests in {where} fail for other reasons, and are not graded."


def _interface(names: Sequence[Name], withheld: Collection[str]) -> list[str]:
    lines = []
    for name in names:
        if name.is_new:
            purpose = summary(name.docstring, withheld, most_sentences=1)
            lines.append(f"- `{name.signature}`, a new {name.kind} in {name.path}. {purpose}".rstrip())
        else:
            lines.append(f"- `{name.signature}`, the {name.kind} in {name.path}, with new parameters.")
    return ["\n".join(lines)] if lines else []


def _example_text(example: Example, withheld: Collection[str]) -> str:
    assert isinstance(example.test.node, Function)
    remarks = [summary(ast.get_docstring(example.test.node) or "", withheld, most_sentences=3)]
    if "self" in example.words and example.classes:
        classes = ", ".join(f"`{name}`" for _, name in example.classes)
        remarks.append(f"`self` is {'each of' if len(example.classes) > 1 else 'a'} {classes}.")
    if example.fixtures:
        remarks.append(f"Fixtures: {', '.join(f'`{name}`' for name in example.fixtures)}.")
    if "def example(" in example.code:
        remarks.append("pytest runs `example` as a test.")
    if tables_of(example.test.node) and (example.fixtures or "def example(" in example.code):
        remarks.append("Each case of the loop is run on its own.")
    if "[..." in example.code or "    ...,\n" in example.code:
        remarks.append("`...` stands for the cases that the test file has.")
    remark = " ".join(filter(None, remarks))
    return "\n".join(filter(None, [f"### {example.title}", remark, _fenced(example.code)]))


def _fenced(code: str) -> str:
    return f"```python\n{code}\n```"


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.lower()))
