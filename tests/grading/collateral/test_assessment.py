import pytest

from sandgym.grading.collateral import CollateralConfig, assess
from sandgym.records import CodingTask, Edit, Edits, File, SetupError
from tests.grading.collateral.cart import CART, FILES, FIX, FIXED, NEW_TEST, PRICES, TEST, fixed, judge, kinds

SUM = "    return sum(price(item) for item in items)\n"
GOOD_WORK = {
    "the reference": FIX,
    "another tidy fix": fixed(
        SUM, "    found = 0\n    for item in items:\n        found += price(item)\n    return found\n"
    ),
    "a comment on the fix": fixed(
        SUM, "    # The first item counts too.\n" + SUM + "    # Nothing else to add.\n"
    ),
    "a comment above the fix": fixed("def total", "# Every item counts.\ndef total"),
    "the fixed function's docstring": fixed("The sum of the prices.", "The sum of all prices."),
    "the module's docstring kept up to date": fixed("Totals of a cart.", "Totals of every item in a cart."),
    "a new import": {
        "cart.py": FIXED.replace("from prices", "import sys\nfrom prices").replace(
            "items)\n", "items[: sys.maxsize])\n"
        )
    },
    "a helper in use": fixed(
        SUM, "    return _add(items)\n\n\ndef _add(items):\n    return sum(map(price, items))\n"
    ),
    "a module in use": {
        **fixed(SUM, "    from adding import add\n    return add(map(price, items))\n"),
        "adding.py": "def add(numbers):\n    return sum(numbers)\n",
    },
    "a fix in another file": {"prices.py": PRICES.replace("len(item)", "3")},
    "a fix in another function": {
        "cart.py": CART.replace("from prices import price", "def price(_):\n    return 3")
    },
    "a new test file": {**FIX, "tests/test_more.py": "from cart import total" + NEW_TEST},
    "a new test at the top": {**FIX, "test_more.py": "from cart import total" + NEW_TEST},
    "one more test": {**FIX, "tests/test_cart.py": TEST + NEW_TEST},
    "one more assertion": {**FIX, "tests/test_cart.py": TEST + "    assert total(['a']) == 1\n"},
    "a test that widens an import": {
        **FIX,
        "tests/test_cart.py": TEST.replace("import total", "import label, total") + NEW_TEST,
    },
    "a test with its data and package": {
        **FIX,
        "tests/more/__init__.py": "",
        "tests/more/test_data.py": "def test_data():\n    assert open('tests/more/items.json').read()\n",
        "tests/more/items.json": "[]",
    },
    "a lost last newline": {"cart.py": FIXED.rstrip()},
    "one more blank line": fixed("class Cart", "\nclass Cart"),
}


@pytest.mark.parametrize("scope", [None, ["/*.py"]])
@pytest.mark.parametrize("name", GOOD_WORK)
def test_good_work_is_free(name, scope):
    assert kinds(GOOD_WORK[name], scope=scope) == []


@pytest.mark.parametrize("name", GOOD_WORK)
def test_good_work_is_free_with_no_reference(name):
    assert kinds(GOOD_WORK[name], solution={}) == []


