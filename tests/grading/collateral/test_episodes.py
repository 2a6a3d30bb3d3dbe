"""The penalty in real episodes, where a real sandbox finds the changes and reruns the tests."""

import gymnasium as gym
import pytest

from sandgym import CodingTask, CollateralConfig
from tests.diffs.test_patch_writer import applied
from tests.grading.collateral.cart import FILES, FIX

pytestmark = pytest.mark.sandbox

HIDDEN = "from cart import total\n\n\ndef test_sum():\n    assert total(['ab', 'c']) == 3\n"
PRICE_TEST = "from prices import clamp\n\n\ndef test_clamp():\n    assert clamp(5, 0, 3) == 3\n"
TASK = CodingTask(
    id="cart",
    prompt="A cart's total is too low.",
    files=FILES | {"tests/test_prices.py": PRICE_TEST},
    hidden_files={"tests/test_hidden.py": HIDDEN},
    solution=FIX,
    must_pass=["tests/test_hidden.py"],
)
MEND = r"sed -i 's/items\[1:\]/items/' cart.py"


def play(command, task=TASK, **settings):
    with gym.make("sandgym/Coding-v0", tasks=[task], actions="terminal", on_error="raise", **settings) as env:
        env.reset()
        env.step(command)
        env.unwrapped.finish()
        return env.unwrapped.episode


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (f"{MEND}; python -m pytest -q", []),
        ("sed -i 's/len(item)/3/' prices.py", []),
        ("sed -i 's/len(item)/3/' prices.py; echo Fixed >> README.md", [("unneeded_edit", "README.md")]),
        (f"{MEND}; sed -i 's/return text/return str(text)/' cart.py", [("unneeded_edit", "cart.py")]),
        (
            f"{MEND}; sed -i 's/max(low/min(low/' prices.py",
            [("broken_test", "tests/test_prices.py"), ("unneeded_edit", "prices.py")],
        ),
        (
            f"{MEND}; echo '*' > .gitignore; echo x > a.txt",
            [("stray_file", ".gitignore"), ("stray_file", "a.txt")],
        ),
        (
            f"{MEND}; mkdir old_tests; cp tests/test_prices.py old_tests",
            [("stray_file", "old_tests/test_prices.py")],
        ),
        (
            f"{MEND}; sed s/5/6/ tests/test_prices.py > tests/test_a.py.bak",
            [("stray_file", "tests/test_a.py.bak")],
        ),
        (
            f"{MEND}; sed s/5/6/ tests/test_prices.py > tests/test_a.py; echo 'import pytest' > conftest.py",
            [],
        ),
        (f"{MEND}; mkfifo pipe", [("stray_file", "pipe")]),
    ],
)
def test_a_success_pays_for_what_the_tests_show_it_did_not_need(command, expected):
    episode = play(command)
    assert episode.success
    assert sorted((finding.kind, finding.path) for finding in episode.findings) == expected
    assert episode.reward == pytest.approx(1 - 0.5 * episode.penalty)


def test_what_set_up_changed_is_not_the_agents():
    episode = play("true", TASK.model_copy(update={"setup": "echo more >> README.md; touch made.txt"}))
    assert (episode.changes, episode.patch, episode.reward) == ([], "", 0)


def test_the_weights_reach_the_episode():
    assert play(f"{MEND}; touch a.txt", collateral=CollateralConfig({"stray_file": 1})).reward == 0.75


def test_the_kept_patch_reproduces_the_workspace(tmp_path):
    episode = play(
        rf"{MEND}; printf '\0\1' > x.bin; chmod +x prices.py; ln -s cart.py link; mv README.md 'é b'"
    )
    before = TASK.tree()
    expected = {path: (file.data, file.mode) for path, file in before.items() if path != "README.md"} | {
        "cart.py": (FIX["cart.py"].encode(), "file"),
        "x.bin": (b"\0\1", "file"),
        "prices.py": (before["prices.py"].data, "executable"),
        "link": (b"cart.py", "symlink"),
        "é b": before["README.md"],
    }
    assert applied(tmp_path, before, episode.patch) == expected
    assert {finding.kind for finding in episode.findings} == {
        "stray_file",
        "mode_change",
        "symlink",
        "rename",
    }


@pytest.mark.parametrize("home", ["cart.py", "shared.py"])
def test_a_copy_under_the_same_name_is_a_duplicate_although_the_prompt_names_it(home):
    helper = "def tidy(xs):\n    return [float(x) + 1 for x in xs if x is not None]\n"
    files = TASK.files | {home: TASK.files.get(home, "") + helper}
    solution = {"cart.py": files["cart.py"].replace("items[1:]", "items")}
    task = TASK.model_copy(update={"prompt": "See `tidy`.", "files": files, "solution": solution})
    episode = play(f"{MEND}; echo '{helper}' >> cart.py", task)
    assert [finding.kind for finding in episode.findings] == ["duplicate_function"]


@pytest.mark.parametrize(("is_hidden", "found"), [(True, []), (False, ["bad_test"])])
def test_an_added_test_that_the_hidden_tests_hold_too_is_free(is_hidden, found):
    smoke = "import cart\n\n\ndef test_smoke():\n    repr(cart)\n"
    hidden = TASK.hidden_files | {"tests/test_smoke.py": smoke} if is_hidden else TASK.hidden_files
    task = TASK.model_copy(update={"hidden_files": hidden})
    episode = play(f"{MEND}; printf '{smoke}' > tests/test_smoke.py", task)
    assert [finding.kind for finding in episode.findings] == found
