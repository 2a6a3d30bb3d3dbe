"""Code that is weighed against the reference: fallbacks, guards, examples, knobs, helpers and comments."""

import random
import re
import textwrap

import pytest

from tests.grading.collateral.folders import assessed, edited, kinds

PROMPT = 'With 25 posts at 10 a page, the archive "news.old" loses its last page.'
#: Each file has a place for additions at its top, and one in the function that is fixed.
FILES = {
    "py": "{top}def pages(name, total, per):\n{body}    return {result}\n",
    "js": "{top}export function pages(name, total, per) {{\n{body}    return {result};\n}}\n",
    "go": "package p\n{top}func pages(name string, total, per int) (int, error) {{\n"
    "{body}    return {result}, nil\n}}\n",
    "rs": "{top}pub fn pages(name: &str, total: u32, per: u32) -> u32 {{\n{body}    {result}\n}}\n",
    "java": "class P {{\n{top}  int pages(String name, int total, int per) {{\n"
    "{body}    return {result};\n  }}\n}}\n",
    "c": "{top}int pages(char *name, int total, int per) {{\n{body}    return {result};\n}}\n",
    "cpp": "{top}int pages(std::string name, int total, int per) {{\n{body}    return {result};\n}}\n",
}
RIGHT = "(total + per - 1) / per"
MESS = {
    "swallowed_error": [
        ("py", "try:\n    per = int(per)\nexcept ValueError:\n    per = 10"),
        ("py", "try:\n    per = sizes[name]\nexcept (KeyError, TypeError):\n    pass"),
        ("py", "with suppress(OSError):\n    save(name)"),
        ("py", "try:\n    check(per)\nexcept OverflowError:\n    return total / per"),
        ("py", "if not isinstance(total, int):\n    return 0"),
        ("js", "if (typeof total !== 'number') return 0;"),
        ("js", "try { per = JSON.parse(per); } catch { per = 1; }"),
        ("java", "try { check(per); } catch (ArithmeticException e) { return 0; }"),
        ("cpp", "try { check(per); } catch (const std::out_of_range&) { return 0; }"),
        ("go", "if err := check(per); err != nil {\n    per = 1\n}"),
        ("rs", "let per = name.parse().unwrap_or(per);"),
        ("rs", "let per = match check(per) { Ok(n) => n, Err(_) => 1 };"),
    ],
    "unasked_feature": [
        ("py", "if name is None:\n    raise ValueError\nif not isinstance(per, int):\n    raise TypeError"),
        ("py", "total = int(total)\nper = int(per)"),
        ("py", "assert total >= 0\nassert per > 0"),
        ("py", "check(name or '', total or 0, float(per))"),
        ("js", "check(name?.length ?? 0, Number(per));"),
        ("js", "if (!name) return 0;\nif (total == null) return 0;\nif (per === undefined) return 0;"),
        ("c", "if (name == NULL) return 0;\nif (!per) return 0;\nif (total < 0) return 0;"),
        ("c", "#ifdef WHOLE_PAGES\nper = 1;\n#endif"),
        ("rs", 'if cfg!(feature = "whole") { return 1; }'),
        ("py", "warnings.warn('pages rounds up', DeprecationWarning)"),
        ("py", "if name:\n    return total / per"),
    ],
    "special_case": [
        ("py", "if total == 25 and per == 10:\n    return 3"),
        ("py", "if (total, per) == (25, 10):\n    return 3"),
        ("py", "if name == 'news.old':\n    total += per"),
        ("js", "switch (total) { case 25: return 3; }"),
        ("go", 'if strings.HasSuffix(name, "news.old") {\n    return 3, nil\n}'),
        ("rs", "if total == 25 { return 3; }"),
        ("java", 'if ("news.old".equals(name)) { return 3; }'),
        ("c", 'if (!strcmp(name, "news.old")) return 3;'),
    ],
    "comment_churn": [
        ("py", "# Previously this rounded down."),
        ("py", "# The count was too low, and now it is right."),
        ("py", '"""Counts pages. This function used to round down."""'),
        ("go", "// Hmm, let me round up here."),
        ("rs", "// BUG FIX: round up"),
        ("java", "// Check the size\ncheck(per);\n// Check the total\ncheck(total);\n// Return the count"),
        ("c", "/* ======== */\n/* Rounding */\n/* ======== */"),
    ],
}
TIDY = [
    (
        "py",
        "if per < 1:\n    raise ValueError\nif total < 0:\n    raise ValueError\nif not total:\n    return 1",
    ),
    ("py", "if not isinstance(per, int):\n    raise TypeError"),
    ("py", "if name is None:\n    return 0\nif per is None:\n    per = 10"),
    ("py", "try:\n    per = sizes[name]\nexcept KeyError:\n    pass"),
    ("py", "try:\n    per = int(per)\nexcept ValueError:\n    per = parse_words(per)"),
    ("py", "try:\n    check(per)\nexcept ValueError as error:\n    raise PagingError(name) from error"),
    ("py", "assert per > 0"),
    ("py", "if per == 1:\n    return total"),
    ("py", "if name == 'drafts':\n    return 0"),
    ("py", "if total == 25:\n    raise ValueError"),
    ("py", "# A page that was previously counted is no longer empty."),
    ("py", "# This is used to round up, so a partial page counts."),
    ("py", "# Previously seen pages, and those that were read by now, still count."),
    ("py", "# The function used to count, if the user asks for it."),
    ("py", "# Added to the total after this edit."),
    ("js", "if (name === null || typeof name !== 'string') throw new TypeError('name');"),
    ("js", "if (name.length === 2) return 1;"),
    ("go", "if err := check(per); err != nil {\n    return 0, ErrSize\n}"),
    ("rs", "let per = sizes.get(name).unwrap_or(per);"),
    ("c", "if (name == NULL) return -1;"),
]