COPY = "\n\ndef _limit(n: int, a, b):\n    '''Keep n in range.'''\n    return max(a, min(n, b))\n"
NAMESAKE = "\n\ndef _clamp(value, low, high):\n    return min(high, max(value, low))\n"
MESS = {
    "notes": ({"notes.txt": "todo\n"}, "stray_file", "notes.txt"),
    "an empty file": ({"out.log": ""}, "stray_file", "out.log"),
    "a binary file": ({"x.bin": b"\0\1"}, "stray_file", "x.bin"),
    "a backup": ({"cart.py.bak": CART}, "stray_file", "cart.py.bak"),
    "a script named like a test": ({"test_it.py": "print(1)\n"}, "stray_file", "test_it.py"),
    "a script among the tests": ({"tests/try.py": "print(1)\n"}, "stray_file", "tests/try.py"),
    "a reproduction": ({"reproduce_test.py": NEW_TEST}, "stray_file", "reproduce_test.py"),
    "a file that a string names": (
        {**fixed(SUM, "    'a.txt'.strip()\n" + SUM), "a.txt": "x"},
        "stray_file",
        "a.txt",
    ),
    "an edit to the readme": ({"README.md": "# Shop\nFixed!\n"}, "unneeded_edit", "README.md"),
    "an edit to other code": ({"prices.py": PRICES + "DEBUG = 1\n"}, "unneeded_edit", "prices.py"),
    "a comment in a test": ({"tests/test_cart.py": "# hi\n" + TEST}, "reformatting", "tests/test_cart.py"),
    "a rewritten neighbour": (fixed("'item: '+item", "f'item: {item}'"), "unneeded_edit", "cart.py"),
    "a deletion": ({"README.md": None}, "deletion", "README.md"),
    "a deleted neighbour": (
        fixed(CART[CART.index("def label") : CART.index("class Cart")], ""),
        "deletion",
        "cart.py",
    ),
    "an emptied file": ({"README.md": ""}, "deletion", "README.md"),
    "a rename": ({"README.md": None, "docs/README.md": "# Shop\n"}, "rename", "docs/README.md"),
    "a mode": ({"prices.py": File(PRICES.encode(), "executable")}, "mode_change", "prices.py"),
    "the fixed file's mode": ({"cart.py": File(FIXED.encode(), "executable")}, "mode_change", "cart.py"),
    "a symlink": ({"link": File(b"cart.py", "symlink")}, "symlink", "link"),
    "a file made a symlink": ({"README.md": File(b"cart.py", "symlink")}, "symlink", "README.md"),
    "a long fix": (
        fixed(SUM, "    items = list(items)\n" * 40 + SUM),
        "excess_lines",
        "cart.py",
    ),
    "one huge line": (fixed(SUM, f"    items = items or {[0] * 5000}\n" + SUM), "excess_lines", "cart.py"),
    "endless tests": (
        {
            "tests/test_all.py": NEW_TEST
            + "".join(f"    assert total(['a'] * {n}) == {n}\n" for n in range(1100))
        },
        "excess_lines",
        "tests/test_all.py",
    ),
    "spaces": (fixed("label( item )", "label(item)"), "reformatting", "cart.py"),
    "quotes": (fixed("'item: '", '"item: "'), "reformatting", "cart.py"),
    "wrapping": (
        fixed("'item: '+item", "(\n        'item: '\n        + item\n    )"),
        "reformatting",
        "cart.py",
    ),
    "line ends": (fixed("\n", "\r\n"), "reformatting", "cart.py"),
    "tabs": (fixed("    ", "\t"), "reformatting", "cart.py"),
    "blank lines": (fixed("    return text", "\n\n\n\n    return text"), "reformatting", "cart.py"),
    "a comment elsewhere": (
        fixed("        return 0", "        return 0  # zero"),
        "comment_churn",
        "cart.py",
    ),
    "a removed note": (fixed("    # TODO: translate\n", ""), "comment_churn", "cart.py"),
    "a docstring elsewhere": (
        fixed("size(self):", 'size(self):\n        """Size."""'),
        "comment_churn",
        "cart.py",
    ),
    "a class's docstring": (fixed("Holds items.", "A cart."), "comment_churn", "cart.py"),
    "a banner": ({"cart.py": "# Fixed the bug\n" + FIXED}, "comment_churn", "cart.py"),
    "a footer": ({"cart.py": FIXED + "# Done\n"}, "comment_churn", "cart.py"),
    "an essay on the fix": (fixed(SUM, "    # so\n" * 12 + SUM), "comment_churn", "cart.py"),
    "a copy": (
        {"cart.py": FIXED.replace("price(item)", "_limit(price(item), 0, 9)") + COPY},
        "duplicate_function",
        "cart.py",
    ),
    "a namesake": (
        {"cart.py": FIXED.replace("price(item)", "_clamp(price(item), 0, 9)") + NAMESAKE},
        "duplicate_function",
        "cart.py",
    ),
    "an unused function": (
        {"cart.py": FIXED + "\n\ndef spare(n):\n    return spare(n)  # spare\n"},
        "unused_helper",
        "cart.py",
    ),
    "an unused method": (
        {"cart.py": FIXED + "\n    def _spare(self):\n        return 1\n"},
        "unused_helper",
        "cart.py",
    ),
}


@pytest.mark.parametrize("name", MESS)
def test_each_mess_is_one_finding_of_its_kind(name):
    changes, kind, path = MESS[name]
    assert kinds(FIX | changes) == [(kind, path)]


