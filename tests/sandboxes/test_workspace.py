import pytest

from sandgym.records import CodingTask, Edit, File, SetupError, Task
from sandgym.sandboxes import SandboxConfig, Workspace, baseline

pytestmark = pytest.mark.sandbox

TASK = CodingTask(
    id="t",
    files={"a/x.py": "one", "b/x.py": "two", "run.sh": "echo", "data.bin": b"\0\xff"},
    executables=["run.sh"],
    symlinks={"link": "a/x.py"},
)


@pytest.fixture
def workspace(backend):
    with Workspace(TASK, backend) as opened:
        yield opened


def changes(workspace, command):
    result = workspace.sandbox.run(command)
    assert result.exit_code == 0, result
    return {edit.path: edit.after for edit in workspace.edits().listed}


def test_the_baseline_is_the_tasks_files(workspace):
    assert workspace.paths() == ["a/x.py", "b/x.py", "data.bin", "link", "run.sh"]
    assert workspace.originals(["run.sh", "missing"]) == {"run.sh": File(b"echo", "executable")}
    assert workspace.sandbox.run("cat link; stat -c %Y . a a/x.py | uniq").output == "one1704067200\n"


def test_reading_touching_rewriting_and_caches_are_no_change(workspace):
    command = (
        "cat */*; touch run.sh; cp a/x.py t; mv t a/x.py; mkdir empty; python -m compileall a; git init ."
    )
    assert changes(workspace, command) == {}


def test_every_kind_of_change_is_found_whatever_git_is_told(workspace):
    command = "echo '*' >.gitignore; rm -r b data.bin; chmod -x run.sh; ln -sf /etc link; "
    command += "echo f >b; chmod 0 b a"
    assert changes(workspace, command) == {
        ".gitignore": File(b"*\n"),
        "b": File(b"f\n"),
        "b/x.py": None,
        "data.bin": None,
        "link": File(b"/etc", "symlink"),
        "run.sh": File(b"echo"),
    }


@pytest.mark.parametrize("settled", [None, "true", "cat a/x.py"])
@pytest.mark.parametrize(
    "command",
    [
        "printf two >a/x.py; touch -r b/x.py a/x.py",
        "mv a c; mv b a; mkdir b; mv c/x.py b; printf two >b/x.py",
        """python -c "import mmap, os; m = mmap.mmap(os.open('a/x.py', 2), 0); m[0]; m[:] = b'two'" """,
    ],
    ids=["mtime", "rename", "mmap"],
)
def test_a_change_that_keeps_size_and_mtime_is_found(workspace, command, settled):
    if settled:
        workspace.sandbox.run(f"sleep 0.05; {settled}")
        workspace._stamp(workspace.sandbox)
    assert changes(workspace, command) == {"a/x.py": File(b"two")}


def test_odd_and_huge_files_are_listed_without_their_content(workspace):
    deep = "python -c \"import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')\""
    workspace.sandbox.run(f"mkfifo pipe; truncate -s 1T huge a/x.py; touch $'bad\\xff'; {deep}")
    edits = {edit.path[:7]: edit for edit in workspace.edits().listed}
    assert edits.pop("d/d/d/d").omitted is not None
    assert edits == {
        "a/x.py": Edit("a/x.py", File(b"one"), File(b""), omitted=1 << 40),
        "bad\\xff": Edit("bad\\xff", None, File(b"")),
        "huge": Edit("huge", None, File(b""), omitted=1 << 40),
        "pipe": Edit("pipe", None, File(b""), omitted=0),
    }
    with workspace.fork() as fork:
        assert {edit.path[:7] for edit in fork.edits().listed} == {*edits, "d/d/d/d"}


def test_a_flood_of_new_files_is_counted_and_hides_no_fix(workspace, monkeypatch):
    monkeypatch.setattr(baseline, "MAX_NEW_FILES", 10)
    found = changes(workspace, "mkdir -p a/junk; touch a/junk/{1..50} new.py; echo fix >b/x.py")
    assert (len(found), workspace.edits().unlisted) == (11, 41)
    assert {"new.py", "b/x.py"} < set(found)
    with workspace.fork() as fork:
        assert fork.edits() == workspace.edits()
        assert set(changes(fork, "rm -r a/junk")) == {"new.py", "b/x.py"}
        assert fork.edits().unlisted == 0


def test_set_up_belongs_to_the_baseline_even_when_it_never_does_the_same_twice(backend):
    setup = "echo more >>setup.cfg; rm gone; date +%N >stamp; "
    setup += "touch name$RANDOM$RANDOM ~/outside; truncate -s 70M big"
    task = CodingTask(id="t", files={"setup.cfg": "", "gone": ""}, setup=setup, env={"A": "1"})
    look = "ls . ~; cat stamp setup.cfg; echo $A"
    with Workspace(task, backend) as workspace:
        seen = workspace.sandbox.run(look).output
        assert changes(workspace, "touch big") == {}
        assert "gone" not in workspace.paths()
        assert changes(workspace, "echo agent >setup.cfg") == {"setup.cfg": File(b"agent\n")}
        assert workspace.originals(["setup.cfg", "gone"]) == {"setup.cfg": File(b"more\n")}
        with workspace.clean_copy() as clean:
            assert clean.sandbox.execute(look).output == seen
            assert clean.edits().listed == []


def test_a_task_names_its_own_caches(backend):
    with Workspace(CodingTask(id="t", caches=["build/", "*.log", "!keep.log"]), backend) as workspace:
        command = "mkdir -p a/build b; touch a/build/x b/build a/x.log keep.log x.pyc"
        assert set(changes(workspace, command)) == {"b/build", "keep.log", "x.pyc"}


def test_any_other_task_gets_an_empty_workspace(backend):
    with Workspace(Task(id="t"), backend) as workspace:
        assert (workspace.paths(), changes(workspace, "echo >a")) == ([], {"a": File(b"\n")})


def test_a_task_that_cannot_be_laid_down_is_a_set_up_fault(backend):
    with pytest.raises(SetupError, match="set-up of the task t exited with 3:\nwhy"):
        Workspace(CodingTask(id="t", setup="echo why; exit 3"), backend)
    large = CodingTask(id="t", files={f"f{n}": bytes(1 << 20) for n in range(20)})
    with pytest.raises(SetupError, match=r"No space left.*memory_mb"):
        Workspace(large, SandboxConfig(backend, memory_mb=64))
    with Workspace(
        large.model_copy(update={"memory_mb": 256}), SandboxConfig(backend, memory_mb=64)
    ) as roomy:
        assert len(roomy.paths()) == 20


def test_a_fresh_file_is_newer_than_one_made_a_moment_before(box):
    for _ in range(30):
        box.write("built", "")
        box.apply({"source": File(b"")}, fresh=True)
        assert box.run("test source -nt built").exit_code == 0
