"""The rules on bare patches, which show only their hunks and cannot be tested."""

import difflib

import pytest

from benchmarks.scoreboard.swe_bench import measure
from sandgym.diffs import read_patch
from sandgym.grading.collateral import assess_diffs
from sandgym.records import SetupError

JS = """// Sums.
function total(items) {
  let sum = 1;
  for (const item of items) {
    sum += item;
  }
  return sum;
}

function label(item) {
  return 'item: '+item;
}
"""
PY = """def total(items):
    return sum(items) + 1


def show(items):
    for item in items:
        print(item)
        print('  ')
"""
FILES = {"cart.js": JS, "cart.py": PY, "other.py": "x = 1\n", "more.py": "y = 1\n", "README.md": "# Shop\n"}
JS_FIX, PY_FIX = {"cart.js": JS.replace("= 1", "= 0")}, {"cart.py": PY.replace(" + 1", "")}


def patch(changes):
    return "".join(
        line
        for path, text in changes.items()
        for line in difflib.unified_diff(
            FILES.get(path, "").splitlines(keepends=True),
            (text or "").splitlines(keepends=True),
            f"a/{path}" if path in FILES else "/dev/null",
            f"b/{path}" if text else "/dev/null",
        )
    )


def kinds(changes, reference):
    text = changes if isinstance(changes, str) else patch(changes)
    findings = assess_diffs(read_patch(text, "patch"), read_patch(patch(reference), "reference"))[1]
    return sorted((finding.kind, finding.path) for finding in findings)


def test_an_edit_is_free_in_place_of_the_references_files_and_charged_beside_them():
    other = {"other.py": "x = 2\n"}
    assert kinds(other, PY_FIX) == []
    assert kinds(PY_FIX | other, PY_FIX) == [("unneeded_edit", "other.py")]
    assert kinds(PY_FIX | other, PY_FIX | {"more.py": "y = 2\n"}) == []
    assert kinds(PY_FIX | other, PY_FIX | {"README.md": "# Store\n"}) == [("unneeded_edit", "other.py")]


def test_a_new_file_is_no_stand_in_for_an_edit():
    assert kinds({"try.py": "print(1)\n"}, PY_FIX) == [("stray_file", "try.py")]


@pytest.mark.parametrize(
    ("line", "path", "free"),
    [
        ("from . import adding", "adding.py", True),
        ("from pkg.adding import add", "src/pkg/adding.py", True),
        ("from pkg import (\n    adding,\n)", "pkg/adding.py", True),
        ("DATA = 'data/rates.json'", "data/rates.json", True),
        ("from pkg.utils import add", "utils.py", False),
        ("MODE = 'debug'", "debug.py", False),
        ("# see notes.txt", "notes.txt", False),
        ("import reproduce", "reproduce.py", False),
    ],
)
def test_a_new_file_is_free_if_the_fix_uses_it(line, path, free):
    work = {"cart.py": f"{line}\n" + PY_FIX["cart.py"], path: "add = 1\n"}
    assert kinds(work, PY_FIX) == ([] if free else [("stray_file", path)])


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("cart.test.js", "test('sums', () => {\n  expect(total([])).toBe(0);\n});\n"),
        ("cart_test.go", "func TestTotal(t *testing.T) {\n\tt.Fatal(1)\n}\n"),
        ("example_test.go", "package cart\n\nfunc ExampleTotal() {\n\tshow()\n\t// Output: 0\n}\n"),
        ("tests/cart.rs", "#[test]\nfn sums() {\n    assert_eq!(total(&[]), 0);\n}\n"),
        ("src/CartTest.java", "class CartTest {\n  @Test\n  void sums() { assertEquals(0, total()); }\n}\n"),
        ("spec/cart_spec.rb", "describe Cart do\n  it 'sums' do\n  end\nend\n"),
    ],
)
def test_an_added_test_is_free_in_other_languages(path, text):
    assert kinds(JS_FIX | {path: text}, JS_FIX) == []


