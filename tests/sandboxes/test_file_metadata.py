"""Nothing but its content may show which file holds a task's bug."""

import pytest

from sandgym import CodingTask, SandboxConfig, Workspace

pytestmark = pytest.mark.sandbox

FILES = {f"pkg/m{number:03}.py": "X = 1\n" for number in range(210)}
#: The listing's own order, the order of inodes, and modification times; then whether a change or birth time
#: falls out of the order of the names.
LOOK = """
ls -f pkg; ls -i pkg | sort -n | awk '{print $2}'; stat -c '%n %Y %h' pkg pkg/*.py
for time in %.9Z %.9W; do stat -c $time pkg/*.py | sort -c -n && echo in order; done
"""


def seen(task, backend):
    with Workspace(task, backend) as workspace:
        output = workspace.sandbox.run(LOOK).output
        assert workspace.edits().listed == []
    assert output.count("in order") == 2
    return output


def test_tasks_that_differ_in_one_file_look_alike_in_a_reused_sandbox(backend):
    looks = set()
    for number in (17, 99, 181):
        bug = f"pkg/m{number:03}.py"
        others = {path: text for path, text in FILES.items() if path != bug}
        looks.add(seen(CodingTask(id=bug, files=others | {bug: "X = 2\n"}), backend))
    assert len(looks) == 1


def test_a_bug_that_set_up_plants_does_not_show_either(backend):
    plant = "python -m compileall -q pkg; sleep 0.02; sed -i s/1/2/ pkg/m{}.py"
    tasks = [CodingTask(id=name, files=FILES, setup=plant.format(name)) for name in ("017", "099")]
    assert seen(tasks[0], backend) == seen(tasks[1], backend)
    with Workspace(tasks[0], backend) as workspace:
        assert workspace.sandbox.run("cat pkg/m017.py; find . -name '*.pyc'").output == "X = 2\n"


def test_gits_index_does_not_keep_the_time_of_the_patch():
    setup = "sed -i s/1/2/ pkg/m017.py; git init -q; git add -A"
    with Workspace(CodingTask(id="git", files=FILES, setup=setup), "docker") as workspace:
        times = workspace.sandbox.run("git ls-files --debug | grep mtime | sort -u").output
    assert times.split() == ["mtime:", "1704067200:0"]


def test_a_bug_laid_over_an_images_files_does_not_show():
    task = CodingTask(id="over", workdir="/usr/share/base-files", root=True, files={"motd": "bug"})
    with Workspace(task, SandboxConfig("docker")) as workspace:
        times = workspace.sandbox.run("stat -c %Y *").output.split()
        assert workspace.edits().listed == []
    assert (len(times) > 3, set(times)) == (True, {"1704067200"})


def test_a_set_up_that_only_adds_files_keeps_their_times(backend):
    task = CodingTask(id="old", files={"a": ""}, setup="touch -d @86400 old.log")
    with Workspace(task, backend) as workspace:
        assert workspace.sandbox.run("stat -c %Y old.log").output == "86400\n"
