import argparse
import inspect

import pytest

from sandgym.languages.python import parse
from sandgym.tasks.generate.mutations import mutations, replacements

HEAD = "def f(a, b):\n    "


def bodies(body, kind):
    source = f"{HEAD}{body}\n"
    return {m.apply(source).removeprefix(HEAD).strip() for m in mutations(source) if m.kind == kind}


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("comparison", "return (a) <= (b)", {"return (a) < (b)"}),
        ("comparison", "return a is not b", {"return a is b"}),
        ("comparison", "return a in b", {"return a not in b"}),
        ("arithmetic", "return a+b", {"return a-b"}),
        ("arithmetic", "a += b", {"a = b", "a -= b"}),
        ("logic", "return a and b", {"return a or b"}),
        ("lost-condition", "return a and b", {"return a", "return b"}),
        ("negation", "return not a", {"return a"}),
        ("negation", "if a: pass", {"if not a: pass"}),
        ("constant", "return a[3]", {"return a[2]", "return a[4]"}),
        ("constant", "return True", {"return False"}),
        ("swapped-branches", "return a if c else b", {"return b if c else a"}),
        ("loop-exit", "for c in a: break", {"for c in a: continue"}),
        ("wrong-function", "return min(a.keys())", {"return max(a.keys())", "return min(a.values())"}),
        ("lost-call", "return sorted(a.strip())", {"return a.strip()", "return sorted(a)"}),
        ("swapped-arguments", "return g(a, 'é')", {"return g('é', a)"}),
        ("wrong-variable", "return g(a)", {"return g(b)"}),
        ("lost-argument", "return g(a, key=b)", {"return g(a)"}),
        ("lost-statement", "a.sort()\n    return a", {"return a"}),
    ],
)
def test_each_kind_changes_only_its_own_span(kind, body, expected):
    assert bodies(body, kind) == expected


def test_only_code_that_a_call_runs_is_mutated():
    source = (
        "LIMIT = 1 + 2\n@cache(3)\ndef f(a: int | None = 4):\n"
        "    '''1 + 1'''\n    b: int | str = f'{a + 5}'  # 6 < 7\n    return b\n"
    )
    assert mutations(source) == []


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_line_ends_marks_and_wide_characters_do_not_shift_a_span(mark, newline):
    source = mark + "def f(a): return 'é😀' + a\n\x0c\ndef g(a):\n    return '\u2028' == a\n".replace(
        "\n", newline
    )
    assert {m.apply(source) for m in mutations(source)} == {
        source.replace("+", "-"),
        source.replace("==", "!="),
    }


@pytest.mark.parametrize(
    "source", ["print 'two'", "\0", "x = " + "(" * 5000, "x = " + "1+" * 100_000 + "1"], ids=range(4)
)
def test_source_that_does_not_parse_has_no_mutations(source):
    assert mutations(source) == []


def test_each_fault_in_real_code_can_be_planted_and_undone_by_replacing_text():
    source = inspect.getsource(argparse.HelpFormatter)
    found = mutations(source)
    assert len(found) > 300
    for mutation in found:
        good, bad = replacements(source, mutation)
        broken = mutation.apply(source)
        assert (source.count(good), broken.count(bad)) == (1, 1)
        assert source.replace(good, bad) == broken != source
    sample = found[::5]
    assert sum(parse(mutation.apply(source)) is not None for mutation in sample) > 0.95 * len(sample)