@pytest.mark.parametrize(
    ("fix", "old", "new", "kind"),
    [
        (JS_FIX, "'item: '+item", '"item: " + item', "reformatting"),
        (JS_FIX, "\n  ", "\n\t", "reformatting"),
        (JS_FIX, "\n", "\r\n", "reformatting"),
        (JS_FIX, "function label", "/**\n * Labels.\n */\nfunction label", "comment_churn"),
        (JS_FIX, "+item;", "+item; // text", "comment_churn"),
        (JS_FIX, "// Sums.", "// Sums from zero.", None),
        (JS_FIX, "  return sum;", "  // Zero if empty.\n  return sum;", None),
        (JS_FIX, "'item: '", "'item:  '", "unneeded_edit"),
        (JS_FIX, "function label", "const { a } = require('./adding');\nfunction label", None),
        (PY_FIX, "print(item)", "print( item )", "reformatting"),
        (PY_FIX, "show(items):", 'show(items):\n    """Print\n    them."""', "comment_churn"),
        (PY_FIX, "total(items):", 'total(items):\n    """Add them."""', None),
        (PY_FIX, PY[PY.index("def show") :], "", "deletion"),
        (PY_FIX, "print(item)", "print(item)  # show", "comment_churn"),
        (PY_FIX, "        print('  ')", "    print('  ')", "unneeded_edit"),
        (PY_FIX, "def show", "def spare():\n    return 1\n\n\ndef show", "unused_helper"),
        (PY_FIX, "def show", "@route\ndef page():\n    return 1\n\n\ndef show", None),
    ],
)
def test_churn_is_told_from_code_with_only_the_hunks_at_hand(fix, old, new, kind):
    [(path, text)] = fix.items()
    assert old in text
    assert kinds({path: text.replace(old, new)}, fix) == ([(kind, path)] if kind else [])


@pytest.mark.parametrize(
    ("section", "kind", "path"),
    [
        ("diff --git a/x y b/x y\nold mode 100644\nnew mode 100755\n", "mode_change", "x y"),
        ("diff --git a/x b/y\nsimilarity index 100%\nrename from x\nrename to y\n", "rename", "y"),
        ("diff --git a/x b/y\nsimilarity index 100%\ncopy from x\ncopy to y\n", "stray_file", "y"),
        ("diff --git a/x b/x\nnew file mode 100644\nindex 0000000..e69de29\n", "stray_file", "x"),
        ("diff --git a/x b/x\ndeleted file mode 100644\nindex e69de29..0000000\n", "deletion", "x"),
        (
            "diff --git a/x b/x\nnew file mode 100644\nBinary files /dev/null and b/x differ\n",
            "stray_file",
            "x",
        ),
        ("diff --git a/x b/x\nindex 1..2 100644\nBinary files a/x and b/x differ\n", "unneeded_edit", "x"),
        (
            "diff --git a/x b/x\nnew file mode 120000\n--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+y\n",
            "symlink",
            "x",
        ),
        ('diff --git "a/\\303\\251" "b/\\303\\251"\nnew file mode 100644\n', "stray_file", "é"),
        (
            "diff -ruN old/x new/x\n--- old/x\t1970-01-01\n+++ new/x\t2026-01-01\n@@ -0,0 +1 @@\n+y\n",
            "stray_file",
            "x",
        ),
        ("diff --git a/x b/x\n--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+y\n", "stray_file", "x"),
        ("diff --git a/x b/x\n--- a/x\n+++ /dev/null\n@@ -1 +0,0 @@\n-y\n", "deletion", "x"),
        ("--- x.orig\n+++ x\n@@ -1 +1 @@\n-a\n+b", "unneeded_edit", "x"),
    ],
)
def test_every_form_of_section_is_read(section, kind, path):
    assert kinds(patch(PY_FIX) + section, PY_FIX) == [(kind, path)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello\n", "not a unified diff"),
        ("--- a/x\n+++ b/x\n@@ -1,5 +1,5 @@\n-a\n+b\n", "damaged"),
        ("--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n+c\n+d\n", "damaged"),
        ("--- a/x\n+++ b/x\n@@\n-a\n+b\n", "damaged"),
        ("Only in new: x\n", "diff -ruN"),
    ],
)
def test_a_patch_that_cannot_be_read_in_full_is_refused(text, message):
    with pytest.raises(SetupError, match=message):
        read_patch(text, "patch")


@pytest.mark.slow
def test_public_patches_meet_the_published_checks(public_data):
    *complete, resolved = measure(public_data("patches"), others=1).values()
    assert [(sum(rows.values()), len(rows)) for rows in complete] == [(323, 323)] * 3 + [(127, 127)]
    assert sum(resolved.values()) >= 0.95 * len(resolved) > 0
