"""What examples depend on and the visible tests lack: imports, helpers, fixtures, tables and data."""

import ast
import copy
import posixpath
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from sandgym.diffs import diff_of
from sandgym.languages.python import names
from sandgym.records import Edit
from sandgym.tasks.generate.slicing import rows_in, without_old_rows
from sandgym.tasks.mine.dropping import DroppedError, Reason
from sandgym.tasks.mine.examples import Example, looped_names, put_rows_on_lines, with_notes
from sandgym.tasks.mine.probing import Notes
from sandgym.tasks.mine.suites import Suite, SuiteEntry, is_set_up, is_test_function, test_modules, words

_NOT_DATA = ("requirements", "readme", "license", ".git")


class Surroundings:
    """The hidden tests' definitions, beside those of the `visible` ones. `changed` lists hidden files."""

    def __init__(self, hidden: Suite, visible: Suite, changed: Collection[str], notes: Notes) -> None:
        self._hidden = hidden
        self._visible = visible
        self._changed = changed
        self._notes = notes
        self._modules = set(test_modules(hidden.files))

    def needed_by(self, examples: Sequence[Example]) -> list[SuiteEntry]:
        """What to show beside `examples`, in the order of the files."""
        needed = set(self.failing_on_import())
        for example in examples:
            reached = self._reached(example)
            new = [one for one in reached if not one.is_import and not self._visible.has(one)]
            named = set().union(*map(names, example.steps), *(names(one.node) for one in new))
            imports = [one for one in reached if one.is_import and one.names & named - {"pytest"}]
            files = {example.test.path, *(one.path for one in new)}
            needed.update(new, (one for one in imports if one.path in files))
        needed = {one for one in needed if not is_test_function(one.node)}
        return sorted(needed, key=lambda one: (one.path, one.node.lineno, one.text))

    def words_reached(self, examples: Sequence[Example]) -> set[str]:
        """The names that `examples` use by way of helpers, old or new."""
        reached = {one for example in examples for one in self._reached(example)}
        return words(*(one.node for one in reached if not one.is_import))

    def failing_on_import(self) -> Iterator[SuiteEntry]:
        """The statements that keep a test file from being imported. Of an import, only the new names."""
        for path in sorted({path for (path, _), note in self._notes.items() if note.kind == "load"}):
            for definition in self._hidden.definitions(path):
                note = self._notes.get((path, definition.node.lineno))
                is_old_import = definition.is_import and self._visible.has(definition)
                if note and note.kind == "load" and not is_old_import:
                    yield definition

    def code(self, definitions: Sequence[SuiteEntry], examples: Sequence[Example]) -> str:
        """The definitions of one file, as code."""
        tables = looped_names(*(step for example in examples for step in example.steps))
        body: list[ast.stmt] = []
        classes: dict[str, ast.ClassDef] = {}
        with_members = {definition.owner_name for definition in definitions}
        for definition in definitions:
            if isinstance(definition.node, ast.ClassDef) and definition.node.name in with_members:
                continue
            node = self._shortened(definition, tables)
            if definition.owner is None:
                _append_joining_imports(body, node)
                continue
            if definition.owner_name not in classes:
                shell = classes[definition.owner_name] = copy.copy(definition.owner)
                shell.body = []
                body.append(shell)
            classes[definition.owner_name].body.append(node)
        return ast.unparse(ast.Module(body, [])).strip()

    def data(self) -> dict[str, str]:
        """The new text of each changed data file, by its path."""
        texts = {}
        for path in filter(self._is_data, self._changed):
            diff = diff_of(Edit(path, self._visible.files.get(path), self._hidden.files[path]))
            if diff.opaque or not _is_well_formed(diff.added_text):
                raise DroppedError(Reason.UNSTATED, f"The tests' data file {path} is not text.")
            if diff.is_new or diff.added_text:
                texts[path] = diff.added_text
        return texts

    def _is_data(self, path: str) -> bool:
        """Python is data too if no test imports it and it lies apart from the tests."""
        folder, name = posixpath.split(path)
        if not name.endswith(".py"):
            return not name.lower().startswith(_NOT_DATA) and not name.endswith(".pyi")
        if name in ("conftest.py", "__init__.py") or path in self._modules:
            return False
        is_typing_check = "typ" in posixpath.basename(folder)
        return not is_typing_check and folder not in map(posixpath.dirname, self._modules)

    def _reached(self, example: Example) -> list[SuiteEntry]:
        """The definitions that the example names, that those name in turn, and that act unasked."""
        lineage = {name for path, own in example.classes for name in self._hidden.lineage(path, own)}
        mentioned = example.words
        if "self" in mentioned:
            mentioned |= lineage
        waiting = list(self._within_reach(example, lineage))
        reached: list[SuiteEntry] = []
        while found := [one for one in waiting if one.is_implicit or one.names & mentioned]:
            waiting = [one for one in waiting if one not in found]
            mentioned |= words(*(one.node for one in found if not one.is_import))
            reached += found
        return reached

    def _within_reach(self, example: Example, lineage: set[str]) -> Iterator[SuiteEntry]:
        own_files = {example.test.path, *(path for path, _ in example.classes)}
        imported: set[str] = set()
        for path in own_files:
            imported |= words(*(one.node for one in self._hidden.definitions(path) if one.is_import))
        for path in sorted({*own_files, *self._changed}):
            is_other_module = path in self._modules and path not in own_files
            if self._is_data(path) or (is_other_module and _module_name(path) not in imported):
                continue
            for definition in self._hidden.definitions(path):
                if not is_test_function(definition.node) and definition.owner_name in {"", *lineage}:
                    yield definition

    def _shortened(self, definition: SuiteEntry, tables: set[str]) -> ast.stmt:
        node = copy.copy(definition.node)
        if isinstance(node, ast.Assign):
            if definition.names & tables:
                earlier = [one.node for one in self._visible.namesakes(definition)]
                node.value = without_old_rows(node.value, rows_in(*earlier))
            put_rows_on_lines(node)
        elif is_set_up(node):
            node.body = with_notes(copy.deepcopy(node.body), definition.path, self._notes, [])
        elif isinstance(node, ast.ClassDef):
            node.body = [self._shortened(replace(definition, node=member), set()) for member in node.body]
        return node


def _append_joining_imports(body: list[ast.stmt], node: ast.stmt) -> None:
    match body[-1:], node:
        case [ast.ImportFrom() as last], ast.ImportFrom(module, aliases, level) if (
            last.module == module and last.level == level
        ):
            last.names = last.names + aliases
        case _:
            body.append(node)


def _module_name(path: str) -> str:
    return posixpath.basename(path).removesuffix(".py")


def _is_well_formed(text: str) -> bool:
    return text.encode(errors="replace").decode() == text
