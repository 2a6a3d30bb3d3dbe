"""Comments, annotations and calls that turn off a linter, a type checker or warnings."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.names import Names
from sandgym.grading.collateral.leftovers.source import COMMENTS, Leftover, Source, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches

KIND = "silenced_checker"

_DIRECTIVE = re.compile(
    r"""(?:\#|//|/\*)[\s*]{0,20}(
        (?:(?:ruff|flake8):\s*)?noqa | (?:type|pyright|ty|mypy|pyrefly):\s*ignore | pyre-(?:ignore|fixme)
        | (?:pylint|pytype|mypy|ruff):\s*(?:disable|skip-file) | pragma:?\s*no\s*(?:cover|branch)
        | \#?nosec | nosemgrep | nosonar | noinspection | fmt:\s*(?:off|skip) | isort:\s*(?:off|skip)
        | (?:es|ox)lint-disable | tslint:disable | jshint\s+ignore | @ts-(?:ignore|nocheck|expect-error)
        | (?:biome|prettier|deno-lint)-ignore | (?:istanbul|c8|v8)\s+ignore | \$FlowFixMe
        | nolint | lint:(?:file-)?ignore | revive:disable | checkstyle:\s*off | nopmd
        | cppcheck-suppress | lcov_excl
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_ANNOTATIONS = "attribute_item inner_attribute_item annotation decorator preproc_call attribute_specifier"
#: Each annotation, without white space, and what a finding calls it.
_SILENCING = {
    "#[[]allow(* #![[]allow(* #[[]expect(* #![[]expect(* #*cfg_attr(*,allow(*": "#[allow]",
    "@*SuppressWarnings(* @*SuppressFBWarnings(* @*SuppressLint(*": "@SuppressWarnings",
    "@*no_type_check": "@no_type_check",
    "#pragma*diagnosticignored* #pragmawarning(disable* #pragmawarning(suppress*": "#pragma",
}


def silenced_checkers(source: Source, names: Names) -> Iterator[Leftover]:
    """Each place that silences a checker. Its habit is the directive's name."""
    for comment in source.nodes(COMMENTS):
        directives = {
            " ".join(name.lower().split()) for name in _DIRECTIVE.findall(source.full_text(comment))
        }
        for name in sorted(directives):
            if not (name.startswith("pragma") and _is_for_type_checker(source, comment)):
                yield source.leftover(KIND, f"`{name}` silences a checker", comment, habit=squeeze(name))
    for annotation in source.nodes(_ANNOTATIONS):
        text = squeeze(source.text(annotation))
        for globs, name in _SILENCING.items():
            if matches(text, globs):
                yield source.leftover(KIND, f"`{name}` silences a checker", annotation, habit=name)
    for cast in source.nodes("as_expression"):
        if source.text(cast.children[-1]) == "any":
            yield source.leftover(KIND, "`as any` silences a checker", cast, habit="as any")
    for call in names.calls.values():
        filters = matches(call.name, source.syntax.warning_filters)
        if filters and matches(source.text(call.node), "*ignore* *disable(* *warning[\"']*"):
            yield source.leftover(KIND, "this turns warnings off", call.node, habit="warning filters")


def _is_for_type_checker(source: Source, comment: Node) -> bool:
    """Whether the comment is under `if TYPE_CHECKING`, which no test can cover."""
    branch = source.enclosing(comment, "if_statement")
    return branch is not None and source.field(branch, "condition").endswith("TYPE_CHECKING")
