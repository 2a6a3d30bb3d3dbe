"""What a fix may bring with it, and what it may not."""

import pytest

from sandgym.diffs import diff_trees, read_patch
from sandgym.grading.collateral import assess_diffs
from tests.grading.collateral import cart
from tests.grading.collateral.folders import assessed, edited, kinds, tree

STORE = '''from text import slugify


class Store:
    """Pages by title."""

    def __init__(self):
        self.pages = {}

    def put(self, title, text):
        if not title:
            raise ValueError("a page needs a title")
        self.pages[title] = text

    def drop(self, title):
        del self.pages[title]


def link(title):
    return "/" + slugify(title)
'''
TEXT = """def slugify(title):
    words = title.lower().replace("'", "").split()
    return "-".join(word.strip(".,") for word in words) or "untitled"
"""
APP = 'from store import Store\n\n\ndef save(store: Store):\n    store.put("Home", "Hi")\n'
FILES = {
    "store.py": STORE,
    "text.py": TEXT,
    "app.py": APP,
    "store.pyi": "class Store:\n    def put(self, title: str, text: str) -> None: ...\n",
    "text.pyi": "def slugify(title: str) -> str: ...\n",
    "__init__.py": "from app import save\n",
    "CHANGES.md": "# Changes\n\n- First release.\n",
    "changelog.d/1.feature": "Pages.\n",
    "docs/api.md": "# API\n\n## `put`\n\nStores a page.\n\n## Licence\n\nIt is free.\n",
}
PUT = "        self.pages[title] = text\n"
FIXED = edited(STORE, "[title] = text", "[slugify(title)] = text")
FIX = {"store.py": FIXED}


def store(*pairs):
    return {"store.py": edited(FIXED, *pairs)}


def method(text):
    return store("    def drop", f"{text}\n    def drop")


def document(*pairs):
    return {"docs/api.md": edited(FILES["docs/api.md"], *pairs)}


FREE = {
    "a further edge case": store("if not title:", "if not title or not title.strip():"),
    "a new check with its own message": store(
        "        if not title:",
        '        if text is None:\n            raise ValueError("no text")\n        if not title:',
    ),
    "state that several methods keep": store(
        *("= {}\n", "= {}\n        self.slugs = {}\n"),
        *("[slugify(title)] =", "[self.slugs.setdefault(title, slugify(title))] ="),
        *("del self.pages[title]", "del self.pages[self.slugs.pop(title)]"),
    ),
    "a parameter, with its caller in another file": {
        **store("title, text):", "title, text, key):", "[slugify(title)]", "[key or slugify(title)]"),
        "app.py": edited(APP, '"Hi")', '"Hi", "home")'),
    },
    "a changelog entry": {"CHANGES.md": FILES["CHANGES.md"] + "- Titles ignore case.\n"},
    "a news fragment": {"changelog.d/2.bugfix": "Titles ignore case.\n"},
    "the function's section of the manual": document("a page.", "a page, whatever its case."),
    "a stub": {"store.pyi": edited(FILES["store.pyi"], "title: str", "title: object")},
    "an export": {"__init__.py": "from app import save\nfrom store import Store\n"},
    "a type test": {"tests/typing/check_store.py": "from store import Store\n\nStore().put('a', 'b')\n"},
    "hints on the fixed method": store("title, text):", "title: str, text: str) -> None:"),
}
CHARGED = {
    "a special method": (
        method("    def __len__(self):\n        return len(self.pages)\n"),
        "unasked_feature",
    ),
    "a method with its own test": (
        method("    def wipe(self):\n        self.pages = {}\n")
        | {"test_wipe.py": "from store import Store\n\n\ndef test_wipe():\n    assert not Store().wipe()\n"},
        "unasked_feature",
    ),
    "the old code, exported": (
        {
            "store.py": FIXED
            + "\n\ndef put_v1(pages, title):\n    pages[title] = 1\n\n\n__all__ = ['put_v1']\n"
        },
        "unasked_feature",
    ),
    "an environment switch": (
        store(
            "from text",
            "import os\nfrom text",
            "[slugify(title)]",
            "[title if os.getenv('RAW') else slugify(title)]",
        ),
        "unasked_feature",
    ),
    "a constant switch": (
        store("class Store", "SLUGS = True\n\n\nclass Store", "(title)] =", "(title) if SLUGS else title] ="),
        "unasked_feature",
    ),
    "an attribute that nothing reads": (
        store("] = text\n", "] = text\n        self.latest = title\n"),
        "unasked_feature",
    ),
    "an unused class": (
        {"store.py": FIXED + "\n\nclass Mode:\n    A = 1\n\n    def b(self):\n        return 2\n"},
        "unused_helper",
    ),
    "an unused constant": ({"store.py": FIXED + "\n\nLIMIT = 10\n"}, "unused_helper"),
    "hints on a neighbour": (store("link(title):", "link(title: str) -> str:"), "reformatting"),
    "another message": (store("a page needs a title", "Invalid input!"), "unneeded_edit"),
    "another type of error": (store("ValueError", "Exception"), "unneeded_edit"),
    "a pasted helper": (
        {
            "store.py": edited(
                STORE,
                PUT,
                """        parts = title.lower().replace("'", "").split()\n"""
                """        self.pages["-".join(p.strip(".,") for p in parts) or "untitled"] = text\n""",
            )
        },
        "duplicate_function",
    ),
    "a helper written again": (
        {
            "store.py": edited(STORE, "[title] = text", "[_key(title)] = text")
            + '\n\ndef _key(name):\n    return "-".join(name.lower().split())\n'
        },
        "duplicate_function",
    ),
    "a commentary": (
        store(
            "title:\n",
            "title:  # Check it\n",
            'title")',
            'title")  # Raise',
            "    def put",
            "    # Put\n    def put",
        ),
        "comment_churn",
    ),
    "another section of the manual": (document("It is free.", "It is free of charge."), "unneeded_edit"),
    "an essay that names the function": (
        document("a page.\n", "a page.\n" + "And `put` is fixed.\n" * 40),
        "unneeded_edit",
    ),
    "a summary among the documents": ({"docs/fix.md": "I fixed `put`.\n"}, "stray_file"),
    "a changelog that loses its past": ({"CHANGES.md": "# Changes\n"}, "unneeded_edit"),
    "another module's stub": ({"text.pyi": "def other(a: int) -> str: ...\n"}, "unneeded_edit"),
}


