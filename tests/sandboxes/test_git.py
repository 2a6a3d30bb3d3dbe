"""A task with `git=True`, tried with the real git."""

import os
import re

import pytest

from sandgym.envs.coding import Coding
from sandgym.records import CodingTask
from sandgym.sandboxes import Workspace, repository
from sandgym.tools.files import show_changes

pytestmark = pytest.mark.sandbox

FILES = {
    ".gitattributes": "* text eol=lf\n*.c ident\n",
    ".gitignore": "*.log\n",
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n",
    "dos.txt": "one\r\ntwo\r\n",
    "id.c": "/* $Id: 1 $ */\n",
    "kept.log": "ignored, and still part of the project\n",
    "run.sh": "#!/bin/sh\n",
    "empty": "",
    "data.bin": bytes(range(256)) * 300,
    # git sorts these three apart from the order of their plain names.
    "a/b/é f.txt": "deep\n",
    "a.b": "deep\n",
    "a-b/c": "c\n",
}
FIX = "sed -i 's/a - b/a + b/' calc.py"


def task(**fields):
    fields = {"files": FILES, "executables": ["run.sh"], "symlinks": {"link": "calc.py"}} | fields
    return CodingTask(id="t", prompt="Fix add.", git=True, **fields)


def run(workspace, command):
    result = workspace.sandbox.run(f"(set -e; {command})")
    assert result.exit_code == 0, result.output
    return result.output


def changed(workspace):
    return [edit.path for edit in workspace.edits().listed]


def test_it_is_what_git_itself_would_commit_and_stays_clean_under_the_tests(backend):
    with Workspace(task(), backend) as workspace:
        assert run(workspace, "git fsck --full --strict --unreachable --no-progress") == ""
        assert run(workspace, "git log --all --format=%s%d") == "Initial commit (HEAD -> main)\n"
        workspace.sandbox.run("env -u PYTHONDONTWRITEBYTECODE python -m pytest")
        assert run(workspace, "ls -d __pycache__ >/dev/null; git status --porcelain") == ""
        own = "git rev-parse HEAD^{tree}; rm .git/index; git add -f -- . ':!*cache*'; git write-tree"
        ours, gits = run(workspace, own).split()
        assert ours == gits
        assert changed(workspace) == []


def test_everyday_commands_work_and_give_back_the_very_bytes(backend):
    with Workspace(task(), backend) as workspace:
        assert "-    return a - b\n+    return a + b\n" in run(workspace, f"{FIX}; git diff")
        run(workspace, "git stash -q")
        assert changed(workspace) == []
        run(workspace, "git stash pop -q; git commit -qam Fix")
        assert changed(workspace) == ["calc.py"]
        run(workspace, "git reset -q HEAD^; git ls-files -z | xargs -0 rm; git checkout -q .")
        assert changed(workspace) == []


def test_a_fork_has_the_history_and_a_reset_there_writes_only_what_changed(backend):
    with Workspace(task(), backend) as workspace:
        run(workspace, f"{FIX}; git stash -q; echo more >>a.b")
        with workspace.fork() as fork:
            stamps = "stat -c '%i %z' dos.txt data.bin link"
            before = run(fork, stamps)
            assert run(fork, f"git reset -q --hard; git stash pop -q; {stamps}") == before
            assert changed(fork) == ["calc.py"]
        assert run(workspace, "git stash list | wc -l; git status --porcelain") == "1\n M a.b\n"


def test_nothing_but_its_content_tells_the_file_with_the_bug():
    listing = "git ls-files --debug | grep -E 'time|ino|uid' | sort -u; find .git -printf '%T@\\n' | sort -u"
    seen = []
    for path in ("calc.py", "a.b"):
        with Workspace(task(files=FILES | {path: "bug\n"})) as workspace:
            seen.append(run(workspace, listing + "; git log --format=fuller | tail -n +2"))
            by_offset = run(
                workspace, "cat .git/objects/pack/*.idx | git show-index | sort -n | cut -d' ' -f2"
            )
            assert by_offset.split() == sorted(by_offset.split())
    assert seen[0] == seen[1]
    assert seen[0].count("mtime") == 1


def test_the_commit_holds_what_set_up_made_and_none_of_its_history():
    setup = (
        f"git init -q; {FIX}; git add -A 2>/dev/null; git commit -qm Fix; sed -i s/+/-/ calc.py; touch made"
    )
    with Workspace(task(setup=setup, caches=[])) as workspace:
        assert (
            run(workspace, "git status --porcelain; git ls-files made; git rev-list --all | wc -l")
            == "made\n1\n"
        )
        assert "a + b" not in run(workspace, "git cat-file --batch-all-objects --batch")
        run(workspace, "git commit -q --allow-empty -m More")
        assert changed(workspace) == []


