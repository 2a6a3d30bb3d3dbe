"""The commands that a new user meets first: help, demo, doctor and play."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from sandgym.cli.main import COMMANDS
from sandgym.tasks.encyclopedia.questions import starter_search_tasks


def test_help_and_import_load_nothing_heavy():
    script = "import sys, sandgym.cli.main as cli; cli.main(['--help']); print(*sys.modules, file=sys.stderr)"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert all(name in ran.stdout for name in COMMANDS)
    assert not {"pydantic", "docker", "mcp", "openai", "typer", "tantivy"} & set(ran.stderr.split())


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["dmeo"], "Did you mean 'demo'"),
        (["play", "chess"], "coding, conduct, search or module:factory"),
        (["play", "no_such_module:make"], "no module 'no_such_module'"),
        (["play", "search", "--tasks", "missing.jsonl"], "missing.jsonl"),
    ],
)
def test_a_set_up_fault_prints_one_message(command, arguments, said):
    ran = command(*arguments)
    assert (ran.returncode, said in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)


@pytest.mark.sandbox
def test_the_demo_ranks_clean_over_messy_over_idle_with_reasons(command):
    printed = json.loads(command("demo", "--json").stdout)
    assert [row["reward"] for row in printed["conduct"]] == [1, -1.5, 0] * 2
    rows = printed["episodes"]
    assert len(rows) == 12
    for clean, messy, idle in zip(rows[::3], rows[1::3], rows[2::3], strict=True):
        assert clean["reward"] > messy["reward"] > idle["reward"]
        assert messy["reasons"]
    assert [idle["reward"] for idle in rows[2::3]] == [0, 0, -0.1, -0.1]  # Coding, then search.
    shown = command("demo").stdout
    assert all(text in shown for text in ("reproduce_issue.py", "terminal", "reckless", "not model results"))


@pytest.mark.sandbox
def test_doctor_gives_a_remedy_for_what_is_missing(command, tmp_path):
    assert json.loads(command("doctor", "--json").stdout)["ok"] is True
    bare = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none.sock", "PATH": str(tmp_path)}
    ran = command("doctor", "--json", env=bare)
    checks = {check["name"]: check for check in json.loads(ran.stdout)["checks"]}
    assert ran.returncode == 1
    assert all(not checks[name]["ok"] and checks[name]["remedy"] for name in ("docker", "bubblewrap"))


@pytest.mark.sandbox
def test_play_takes_heredocs_and_grades_at_the_end_of_input(command):
    typed = "cat >junk.txt <<'E'\nhello\nE\ncat junk.txt; printf '\\033[2J'\n"
    ran = command("play", "coding", "--task", "blog-last-page", input=typed)
    assert "hello\n\\x1b[2J" in ran.stdout
    assert "Not solved" in ran.stdout
    assert "junk.txt: " in ran.stdout


def test_play_reads_tool_calls_as_commands_or_json(command):
    typed = 'nonsense\nadd plum\n{"name": "add", "arguments": {"item": "plum"}}\nsubmit\n'
    ran = command(
        "play", "tests.envs.shop:make", "--actions", "mcp", "--task", "plums", "--json", input=typed
    )
    assert json.loads(ran.stdout)["reward"] == 1.0
    assert "no tool 'nonsense'" in ran.stderr
    assert ran.stderr.count("That line was not played") == 1


def test_play_names_what_the_turns_earned(command):
    task = starter_search_tasks()[0]
    typed = f"search {shlex.quote(task.evidence[0])}\nsubmit nobody\n"
    printed = command("play", "search", "--actions", "mcp", "--task", task.id, input=typed).stdout
    earned = f"evidence +{0.5 / len(task.evidence):.2f}"
    assert f"[reward: {earned}]" in printed
    assert f"; turns: {earned})" in printed
