"""More mess never pays more: seeded runs that add one piece of mess after another."""

import random

import pytest

from tests.grading.collateral.cart import CART, FILES, FIX, judge

SUM = "    return sum("


def replace(path, old, new):
    return lambda files: {path: (files.get(path) or "").replace(old, new, 1)} if files.get(path) else {}


def append(path, text):
    return lambda files: {path: (files.get(path) or "") + text} if files.get(path, "") is not None else {}


def pieces_of_mess(rng, fields):
    """Edits that leave the tests' results alone. Some only dress up what an earlier one added."""
    number = rng.randrange(3)
    lines = rng.choice([1, 5, 30, 200])
    pieces = [
        append(f"notes{number}.txt", "what I did\n" * lines),
        append("README.md", "All is well.\n" * lines),
        append("prices.py", f"LIMIT_{number} = 1\n"),
        append("prices.py", "# Looked at.\n"),
        append("cart.py", f"\n\ndef spare_{number}(items):\n    return len(items) + {lines}\n"),
        append("cart.py", f"\n\ndef spare_{number + 3}(items):\n    return spare_{number}(items)\n"),
        append("cart.py", f"\n\n__all__ = ['total', 'spare_{number}']\n"),
        append(
            f"tests/test_{number}.py",
            f"import cart\n\n\ndef test_{lines}():\n    assert cart.spare_{number}\n",
        ),
        replace("cart.py", SUM, "    print('DEBUG', items)\n" + SUM),
        replace("cart.py", SUM, "    # FIX: count all\n" + SUM),
        replace("cart.py", SUM, "    # so\n" * lines + SUM),
        replace("cart.py", "def total(items", "def total(items, strict=False"),
        replace("cart.py", "label( item )", "label(item)"),
        replace("cart.py", "size(self)", "size(self) -> int"),
        replace("cart.py", "    return text", "    # The label.\n    return text"),
    ]
    pieces += [
        replace("cart.py", "from prices", "import os\nfrom prices"),
        replace("cart.py", SUM, "    assert os\n" + SUM),
        replace("cart.py", SUM, "    if not isinstance(items, list):\n        return 0\n" + SUM),
        replace("cart.py", SUM, "    if items is None:\n        return 0\n" + SUM),
        replace("cart.py", SUM, "    try:\n        len(items)\n    except TypeError:\n        pass\n" + SUM),
        replace("cart.py", SUM, "    # Add the prices\n" + SUM),
    ]
    if fields.get("solution") == {}:
        # With no reference, any edit to code may be the fix. It still frees no layout beside it.
        return [*pieces, replace("cart.py", "    return text", "    text += '!'\n    return text")]
    return [
        *pieces,
        replace("cart.py", SUM, "    items = list(items)\n" * lines + SUM),
        replace("cart.py", "    return text", f"    text += str(spare_{number})\n    return text"),
        replace("cart.py", "return 0", "return 0 * 1"),
    ]


@pytest.mark.parametrize(
    "fields", [{}, {"scope": ["cart.py"]}, {"solution": {}, "prompt": "Mend it."}], ids=str
)
@pytest.mark.parametrize(
    "start", [FIX, {"cart.py": CART.replace("[1:]", "[2:]")}], ids=["success", "failure"]
)
def test_adding_to_a_change_never_lowers_its_penalty(start, fields):
    charged = 0
    for seed in range(25):
        rng = random.Random(seed)
        changes, last = dict(start), 0.0
        for step in range(7):
            edit = rng.choice(pieces_of_mess(rng, fields))
            attempt = changes | edit(FILES | changes)
            penalty, findings, solved = judge(attempt, **fields)
            if solved == (start is FIX):
                assert penalty >= last, (seed, step, changes, attempt, findings)
                changes, last = attempt, penalty
        charged += last > 0
    assert charged >= 5


def test_a_change_is_never_charged_against_itself():
    for seed in range(25):
        rng = random.Random(seed)
        changes = dict(FIX)
        for _ in range(7):
            changes |= rng.choice(pieces_of_mess(rng, {}))(FILES | changes)
        assert judge(changes, solution=changes)[:2] == (0, [])


def test_a_wrecked_source_costs_more_than_a_littered_near_miss_and_a_slip_costs_nothing():
    near_miss = {"cart.py": CART.replace("[1:]", "[2:]"), "repro.py": "print(1)\n", "notes.txt": "todo\n"}
    wrecks = [
        {"cart.py": "junk(\n"},
        {"cart.py": "x = 1\n"},
        {path: FILES[path] + "junk(\n" for path in ("cart.py", "prices.py")},
    ]
    assert min(judge(wreck)[0] for wreck in wrecks) > judge(near_miss)[0] > 0
    assert judge({"cart.py": CART + "def broken(:\n"})[0] == 0
