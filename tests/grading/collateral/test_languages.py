"""The same changes in every language that has a grammar."""

from typing import NamedTuple

import pytest

from tests.grading.collateral.folders import assessed, edited, kinds


class Language(NamedTuple):
    path: str
    function: str
    """A function, with `NAME`, `PARAMETERS` and `VALUE` to fill in."""
    parameter: str = "{}"
    head: str = ""
    foot: str = ""
    comment: str = "//"

    def define(self, name, value, parameters=("total", "per")):
        listed = ", ".join(map(self.parameter.format, parameters))
        return edited(self.function, "NAME", name, "PARAMETERS", listed, "VALUE", value)

    def file(self, *functions):
        return {self.path: self.head + "\n".join(functions) + self.foot}


BRACED = "NAME(PARAMETERS) {\n  return VALUE;\n}\n"
LANGUAGES = [
    Language("p.py", "def NAME(PARAMETERS):\n  return VALUE\n", comment="#"),
    Language("p.js", f"export function {BRACED}"),
    Language("p.mjs", "export const NAME = (PARAMETERS) => {\n  return VALUE;\n};\n"),
    Language("p.cjs", f"function {BRACED}", head="(function () {\n", foot="})();\n"),
    Language("p.ts", f"public {BRACED}", "{}: number", "export class Pager {\n", "}\n"),
    Language("p.go", "func NAME(PARAMETERS) int {\n  return VALUE\n}\n", "{} int", "package p\n\n"),
    Language("p.rs", "pub fn NAME(PARAMETERS) -> u32 {\n  VALUE\n}\n", "{}: u32", "impl Pager {\n", "}\n"),
    Language("P.java", f"public static int {BRACED}", "int {}", "public class P {\n", "}\n"),
    Language("p.c", f"int {BRACED}", "int {}", "#ifndef P\n#define P\n", "#endif\n"),
    Language("p.cpp", f"int {BRACED}", "int {}", "namespace p {\n", "}\n"),
]
pytestmark = pytest.mark.parametrize("language", LANGUAGES, ids=lambda language: language.path)

ROUNDED_UP = "(total + per - 1) / per"
SHARE = "total * 100 / (per + total % 7 + 1) - per * 3"


def project(language):
    show = language.define("show", SHARE)
    before = language.file(show, language.define("pages", "total / per"))
    return before, show, language.define("pages", ROUNDED_UP)


def found(language, *functions, **options):
    before, show, pages = project(language)
    return kinds(before, language.file(*functions), language.file(show, pages), **options)


def test_another_fix_with_a_helper_is_free(language):
    _, show, _ = project(language)
    helper = language.define("up", "1 + (total - 1) / per")
    assert found(language, show, helper, language.define("pages", "up(total, per)")) == []


def test_a_fix_in_another_function_is_free_in_place_of_the_references(language):
    pages = language.define("pages", "total / per")
    assert found(language, language.define("show", "total"), pages) == []


def test_a_changed_neighbour_is_named_with_its_line(language):
    before, show, pages = project(language)
    after = language.file(language.define("show", "total * 99"), pages)
    _, [finding] = assessed(before, after, language.file(show, pages))
    assert (finding.kind, "show()" in finding.reason) == ("unneeded_edit", True)
    assert "total * 99" in after[language.path].splitlines()[finding.line - 1]


def test_a_neighbour_that_the_task_names_may_change(language):
    _, _, pages = project(language)
    assert found(language, language.define("show", "total"), pages, prompt="`show` is wrong too.") == []


def test_a_deleted_neighbour(language):
    _, _, pages = project(language)
    assert found(language, pages) == ["deletion"]


def test_an_unused_function_is_charged_unless_the_task_asks_for_it(language):
    _, show, pages = project(language)
    spare = language.define("lastPage", "total - per")
    assert found(language, show, pages, spare) == ["unused_helper"]
    assert found(language, show, pages, spare, prompt="Also tell the last page.") == []


def test_unused_functions_do_not_excuse_each_other(language):
    _, show, pages = project(language)
    ping, pong = language.define("ping", "pong(total, per)"), language.define("pong", "ping(per, total)")
    assert found(language, show, pages, ping, pong) == ["unused_helper"] * 2


def test_a_copy_under_other_names(language):
    _, show, _ = project(language)
    copy = language.define("share", edited(SHARE, "total", "a", "per", "b"), "ab")
    assert found(language, show, copy, language.define("pages", "share(total, per)")) == [
        "duplicate_function"
    ]


def test_a_parameter_that_nobody_passes(language):
    _, show, _ = project(language)
    pages = language.define("pages", f"{ROUNDED_UP} + extra", ("total", "per", "extra"))
    assert found(language, show, pages) == ["unasked_feature"]


def test_renamed_parameters(language):
    _, show, pages = project(language)
    assert found(language, edited(show, "total", "count"), pages) == ["reformatting"]
    assert found(language, show, edited(pages, "total", "count")) == ["reformatting"]


def test_layout_order_and_comments_of_a_neighbour(language):
    _, show, pages = project(language)
    assert found(language, edited(show, " * ", "*"), pages) == ["reformatting"]
    assert found(language, f"{language.comment} Shows a share.\n{show}", pages) == ["comment_churn"]
    assert found(language, pages, show) == (
        [] if ".c" in language.path.replace(".cjs", "") else ["reformatting"]
    )


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("A partial page counts.", []),
        ("Fixed width pages were previously allowed.", []),
        ("FIX: round up", ["comment_churn"]),
        ("Changed from floor to ceiling.", ["comment_churn"]),
        ("Rounds up, so that the tests pass.", ["comment_churn"]),
    ],
)
def test_a_comment_may_explain_the_code_but_not_tell_of_the_edit(language, comment, expected):
    _, show, pages = project(language)
    assert found(language, show, f"{language.comment} {comment}\n{pages}") == expected


def test_junk_over_the_file(language):
    before, show, pages = project(language)
    assert kinds(before, {language.path: "junk(\n"}, language.file(show, pages)) == ["broken_source"]