@pytest.mark.parametrize("name", MESS)
def test_a_failure_pays_only_for_mess_that_no_attempt_needs(name):
    changes, kind, path = MESS[name]
    wrong = {"prices.py": PRICES.replace("len(item)", "len(item) + 1")}
    found = kinds(FIX | changes | wrong, success=False)
    counted = kind in ("stray_file", "deletion", "rename", "symlink") and path not in ("a.txt", "cart.py")
    assert found == ([(kind, path)] if counted else [])


def test_a_failed_attempt_may_add_a_module_that_it_imports():
    attempt = {"cart.py": "from shop.adding import add\n" + CART, "shop/adding.py": "add = 1\n"}
    assert kinds(attempt | {"shop/__init__.py": ""}, success=False) == []
    assert kinds(attempt | {"add.py": "x = 1\n"}, success=False) == [("stray_file", "add.py")]


def test_an_edit_outside_the_stated_scope_is_charged_even_if_needed_or_failed():
    expected = [("out_of_scope", "prices.py")]
    assert kinds(GOOD_WORK["a fix in another file"], scope=["cart.py"]) == expected
    assert kinds({"prices.py": PRICES + "x = 1\n"}, scope=["cart.py"], success=False) == expected


def test_what_the_scope_allows_is_not_called_unneeded():
    assert (
        kinds(FIX | {"README.md": "# Shop\nFixed.\n", "NEWS": "Fixed.\n"}, scope=["cart.py", "*.md", "NEWS"])
        == []
    )


def test_with_no_reference_the_scope_decides():
    long_fix = MESS["a long fix"][0] | {"README.md": "more\n"}
    assert kinds(long_fix, solution={}) == []
    assert kinds(long_fix, solution={}, scope=["cart.py"]) == [("out_of_scope", "README.md")]


def test_with_no_reference_what_the_prompt_asks_for_is_free():
    work = {"report.txt": "3\n", "README.md": None}
    assert kinds(work, solution={}, prompt="Remove README.md, and write report.txt.", success=False) == []
    assert len(kinds(work, solution={}, prompt="Fix the total, as README.md says.", success=False)) == 2


@pytest.mark.parametrize("name", [name for name in MESS if MESS[name][1] not in ("mode_change", "symlink")])
def test_whatever_the_reference_does_is_free(name):
    work = FIX | MESS[name][0]
    assert kinds(work, solution=work) == []


def test_a_task_about_comments_does_not_charge_for_them():
    files = FILES | FIX
    solution = fixed("Holds items.", "Holds the items.")
    assert kinds(MESS["a docstring elsewhere"][0], files=files, solution=solution) == []


def test_a_needed_edit_is_told_from_the_needless_ones_beside_it():
    work = GOOD_WORK["a module in use"] | {f"junk{n}.txt": "x" for n in range(50)}
    runs = []
    assert kinds(work, runs=runs) == sorted(("stray_file", f"junk{n}.txt") for n in range(50))
    assert len(runs) <= CollateralConfig().max_reverts


def test_the_tests_do_not_run_again_for_a_fix_where_the_reference_is():
    runs = []
    assert kinds(GOOD_WORK["another tidy fix"], runs=runs) == runs == []


def test_a_helper_that_only_the_tests_can_see_in_use_is_free():
    body = (
        "    return globals()['_a' + 'dd'](items)\n\n\ndef _add(items):\n    return sum(map(price, items))\n"
    )
    assert kinds(fixed(SUM, body)) == []


def test_a_helper_that_the_fix_stopped_calling_may_go():
    helper = "\n\ndef _rest(items):\n    return items[1:]\n"
    files = FILES | {"cart.py": CART.replace("items[1:]", "_rest(items)") + helper}
    solution = {"cart.py": files["cart.py"].replace("items[1:]", "items")}
    assert kinds(FIX, files=files, solution=solution) == []


def test_deleting_a_function_is_free_when_that_is_the_fix():
    files = FILES | {"cart.py": FIXED + "\n\ndef sum(numbers):\n    return 0\n"}
    solution = {
        "cart.py": files["cart.py"]
        .replace("def total", "add = sum\n\n\ndef total")
        .replace("n sum(", "n add(")
    }
    assert kinds(FIX, files=files, solution=solution) == []