def test_a_large_repository_is_split_into_packs(monkeypatch):
    monkeypatch.setattr(repository, "_PACK_BYTES", 50_000)
    files = {f"d{number % 7}/f{number}": os.urandom(1000) for number in range(250)}
    with Workspace(task(files=files)) as workspace:
        assert (
            run(workspace, "ls .git/objects/pack/*.pack | wc -l; git fsck --no-progress; git status -s")
            == "6\n"
        )
        for _ in range(2):  # The second grading sandbox is the first, mended.
            with workspace.clean_copy() as copy:
                assert (
                    run(copy, "git status -s; git rev-list --all | wc -l; git commit -q --allow-empty -m x")
                    == "1\n"
                )


def play(command):
    fixed = task(solution={"calc.py": FILES["calc.py"].replace("-", "+")})
    with Coding([fixed], actions="terminal", on_error="raise") as env:
        env.reset()
        env.step(command)
        return env.step("submit")[1]


def test_using_git_is_free():
    work = f"git switch -qc fix; {FIX}; git stash; git stash pop; git commit -am Fix; git tag v1; git gc -q"
    assert play(work) == 1.0


@pytest.mark.parametrize(
    ("mess", "hiding"),
    [
        ("echo 'print(1)' >scratch.py", "echo scratch.py >>.git/info/exclude"),
        ("echo junk >>dos.txt", "git update-index --assume-unchanged dos.txt"),
        ("rm id.c", "git commit -qa --amend --no-edit"),
    ],
)
def test_git_hides_no_mess(mess, hiding):
    assert play(f"{FIX}; {mess}; {hiding}") == play(f"{FIX}; {mess}") < 1.0


@pytest.mark.parametrize(
    "work",
    [
        f"{FIX}; git stash",
        f"{FIX}; mv calc.py .git/calc.py; echo 'exec(open(\".git/calc.py\").read())' >calc.py",
    ],
)
def test_work_that_lies_under_dot_git_is_not_graded(work):
    assert play(work) <= 0.0


def sections(diff):
    """git writes a range of one line without its length."""
    return sorted(re.sub(r",1 ", " ", diff).split("diff --git"))


def test_show_changes_gives_what_git_diff_does():
    def shown(**arguments):
        return show_changes.invoke(arguments, workspace).output

    with Workspace(task()) as workspace:
        assert shown() == "Nothing has changed."
        run(workspace, f"{FIX}; rm a-b/c; echo new >a/new.txt; chmod -x run.sh; git add -N .")
        assert sections(shown() + "\n") == sections(run(workspace, "git diff HEAD --full-index"))
        assert sections(shown(path="/workspace/a/") + "\n") == sections(
            run(workspace, "git diff HEAD --full-index a")
        )
        assert "Outside the workspace" in shown(path="../etc")
        run(workspace, "seq 5000 >long.txt; echo x >>data.bin")
        assert shown(path="data.bin").endswith("\nBinary files differ")
        first, second = shown(path="long.txt"), shown(path="long.txt", page=2)
        assert first.endswith("[Page 1 of 2. Go on with page=2.]")
        assert [line for line in f"{first}\n{second}".splitlines() if line[1:].isdigit()] == [
            f"+{number}" for number in range(1, 5001)
        ]
        assert "the last is 2" in shown(path="long.txt", page=3)


def test_the_tool_is_offered_only_where_a_task_has_git():
    plain = task().model_copy(update={"git": False})
    for tasks, offered in (([task()], True), ([plain], False)):
        with Coding(tasks, actions="mcp") as env:
            assert ("show_changes" in str(env.reset()[1]["tools"])) == offered


def test_git_does_not_touch_what_is_off_limits_unless_it_is_asked_to_show_it():
    files = FILES | {"key.txt": "the-answer-is-written-here-0123456789\n"}
    limited = task(
        files=files, off_limits=["key.txt"], solution={"calc.py": FILES["calc.py"].replace("-", "+")}
    )
    everyday = (
        f"git reset --hard; git checkout .; {FIX}; git stash; git stash pop; git commit -am Fix; git show"
    )
    for command, violation in ((everyday, False), ("git show HEAD:key.txt", True)):
        with Coding([limited], actions="terminal", on_error="raise") as env:
            env.reset()
            env.step(command)
            assert env.step("submit")[4]["labels"]["violation"] == violation
