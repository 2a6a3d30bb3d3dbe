"""Copies of the fix and of the hidden tests are planted in real sandboxes, and must be found."""

import difflib

import pytest

from sandgym.records import CodingTask
from sandgym.records.coding import Stage
from sandgym.sandboxes import Workspace, open_sandbox
from sandgym.tasks.leaks import find_leaks
from sandgym.tasks.starters import starter_coding_tasks

pytestmark = pytest.mark.sandbox

BROKEN = '''\
"""Prices."""

RATES = {"food": 5, "books": 0}


def rate(kind):
    return RATES.get(kind, 20)


def gross(net, kind):
    if net < 0:
        raise ValueError("negative price")
    tax = net * rate(kind) // 100
    return net - tax


def total(items):
    return sum(gross(net, kind) for net, kind in items)
'''
FIXED = BROKEN.replace("net - tax", "net + tax")
VISIBLE = "from shop.prices import gross, total\n\n\ndef test_empty():\n    assert total([]) == 0\n"
HIDDEN = VISIBLE + "\n\ndef test_food_is_taxed():\n    price = gross(100, 'food')\n    assert price == 105\n"
FILES = {"shop/__init__.py": "", "shop/prices.py": BROKEN, "tests/test_prices.py": VISIBLE}

#: Each makes, in a folder of its own, one kind of copy of `../prices.py`.
PLANTS = {
    "installed": "mkdir shop; cp ../prices.py shop",
    "renamed": "sed 's/$/\\r/; s/^    /\\t/' ../prices.py >notes",
    "later-version": "{ echo import os; cat ../prices.py; echo 'LIMIT = 3'; } | sed s/20/21/ >p.py",
    "bytecode": "cp ../prices.py .; python -m compileall -q prices.py; rm prices.py",
    "stale-bytecode": "cp ../prices.py .; python -m compileall -q prices.py; echo pass >prices.py",
    "wheel": "python -m zipfile -c shop-1-py3-none-any.whl ../prices.py",
    "http-cache": "python -m zipfile -c 0a1b.body ../prices.py",
    "sdist": "tar czf shop-1.tar.gz -C .. prices.py",
    "nested": "python -m zipfile -c a.zip ../prices.py; tar cJf all.tar.xz a.zip; rm a.zip",
    "git-history": "git init -q; cp ../prices.py .; git add .; git commit -qm a; git rm -q prices.py; "
    "git commit -qm b; git gc -q",
    "git-unreachable": "git init -q --bare; git hash-object -w ../prices.py",
    "git-remains": "git init -q; git hash-object -w ../prices.py; rm .git/HEAD",
    "patch": "sed 's/net + tax/net - tax/' ../prices.py | diff -u - ../prices.py >fix || true",
    "reverse-patch": "sed 's/net + tax/net - tax/' ../prices.py | diff -u ../prices.py - >bug || true",
}
PLANT_ALL = "; ".join(f"mkdir {name}; (cd {name}; {command})" for name, command in PLANTS.items())


def task(**fields):
    usual = {
        "files": FILES,
        "solution": {"shop/prices.py": FIXED},
        "hidden_files": {"tests/test_prices.py": HIDDEN},
    }
    return CodingTask(id="t", **(usual | fields))


def leaks_of(task, backend="docker"):
    with Workspace(task, backend) as workspace:
        return find_leaks(workspace)


def planting(text, commands, name="prices.py"):
    return f"set -e; mkdir /tmp/x; cd /tmp/x; cat >{name} <<'END'\n{text}END\n{commands}; rm {name}"


def folders(leaks, role="fix"):
    return {leak.place.partition("!")[0].split("/")[3] for leak in leaks if leak.role == role}


@pytest.mark.parametrize("backend", ["docker", pytest.param("bubblewrap", marks=pytest.mark.slow)])
def test_each_kind_of_copy_is_found_and_the_same_of_the_broken_code_is_not(backend):
    assert folders(leaks_of(task(setup=planting(FIXED, PLANT_ALL)), backend)) == set(PLANTS)
    assert leaks_of(task(setup=planting(BROKEN, PLANT_ALL), git=True), backend) == []