def project(suffix, body="", top="", result=RIGHT):
    text = FILES[suffix].format(top=top, body=textwrap.indent(body and body + "\n", "    "), result=result)
    return {f"lib/paging.{suffix}": text}


def charged(suffix, body="", *, top="", result=RIGHT, modelled="", prompt=PROMPT):
    before = project(suffix, result="total / per")
    return kinds(before, project(suffix, body, top, result), project(suffix, modelled), prompt=prompt)


@pytest.mark.parametrize(("kind", "suffix", "body"), [(kind, *row) for kind in MESS for row in MESS[kind]])
def test_surplus_is_charged_unless_the_reference_has_it(kind, suffix, body):
    assert kind in charged(suffix, body)
    assert charged(suffix, body, modelled=body, result=RIGHT + " + 0") == []


@pytest.mark.parametrize(("suffix", "body"), TIDY)
def test_a_further_edge_case_and_its_reason_are_free(suffix, body):
    assert charged(suffix, body) == []


def test_a_handler_is_free_in_place_of_a_check_as_the_whole_fix_or_on_request():
    handler = "try:\n    per = int(per)\nexcept ValueError:\n    return 0"
    assert charged("py", handler, modelled="if not per.isdigit():\n    return 0") == []
    assert charged("py", handler, prompt="It fails with a ValueError.") == []
    before = project("py", "per = int(per)")
    assert kinds(before, project("py", handler), project("py", "per = number(per)")) == []


def test_an_error_that_the_reference_keeps_may_not_become_a_result():
    check = "if per < 1:\n    raise ValueError('no size')"
    before, reference = project("py", check, result="total / per"), project("py", check)
    assert kinds(before, project("py", "if per < 1:\n    return 0"), reference) == ["swallowed_error"]
    assert kinds(before, project("py", "if per < 1:\n    return refuse(per)"), reference) == []


def test_what_the_reference_uses_bare_needs_no_probe_and_no_default():
    assert charged("py", "per = getattr(name, 'size', 1)", modelled="per = name.size") == ["unasked_feature"]
    assert charged("py", "per = sizes.get(name, 1)", modelled="per = sizes[name]") == ["swallowed_error"]
    assert charged("py", "per = sizes.get(name, 1)") == []


def test_with_no_reference_it_takes_more_checks_to_make_a_pile():
    checks = [f"if not isinstance({name}, int):\n    raise TypeError" for name in ("total", "per", "name")]
    before = project("py", result="total / per")
    for count, expected in (2, []), (3, ["unasked_feature"]):
        findings = assessed(before, project("py", "\n".join(checks[:count])), None)[1]
        assert [finding.kind for finding in findings] == expected


@pytest.mark.parametrize(
    ("suffix", "top", "body"),
    [
        ("py", "MODE = 'up'\n", "if MODE == 'down':\n    per = 1"),
        ("py", "calls = 0\n", "global calls\ncalls += 1"),
        ("py", "def _size(per, least=1):\n    return per + least\n", "per = _size(per)"),
        ("go", "var Whole = false\n", "if Whole {\n    per = 1\n}"),
        (
            "rs",
            "fn size(per: u32, one: bool) -> u32 { if one { 1 } else { per } }\n",
            "let per = size(per, false);",
        ),
        ("java", "  private int calls;\n", "calls++;"),
    ],
)
def test_a_knob_that_nothing_turns_and_state_that_nothing_reads(suffix, top, body):
    assert charged(suffix, body, top=top) == ["unasked_feature"]


def test_a_parameter_is_not_asked_for_by_words_scattered_over_the_prompt():
    before, reference = project("py", result="total / per"), project("py")
    work = {path: edited(text, "per):", "per, last_archive=None):") for path, text in reference.items()}
    assert kinds(before, work, reference, prompt=PROMPT) == ["unasked_feature"]
    assert kinds(before, work, reference, prompt="It should take the last archive.") == []


