import pytest

from sandgym.records import CodingTask, File
from sandgym.sandboxes import Workspace

pytestmark = pytest.mark.sandbox

LOOK = """
find /workspace /tmp ~ /dev/shm -printf '%p %y %m %u %n %T@ %l\\n' | sort; cat /workspace/{a,large} | md5sum
du -k /workspace/sparse; pwd; printenv A; git log --format=%s; ask
"""


def test_a_fork_has_the_files_folder_and_variables_but_not_the_processes(backend):
    def look(workspace):
        return workspace.sandbox.run(LOOK, on_command=lambda *_: ("answered", 0)).output

    with Workspace(CodingTask(id="t", files={"a": "1", "b": "2", "c": "3"}), backend) as original:
        original.sandbox.offer(["ask"])
        original.sandbox.run(
            "git init -q .; git add .; git commit -qm first; echo new >a; rm b; ln a hard; ln -s a soft; "
            "mkfifo /tmp/pipe; head -c 5000000 /dev/urandom >large; truncate -s 1M sparse; echo >>sparse; "
            "touch ~/mine /dev/shm/s; mkdir -m 500 empty; cd empty; export A='x y'; sleep 340 &"
        )
        with original.fork() as fork:
            assert look(fork) == look(original)
            assert look(fork).endswith("/workspace/empty\nx y\nfirst\nanswered")
            assert fork.edits() == original.edits()
            assert [box.run("pgrep -c sleep").output for box in (original.sandbox, fork.sandbox)] == [
                "1\n",
                "0\n",
            ]


def test_forks_go_their_own_ways_against_the_same_baseline(backend):
    def changes(workspace):
        return {edit.path: edit.after for edit in workspace.edits().listed}

    with Workspace(CodingTask(id="t", files={"a": "1", "b": "2"}), backend) as original:
        original.sandbox.run("printf 9 >a; rm b; touch new")
        with original.fork() as child, child.fork() as grandchild:
            original.close()
            child.sandbox.run("printf 1 >a; printf 2 >b; rm new")
            assert changes(child) == {}
            assert changes(grandchild) == {"a": File(b"9"), "b": None, "new": File(b"")}
            with grandchild.clean_copy() as clean:
                assert clean.sandbox.execute("cat *").output == "12"
