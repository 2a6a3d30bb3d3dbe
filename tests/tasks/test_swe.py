"""SWE rows, played on images that are built here in the published images' layout."""

import difflib
import io
import json
import tarfile

import pytest

import docker
from sandgym.envs.coding import Coding
from sandgym.policies.scripted import play_scripted
from sandgym.records import SetupError
from sandgym.tasks import load_tasks
from tests.grading.toy import BUGGY, FIXED, HIDDEN, VISIBLE, graded

UNITTEST = '''\
import unittest
from calc import add, double

class CalcTests(unittest.TestCase):
    def test_double(self):
        """Doubles a number."""
        self.assertEqual(double(4), 8)
'''
MORE_UNITTEST = """
    def test_add(self):
        with self.subTest():
            self.assertEqual(add(1, 2), 3)
"""
RUNTESTS = """\
import sys, unittest
sys.path[:0] = ["."]
unittest.main(None, argv=["", "-v", *sys.argv[6:]])
"""
# The fix lies on another branch, in the reflog and in a compiled file.
DOCKERFILE = """\
FROM {base}
COPY . /testbed
RUN cd /testbed && git init -q && mv fixed /tmp && git add -A && git commit -qm start && git tag v1.2 \\
 && git checkout -qb later && cp /tmp/fixed calc.py && rm /tmp/fixed && python -m compileall -q calc.py \\
 && git commit -qam 'the fix' && git tag v1.3 && git checkout -q {branch} \\
 && mkdir -p /opt/miniconda3/envs/testbed/bin && ln -s /usr/bin/python /opt/miniconda3/envs/testbed/bin
ENV PATH=/usr/bin:/bin:/image/bin
"""


def diff(path, old, new):
    lines = difflib.unified_diff(
        old.splitlines(True), new.splitlines(True), f"a/{path}" if old else "/dev/null", f"b/{path}"
    )
    return f"diff --git a/{path} b/{path}\n" + ("" if old else "new file mode 100644\n") + "".join(lines)


BENCH = {
    "repo": "toy/calc",
    "instance_id": "Toy__calc-1",
    "problem_statement": "add subtracts.",
    "patch": diff("calc.py", BUGGY, FIXED),
    "test_patch": diff("tests/test_more.py", "", HIDDEN)
    + diff("tests/test_calc.py", VISIBLE, VISIBLE.replace("4) == 8", "5) == 10")),
    "FAIL_TO_PASS": json.dumps(["tests/test_more.py::test_large"]),
    "PASS_TO_PASS": json.dumps(["tests/test_calc.py::test_double", "[100%]"]),
}
DJANGO = BENCH | {
    "repo": "django/django",
    "test_patch": diff("tests/sums/tests.py", UNITTEST, UNITTEST + MORE_UNITTEST),
    "FAIL_TO_PASS": ["test_add (sums.tests.CalcTests)"],
    "PASS_TO_PASS": ["Doubles a number."],
}
SMITH = {
    "instance_id": "toy__calc.1.mutation",
    "problem_statement": "add subtracts.",
    "patch": diff("calc.py", FIXED, BUGGY),
    "FAIL_TO_PASS": ["tests/test_calc.py::test_add"],
    "PASS_TO_PASS": ["tests/test_calc.py::test_double"],
}


def build(branch, base_image):
    files = {
        "Dockerfile": DOCKERFILE.format(base=base_image, branch=branch),
        "calc.py": BUGGY,
        "fixed": FIXED,
        "tests/test_calc.py": VISIBLE,
        "tests/runtests.py": RUNTESTS,
        "tests/sums/tests.py": UNITTEST,
    }
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    context.seek(0)
    tag = f"{base_image}-{branch}"
    client = docker.from_env()
    client.images.build(
        fileobj=context, custom_context=True, tag=tag, rm=True, forcerm=True, network_mode="none"
    )
    client.close()
    return tag


@pytest.fixture(scope="module")
def tasks(base_image):
    buggy, fixed = build("main", base_image), build("later", base_image)
    rows = {
        "bench": BENCH | {"image": buggy},
        "django": DJANGO | {"image": buggy},
        "smith": SMITH | {"image_name": fixed},
    }
    return {name: load_tasks([row])[0] for name, row in rows.items()}


@pytest.mark.sandbox
@pytest.mark.parametrize("name", ["bench", "django", pytest.param("smith", marks=pytest.mark.slow)])
def test_the_reference_succeeds_and_doing_nothing_fails(tasks, name):
    with Coding([tasks[name]], actions="terminal") as env:
        solved, idle = play_scripted(env, "oracle"), play_scripted(env, "noop")
    assert (solved.success, solved.reward, idle.success, idle.reward) == (True, 1, False, 0)


@pytest.mark.sandbox
@pytest.mark.parametrize("name", ["bench", "smith"])
def test_the_agent_finds_no_fix_and_no_hidden_test_in_history_or_caches(tasks, name):
    everything = "(git cat-file --batch-all-objects --batch; grep -rsh '' /testbed /tmp)"
    hidden = "8000[3]" if name == "bench" else "test_ad[d]"
    checks = [
        "test $(git rev-list --all --reflog | wc -l) = 1",
        f"test $(git tag) = $(git describe) -a $(git tag) = {'v1.2' if name == 'bench' else 'v1.3'}",
        "[[ $(command -v python) = /opt/miniconda3/envs/testbed/bin/python && $PATH = *:/image/bin ]]",
        'test -z "$(git status --short; find -name __pycache__)"',
        f"{everything} | grep -aq 'a - b'",
        f"! {everything} | grep -aE 'a [+] b|{hidden}'",
    ]
    assert not graded(tasks[name], command=" && ".join(checks)).changes


@pytest.mark.slow
@pytest.mark.sandbox
def test_a_test_that_the_real_fix_changed_may_be_changed_but_no_other(tasks):
    updated = graded(
        tasks["bench"], {"calc.py": FIXED, "tests/test_calc.py": VISIBLE.replace("4) == 8", "6) == 12")}
    )
    assert (updated.success, updated.tampered) == (True, False)
    assert graded(tasks["bench"], {"tests/test_calc.py": VISIBLE.replace("== 3", "== -1")}).tampered


def test_the_image_is_named_as_published():
    assert load_tasks([BENCH])[0].image == "swebench/sweb.eval.x86_64.toy_1776_calc-1:latest"


@pytest.mark.parametrize(
    ("tests", "message"), [("[]", "is empty"), ("[", "list of strings"), (["TestAdd/small"], "only pytest")]
)
def test_a_row_that_cannot_be_graded_is_refused(tests, message):
    with pytest.raises(SetupError, match=message):
        load_tasks([BENCH | {"FAIL_TO_PASS": tests}])


def test_published_rows_are_read(public_data):
    tasks = load_tasks([public_data("coding/swebench"), public_data("coding/swesmith")])
    assert len(tasks) == 24
    assert all(task.must_pass and task.solve_command and task.prompt for task in tasks)
    assert tasks[-1].hidden_paths == ["pandas/tests/indexing/test_datetime.py"]