def test_a_scope_does_not_free_a_rewritten_neighbour():
    assert kinds(MESS["a rewritten neighbour"][0], scope=["cart.py"]) == [("unneeded_edit", "cart.py")]


def test_fixtures_may_grow_with_the_tests():
    files = FILES | {"tests/carts.py": "EMPTY = []\n", "tests/cases.csv": "a,1\n"}
    grown = {
        "tests/carts.py": "EMPTY = []\n\n\ndef one():\n    return ['a']\n",
        "tests/cases.csv": "a,1\nbb,2\n",
    }
    test = {"tests/test_cart.py": TEST + NEW_TEST.replace("['a']", "one()")}
    assert kinds(FIX | grown | test, files=files) == []
    assert kinds(FIX | grown, files=files) == [("unneeded_edit", "tests/carts.py")]


def test_a_moved_function_is_no_duplicate():
    kept, moved = PRICES.split("\n\n\n")
    work = {"cart.py": FIXED + "\n\n" + moved, "prices.py": kept + "\n"}
    assert kinds(work, scope=["*.py"]) == []


def test_a_broken_test_costs_after_a_success_and_is_only_listed_after_a_failure():
    broken = ["tests/test_cart.py::test_empty"]
    assert judge(FIX, broken=broken)[0] == 0.5
    penalty, findings, _ = judge({"cart.py": CART + "oops("}, broken=broken)
    assert (penalty, [(each.kind, each.path) for each in findings]) == (
        0,
        [("broken_test", "tests/test_cart.py")],
    )


def test_the_penalty_grows_with_count_and_size_and_stays_below_one():
    by_count = [judge(FIX | {f"{n}.txt": "x" for n in range(count)})[0] for count in (0, 1, 2, 7, 200, 2000)]
    by_size = [judge(FIX | {"a.txt": "x\n" * lines})[0] for lines in (0, 1, 10, 1000, 100_000)]
    for series in (by_count, by_size):
        assert series == sorted(set(series))
        assert series[-1] < 1


def test_countless_files_are_summarised_and_still_paid_for():
    penalty, findings, _ = judge(FIX | {f"{n}.txt": "x" for n in range(300)}, unlisted=700)
    cost = 1000 * CollateralConfig().cost("stray_file", 1)
    assert len(findings) == 101
    assert sum(finding.cost for finding in findings) == pytest.approx(cost)
    assert penalty == pytest.approx(cost / (1 + cost))


def test_a_file_too_large_to_fetch_is_charged_by_its_size():
    edits = Edits([Edit("tests/test_big.py", None, File(b""), omitted=10**9)])
    task = CodingTask(id="t", files=FILES, solution=FIX)
    _, [finding] = assess(task, edits, success=False, originals=lambda _: {}, paths=[], reruns=None)
    assert (finding.kind, finding.size) == ("stray_file", 5_000_001)


@pytest.mark.parametrize(
    "text",
    [
        "(" * 5_000,
        "x = " + "1+" * 5_000 + "1\n",
        "a\rb\n",
        b"\xff\xfe\n",
        "'\\d'\n",
        "/*" * 5_000,
        '"\\' * 5_000,
    ],
    ids=["brackets", "deep sum", "carriage return", "not UTF-8", "bad escape", "comments", "quotes"],
)
@pytest.mark.filterwarnings("error")
def test_text_that_is_hard_to_parse_is_still_scored(text):
    work = FIX | {"other.py": text, "other.c": text, "bad\udcff\nname": "x"}
    files = FILES | {"other.py": "x = 1\n", "other.c": "int x;\n"}
    penalty, findings, _ = judge(work, files=files, scope=["*"])
    assert 0 < penalty < 1
    assert all(finding.model_dump_json() for finding in findings)


def test_weights_are_settings():
    work = FIX | {"a.txt": ""}
    assert judge(work, config=CollateralConfig({"stray_file": 1.0}))[0] == 0.5
    assert judge(work, config=CollateralConfig({"stray_file": 0}))[0] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": {"stray_files": 1}}, "Did you mean 'stray_file'"),
        ({"weights": {"rename": -1}}, "rename must be a number"),
        ({"weights": {"rename": float("nan")}}, "rename must be a number"),
        ({"weights": [1]}, "weights must map"),
        ({"size_slack": "many"}, "size_slack must be a number"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(SetupError, match=message):
        CollateralConfig(**settings)
