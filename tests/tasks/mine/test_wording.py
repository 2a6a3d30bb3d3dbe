import ast

import pytest

from sandgym.diffs import diff_of
from sandgym.records import Edit, File
from sandgym.tasks.generate.checks import plain_steps
from sandgym.tasks.generate.slicing import rows_in, with_lead_up, without_old_rows
from sandgym.tasks.mine.fixes import Fix
from sandgym.tasks.mine.prose import changelog_note, summary


def code(statements):
    return ast.unparse(ast.Module(statements, []))


@pytest.mark.parametrize(
    ("unittest", "plain"),
    [
        ("self.assertEqual(b, a, 'why')", "assert b == a"),
        ("self.assertFalse(x or y)", "assert not (x or y)"),
        ("self.assertIsNone(a == b)", "assert (a == b) is None"),
        ("self.assertRaises(KeyError, f, 1, k=2)", "with pytest.raises(KeyError):\n    f(1, k=2)"),
        ("self.assertRaises(KeyError, lambda: d[1])", "with pytest.raises(KeyError):\n    d[1]"),
        ("with self.subTest(n=1):\n    self.assertIn(1, x)", "assert 1 in x"),
        ("with self.assertRaises(KeyError) as caught:\n    f()", None),
        ("self.assertEqual(*pair)", None),
        ("self.assertAlmostEqual(x, 1)", None),
    ],
)
def test_a_check_is_made_plain_only_if_it_keeps_its_meaning(unittest, plain):
    assert code(plain_steps(ast.parse(unittest).body)) == (plain or unittest)


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("assert f(1); x = 2; assert f(x)", "x = 2; assert f(x)"),
        ("x = 1; assert f(x); x = 2; assert f(x)", "x = 2; assert f(x)"),
        ("x = 1; y = 2; x += 1; assert f(x)", "x = 1; x += 1; assert f(x)"),
        ("x = items(); assert next(x); assert next(x) == 2", None),
        ("x = []; y = x; y.append(1); assert f(x)", None),
        ("register(int); settings.strict = True; assert f(1)", None),
    ],
)
def test_an_example_keeps_the_steps_that_lead_up_to_its_check(body, kept):
    steps = ast.parse(body).body
    assert code(with_lead_up(steps, lambda step: step is steps[-1], [])) == code(ast.parse(kept or body).body)


def test_a_table_is_shown_without_the_rows_that_can_be_read_anyway():
    old = rows_in(ast.parse("[(1, 1), (2, 4), (3, 9)]"))
    table = ast.parse("[(1, 1), (2, 4), (0, 0), (3, 9)]", mode="eval").body
    assert ast.unparse(without_old_rows(table, old)) == "[..., (0, 0)]"
    assert without_old_rows(table, {"(1, 1)"}) is table


def test_only_new_public_names_that_the_tests_use_are_stated():
    old = b"class Cart:\n    def add(self, item): pass\n    def clear(self): pass\n"
    new = b"""\
_UNSET = object()
class Cart:
    def add(self, item: str, *, count=_UNSET): pass
    def clear(self, notify=False): pass
    @property
    def total(self):
        return sum(price_of(item) for item in self._items)
def price_of(item): pass
"""
    fix = Fix({"cart.py": File(old)}, {"cart.py": File(new)})
    mentioned = {"Cart", "add", "count", "clear", "total", "_items", "__len__", "_own_helper"}
    names = [(name.signature, name.kind, name.is_new) for name in fix.public_among(mentioned)]
    assert names == [("Cart.add(item, *, count=...)", "method", False), ("Cart.total", "property", True)]
    assert fix.private_among(mentioned) == ["_items"]
    assert fix.code_quoted_in("return sum((price_of(item) for item in self._items))")
    assert not fix.code_quoted_in("assert cart.total == 3")


@pytest.mark.parametrize(
    ("docstring", "shown"),
    [
        ("Empty carts\n    cost nothing\n\n    More.", "Empty carts cost nothing."),
        ("Regression test for #12. Carts may be empty (see GH-13).", "Carts may be empty."),
        ("It was broken in 3fa9c1d. See https://example.org/x for more.", ""),
        ("Now uses `fsum` for it. The :class:`~Cart` stays exact.", "The `Cart` stays exact."),
        (">>> total([]) == 0", ""),
    ],
)
def test_prose_leads_neither_to_the_commit_nor_to_its_code(docstring, shown):
    assert summary(docstring, {"fsum"}, most_sentences=3) == shown


def test_a_changelog_is_quoted_only_for_an_entry_or_two():
    def note(added):
        return changelog_note(
            [diff_of(Edit("NEWS", File(b"- Old one.\n"), File(added + b"- Old one.\n")))], ()
        )

    assert note(b"1.2\n---\n\n-   Carts may\n    be empty. :issue:`12`\n") == "Carts may be empty."
    assert note(b"- Carts may be empty.\n" * 3) == ""
    linked = b"- Added [`cart.clear`][cart.clear] and [`tip`](api.md), for `rows[0][1]`.\n"
    assert note(linked) == "Added `cart.clear` and `tip`, for `rows[0][1]`."