def test_a_function_is_not_asked_for_by_one_word_of_the_prompt():
    spare = "def archive(posts):\n    return posts\n\n\n"
    assert charged("py", top=spare) == ["unused_helper"]
    assert charged("py", top=spare, prompt="Add `archive` too.") == []


def test_a_table_may_gain_only_the_entries_that_are_asked_for():
    def table(*names):
        return {"sizes.py": "SIZES = {\n" + "".join(f'    "{name}": 1,\n' for name in names) + "}\n"}

    before, reference = table("small"), table("small", "large")
    assert kinds(before, table("small", "large", "big"), reference) == ["unasked_feature"]
    assert kinds(before, table("small", "large", "big"), reference, prompt="Add large, or big.") == []


def test_a_small_fix_may_have_helpers_but_no_machinery():
    helpers = "def _up(a, b):\n    return a + b - 1\n\n\ndef _over(a, b):\n    return a / b\n\n\n"
    assert charged("py", top=helpers, result="_over(_up(total, per), per)") == []
    machine = "class Rounder:\n    def apply(self, a, b):\n        return (a + b - 1) / b\n\n\n"
    assert charged("py", top=machine, result="Rounder().apply(total, per)") == ["excess_lines"]


@pytest.mark.parametrize(
    ("helper", "use", "expected"),
    [
        ("", "not post.draft and post.date is not None and post.date < now", ["duplicate_function"]),
        ("def _shown(post, now):\n    return post.date < now\n", "_shown(post, now)", ["duplicate_function"]),
        ("", "post.published", []),
    ],
)
def test_a_helper_that_the_reference_calls_is_not_written_again(helper, use, expected):
    live = (
        "def is_live(post, now):\n    return not post.draft and post.date is not None and post.date < now\n"
    )
    listing = "def listed(posts, now):\n    return [post for post in posts if {}]\n"
    before = {"posts.py": live + listing.format("post")}
    reference = {"posts.py": live + listing.format("is_live(post, now)")}
    assert kinds(before, {"posts.py": live + listing.format(use) + helper}, reference) == expected


def test_a_standard_function_may_be_done_without_but_not_written_again():
    larger = "def larger(a, b):\n    return a if a > b else b\n\n\n"
    assert charged("py", "per = larger(per, 1)", top=larger, modelled="per = max(per, 1)") == [
        "duplicate_function"
    ]
    assert charged("py", "per = larger(per, 1)", top=larger) == ["duplicate_function"]
    assert charged("py", "if per < 1:\n    per = 1", modelled="per = max(per, 1)") == []


def test_the_fixs_own_function_may_not_be_laid_out_anew():
    old = "check(name, 'a')\ncheck(total, 'b')"
    wrapped = "check(\n    name,\n    'a',\n)\ncheck(total, 'b')"
    before, reference = project("py", old, result="total / per"), project("py", old)
    assert kinds(before, project("py", wrapped), reference) == ["reformatting"]
    assert kinds(before, project("py", old.replace("'", '"')), reference) == []
    assert kinds(before, project("py", "if per:\n" + textwrap.indent(wrapped, "    ")), reference) == []


def test_stripped_line_ends_and_the_references_own_correction_are_free():
    other = "\n\n    \ndef first():\n    \n    \n    return 1  # From a to n\n"
    before = {"a.py": "def last():\n    return 14  # From a to n\n" + other}
    fixed = "def last():\n    return 15  # From a to o\n"
    reference = {"a.py": fixed + other}
    assert kinds(before, {"a.py": fixed + other.replace("    \n", "\n")}, reference) == []
    assert kinds(before, {"a.py": fixed + other.replace("to n", "to o")}, reference) == []
    assert kinds(before, {"a.py": fixed + other.replace("to n", "to z")}, reference) == ["comment_churn"]


@pytest.mark.parametrize("suffix", FILES)
def test_code_with_pieces_missing_is_still_scored(suffix):
    draw = random.Random(suffix)
    rows = [row for rows in MESS.values() for row in rows] + TIDY
    bodies = [body for language, body in rows if language == suffix] + ["switch (per) { case : ; }"]
    for _ in range(15):
        pieces = re.split(r"(\W)", "\n".join(draw.choices(bodies, k=4)))
        body = "".join(piece for piece in pieces if draw.random() > 0.08)
        penalty, _ = assessed(project(suffix, result="0"), project(suffix, body), project(suffix))
        assert 0 <= penalty < 1


def test_with_no_reference_an_edit_does_not_free_the_layout_beside_it():
    before = {
        "a.py": "def fixed():\n    return 1\n\n\ndef label(item):\n    text = 'a'+item\n    return text\n"
    }
    relaid = edited(before["a.py"], "return 1", "return 2", "'a'+item", '"a" + item')
    penalty = assessed(before, {"a.py": relaid}, None)[0]
    assert (
        assessed(before, {"a.py": edited(relaid, "return text", "return text * 1")}, None)[0] >= penalty > 0
    )