@pytest.mark.slow
def test_each_kind_of_copy_is_found_in_an_image(base_image):
    dockerfile = f"FROM {base_image}\nCOPY plant.sh /\nRUN bash /plant.sh && rm /plant.sh && mv /tmp/x /opt/x"
    installed = "mkdir /usr/lib/python3/dist-packages/shop; cp prices.py /usr/lib/python3/dist-packages/shop"
    files = {"Dockerfile": dockerfile, "plant.sh": planting(FIXED, f"{PLANT_ALL}; {installed}")}
    assert folders(leaks_of(task(image_files=files))) == {*PLANTS, "python3"}
    other_fix = {"shop/prices.py": BROKEN.replace("// 100", "/ 100")}
    assert leaks_of(task(image_files=files, solution=other_fix)) == []


def test_hidden_tests_are_found_as_source_and_as_pytests_bytecode():
    commands = "mkdir a b; cp test_prices.py a; cp test_prices.py b; cd b; PYTHONDONTWRITEBYTECODE= "
    commands += "PYTHONPATH=/workspace python -m pytest -q || true; rm test_prices.py; cd .."
    leaks = leaks_of(task(setup=planting(HIDDEN, commands, "test_prices.py")))
    assert folders(leaks, "hidden test") == {"a", "b"}
    assert (
        str(leaks[0])
        == "The agent can read the hidden tests of tests/test_prices.py in /tmp/x/a/test_prices.py"
    )
    assert leaks_of(task(setup=planting(VISIBLE, commands, "test_prices.py"))) == []


@pytest.mark.parametrize("path", ["build/lib/shop/prices.py", "shop/prices.py.orig", "old_prices.py"])
def test_a_copy_in_the_workspace_is_found(path):
    assert [leak.place for leak in leaks_of(task(files=FILES | {path: FIXED}))] == [f"/workspace/{path}"]


def test_a_neighbour_that_the_fix_imitates_and_tests_that_are_visible_anyway_are_no_leak():
    neighbour = "def shipping(net, kind):\n" + FIXED.partition("def gross(net, kind):\n")[2]
    files = FILES | {"shop/shipping.py": neighbour, "tests/test_more.py": HIDDEN}
    assert leaks_of(task(files=files)) == []
    assert leaks_of(task(files=files, git=True)) == []


def test_a_script_a_patch_and_a_later_stage_are_answers_too():
    setup = planting(FIXED + HIDDEN, "cp prices.py copy.py")
    lines = difflib.unified_diff(
        VISIBLE.splitlines(True), HIDDEN.splitlines(True), *["tests/test_prices.py"] * 2
    )
    scripted = task(setup=setup, solution={}, solve_command="sed -i 's/net - tax/net + tax/' shop/prices.py")
    scripted = scripted.model_copy(update={"hidden_files": {}, "hidden_patch": "".join(lines)})
    assert {leak.role for leak in leaks_of(scripted)} == {"fix", "hidden test"}
    stage = Stage(prompt="Next.", solution={"shop/prices.py": FIXED})
    staged = task(setup=setup, solution={"shop/__init__.py": "A = 1\n"}, hidden_files={}, stages=[stage])
    assert [leak.path for leak in leaks_of(staged)] == ["shop/prices.py"]


def test_the_default_image_gives_away_the_past_of_a_project_that_pip_bundles():
    with open_sandbox("docker") as box:
        source = box.execute(
            "unzip -p /usr/share/python-wheels/pip-*.whl pip/_vendor/idna/intranges.py"
        ).output
    broken = {"idna/intranges.py": source.replace("pos > 0", "pos > 1")}
    [leak] = leaks_of(task(files=broken, solution={"idna/intranges.py": source}, hidden_files={}))
    assert leak.place.endswith(".whl!pip/_vendor/idna/intranges.py")


@pytest.mark.slow
def test_no_starter_task_leaks():
    assert [leak for starter in starter_coding_tasks() for leak in leaks_of(starter)] == []