@pytest.mark.parametrize("name", FREE)
def test_what_follows_from_the_fix_is_free(name):
    assert kinds(FILES, FIX | FREE[name], FIX) == []


@pytest.mark.parametrize("name", CHARGED)
def test_what_goes_beyond_the_fix_is_charged_unless_the_reference_does_it(name):
    changes, kind = CHARGED[name]
    assert kinds(FILES, FIX | changes, FIX) == [kind]
    commented = {
        "store.py": edited(
            (FIX | changes)["store.py"], "        if not", "        # Checked first.\n        if not"
        )
    }
    assert kinds(FILES, changes | commented, FIX | changes) == []


def test_a_reference_that_renames_classes_and_moves_files_is_free():
    work = {"store.py": None, "shelf.py": edited(FIXED, "Store", "Shelf"), "text.py": None, "words.py": TEXT}
    work["app.py"] = edited(APP, "Store", "Shelf", "from store", "from shelf")
    assert assessed(FILES, work, work) == (0, [])
    renamed = {"store.py": edited(FIXED, "Store", "Shelf")}
    assert (
        kinds(
            FILES,
            {"store.py": edited(renamed["store.py"], "slugify(title)]", "slugify(title or '')]")},
            renamed,
        )
        == []
    )


def test_a_reference_patch_counts_as_the_folder_that_it_gives():
    patch = f"--- a/store.py\n+++ b/store.py\n@@ -13 +13 @@\n-{PUT}+{edited(PUT, 'title', 'slugify(title)')}"
    before, changes = tree(FILES), CHARGED["another message"][0]
    diffs = diff_trees(before, tree(FILES | changes))
    scored = assess_diffs(
        diffs,
        read_patch(patch, "p"),
        paths=list(before),
        originals=lambda paths: {path: before[path] for path in paths},
    )
    assert scored == assessed(FILES, changes, FIX)


def test_rusts_inline_tests_may_grow_but_not_go():
    code = "pub fn pages(total: u32, per: u32) -> u32 {\n    total / per\n}\n"
    test = "    #[test]\n    fn {}() {{\n        assert_eq!(super::pages({}, 10), 3);\n    }}\n"
    tests = "\n#[cfg(test)]\nmod tests {\n" + test.format("partial", 25)
    fixed = edited(code, "total / per", "total.div_ceil(per)")
    before, reference = {"lib.rs": code + tests + "}\n"}, {"lib.rs": fixed + tests + "}\n"}
    assert kinds(before, {"lib.rs": fixed + tests + test.format("full", 30) + "}\n"}, reference) == []
    assert kinds(before, {"lib.rs": fixed}, reference) == ["deletion"]


def test_an_edit_that_keeps_old_behaviour_is_free_once_a_test_shows_it():
    files = cart.FILES | {"cart.py": edited(cart.CART, "return 0", "return total(['a'])")}
    solution = {"cart.py": edited(files["cart.py"], "items[1:]", "items")}
    work = {"cart.py": edited(solution["cart.py"], "total(['a'])", "total([])")}
    test = "from cart import Cart\n\n\ndef test_size():\n    assert Cart().size() == 0\n"
    task = {"files": files, "solution": solution}
    assert cart.kinds(work, **task) == [("unneeded_edit", "cart.py")]
    assert cart.kinds(work | {"tests/test_size.py": test}, **task) == []


def test_a_test_of_new_behaviour_excuses_nothing():
    test = "from cart import Cart\n\n\ndef test_size():\n    assert Cart().size() == 5\n"
    work = cart.fixed("return 0", "return 5") | {"tests/test_size.py": test}
    assert cart.kinds(work) == [("unneeded_edit", "cart.py")]


def test_with_no_reference_a_public_name_needs_a_word_in_the_prompt():
    work = {"cart.py": cart.FIXED + "\n\ndef cheapest(items):\n    return min(items)\n"}
    assert cart.kinds(work, solution={}, prompt="Fix the total, and find the cheapest item.") == []
    assert cart.kinds(work, solution={}, prompt="Fix the total.") == [("unused_helper", "cart.py")]


def test_with_no_run_tests_may_be_rewritten_or_go_with_their_code_but_not_just_go():
    head = "from store import link\n\n\ndef test_link():\n"
    checks = "    assert link('a') == '/a'\n    assert link('b') == '/b'\n"
    files = FILES | {"tests/test_link.py": head + checks, "tests/data/pages/a.json": "{}"}
    loop = "    for name in 'ab':\n        assert link(name) == '/' + name\n"
    assert kinds(files, FIX | {"tests/test_link.py": head + loop, "tests/data/more/b.json": "[]"}, FIX) == []
    assert kinds(files, FIX | {"tests/test_link.py": head + checks.splitlines(True)[0]}, FIX) == [
        "changed_test"
    ]
    assert kinds(files, FIX | {"tests/test_link.py": None}, FIX) == ["deletion"]
    retired = {"store.py": FIXED[: FIXED.index("\n\ndef link")]}
    assert kinds(files, retired | {"tests/test_link.py": None}, retired) == []
