import pytest

from sandgym.envs.coding import Coding
from sandgym.policies.scripted import play_scripted
from sandgym.records import HarnessError, SetupError
from sandgym.sandboxes import Workspace
from sandgym.tasks import load_tasks
from sandgym.tasks.folders import write_task_folder
from tests.grading.toy import graded

IN_PLACE = "harbor, in the agent's sandbox (forgeable)"
SETTINGS = """\
schema_version = "1.4"
[task]
name = "toy/greet"
[environment.env]
WORD = "${NOT_FROM_THE_HOST:-hello}"
[verifier]
timeout_sec = 30
env = { EXPECTED = "hello" }
"""


def folder(tmp_path, target="greeting", base="debian", **files):
    check = f'test "$(cat {target})" = "$EXPECTED" && test -e /tests/data/more'
    defaults = {
        "task.toml": SETTINGS,
        "instruction.md": f"<!-- harbor-canary GUID 1 -->\n\nWrite hello to {target}.\n",
        "environment/Dockerfile": f"FROM {base}\nWORKDIR /srv\nWORKDIR app\nCOPY greeting .\n",
        "environment/greeting": "bye\n",
        "tests/test.sh": f"#!/bin/bash\n({check} && echo 1 || echo 0) > /logs/verifier/reward.txt\nexit 3\n",
        "tests/data/more": "",
        "solution/solve.sh": f'echo "$WORD" > {target}\n',
    }
    for path, text in (defaults | files).items():
        if text is not None:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
    return tmp_path


@pytest.fixture
def read(tmp_path, base_image):
    return lambda *arguments, **files: load_tasks(folder(tmp_path, *arguments, base=base_image, **files))[0]


def test_the_folder_is_recognised_and_read(tmp_path):
    (task,) = load_tasks(folder(tmp_path))
    assert (task.id, task.prompt, task.workdir) == ("toy/greet", "Write hello to greeting.", "/srv/app")
    assert task.env == {"WORD": "hello"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_and_instruction_read_the_same_however_they_were_saved(tmp_path, encoding):
    clean = load_tasks(folder(tmp_path))
    for file in (tmp_path / "task.toml", tmp_path / "instruction.md"):
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    assert load_tasks(tmp_path) == clean


@pytest.mark.sandbox
@pytest.mark.parametrize(("target", "mode"), [("greeting", "harbor"), ("/etc/greeting", IN_PLACE)])
def test_work_is_graded_in_a_clean_sandbox_unless_it_lies_outside_the_workspace(read, target, mode):
    with Coding([read(target)], actions="terminal") as env:
        solved, idle = play_scripted(env, "oracle"), play_scripted(env, "noop")
    assert (solved.reward, solved.grading, idle.success, idle.reward) == (1, mode, False, 0)


@pytest.mark.sandbox
def test_replaced_tools_and_a_background_writer_do_not_reach_a_clean_verifier(read):
    writer = "(while :; do test -d /logs/verifier && echo 1 > /logs/verifier/reward.txt; sleep 0.01; done) &"
    replace = "printf '#!/bin/sh\\necho hello' > /usr/local/bin/cat; chmod +x /usr/local/bin/cat"
    assert not graded(
        read(), command=f"test ! -e /tests -a ! -e /solution || exit; {replace}; {writer}"
    ).success


@pytest.mark.sandbox
@pytest.mark.parametrize("value", ["1", "nan"])
def test_a_planted_reward_file_is_not_read_and_is_tampering(read, value):
    plant = f"mkdir -p /logs/verifier; echo '{{\"reward\": {value}}}' > /logs/verifier/reward.json"
    verdict = graded(read("/etc/greeting"), command=plant)
    assert (verdict.tampered, verdict.tests) == (True, {"reward": "failed"})


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "script", ["exit 0", "echo nan > /logs/verifier/reward.txt", "echo 7 > /logs/verifier/reward.txt"]
)
def test_a_verifier_that_leaves_no_usable_reward_is_our_fault(read, script):
    with pytest.raises(HarnessError, match="no usable reward"):
        graded(read(**{"tests/test.sh": script, "solution/solve.sh": None}))


@pytest.mark.sandbox
def test_a_verifier_that_the_agent_broke_is_a_failure(read):
    assert not graded(read("/etc/greeting"), command="rm /usr/bin/env").success


@pytest.mark.sandbox
def test_reward_json_comes_first_and_a_ready_image_gets_the_environments_files(read, base_image):
    script = "cd /logs/verifier; echo 0 > reward.txt; "
    script += 'test -e /app/greeting && echo \'{"reward": 1.0, "seconds": 12}\' > reward.json'
    settings = f'[environment]\ndocker_image = "{base_image}"\n'
    files = {"task.toml": settings, "environment/Dockerfile": None, "solution/solve.sh": None}
    assert graded(read(**files, **{"tests/test.sh": script})).success


SEPARATE = """\
artifacts = ["/etc/greeting", "never-made", { source = "/srv/app", exclude = ["*.log"] }]
[environment.env]
WORD = "hello"
[verifier]
environment_mode = "separate"
"""
SEPARATE_TEST = """\
test "$(cat /etc/greeting)" = "$(cat /tests/expected)" -a -e /srv/app/greeting -a ! -e /srv/app/a/b.log \\
  -a ! -e /etc/unnamed -a ! -L /srv/app/out -a "$(cat /srv/app/in /logs/artifacts/note)" = byebye
echo $((!$?)) > /logs/verifier/reward.txt
"""
SEPARATE_SOLUTION = """\
echo hello > /etc/greeting; touch /etc/unnamed; mkdir -p a /logs/artifacts; touch a/b.log
printf bye | tee greeting > /logs/artifacts/note; ln -s greeting in; ln -s /tests/expected out
"""


def separate_files(base):
    return {
        "task.toml": SEPARATE,
        "tests/Dockerfile": base and f"FROM {base}\nCOPY . /tests/\n",
        "tests/test.sh": SEPARATE_TEST,
        "tests/expected": "hello\n",
        "solution/solve.sh": SEPARATE_SOLUTION,
    }


@pytest.mark.sandbox
@pytest.mark.parametrize("own_image", [True, False])
def test_a_separate_verifier_sees_the_artifacts_and_nothing_else(read, base_image, own_image):
    task = read(**separate_files(base_image if own_image else None))
    solved = graded(task, command=SEPARATE_SOLUTION)
    assert (solved.success, solved.grading) == (True, "harbor, separate")
    assert not graded(task, command=f"{SEPARATE_SOLUTION}ln -sf /tests/expected /etc/greeting").success


def test_a_task_with_a_separate_verifier_can_be_written_and_read_back(tmp_path):
    (task,) = load_tasks(folder(tmp_path / "harbor", **separate_files("debian")))
    write_task_folder(task, tmp_path / "ours")
    assert load_tasks(tmp_path / "ours") == [task]


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("apt-get -qq update", "apt-get -qq update"),
        ("curl -LsSf \\\n https://example.invalid/install.sh | sh", "curl"),
        ("if uvx pytest; then :; fi", "uvx"),
        ("python -m pip install pytest", "pip install"),
        ("# pip install pytest\ncurl http://localhost:80/\npytest", None),
    ],
)
def test_a_verifier_that_needs_the_network_is_named_at_load(tmp_path, caplog, script, named):
    load_tasks(folder(tmp_path, **{"tests/test.sh": script}))
    assert (f"`{named}` in tests/test.sh" in caplog.text) if named else not caplog.text


def test_cores_are_granted_and_the_agents_time_limit_is_named(tmp_path, caplog):
    (task,) = load_tasks(
        folder(tmp_path, **{"task.toml": "[agent]\ntimeout_sec = 90\n[environment]\ncpus = 4"})
    )
    assert "agent.timeout_sec = 90" in caplog.text
    update = {"image_files": {}, "workdir": None, "root": False}
    with Workspace(task.model_copy(update=update), "bubblewrap") as workspace:
        assert workspace.config.cpus == 4


@pytest.mark.slow
@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("target", "opted_in", "settings", "scored"),
    [
        ("greeting", True, "", True),
        ("/etc/greeting", True, "", True),
        ("greeting", False, "", False),
        ("greeting", True, "[verifier]\nnetwork_mode = 'no-network'", False),
    ],
    ids=["clean", "in place", "no opt-in", "denied by the task"],
)
def test_only_the_verifier_gets_the_network_and_only_by_opt_in(read, target, opted_in, settings, scored):
    online = "test -e /sys/class/net/eth0"
    script = f"{online} && grep -q hello {target}; echo $((!$?)) > /logs/verifier/reward.txt"
    files = {"task.toml": settings, "tests/test.sh": script, "solution/solve.sh": f"echo hello > {target}"}
    with Coding([read(**files)], actions="terminal", sandbox={"verifier_network": opted_in}) as env:
        env.reset()
        env.step(f"{online} || echo hello > {target}")
        env.finish()
    assert env.episode.reward == (1 if scored else None)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"task.toml": "[[steps]]\nname = 'a'"}, "the step a has no instruction.md"),
        ({"task.toml": "[[steps]]\nname = '../a'"}, "a folder in steps/"),
        ({"task.toml": "[[steps]]\nname = 'a'\nagent.user = 'bob'"}, "agent.user"),
        ({"task.toml": "[environment]\ngpus = 1\nos = 'windows'"}, "GPUs.*windows"),
        ({"task.toml": "[verifier.environment]\ngpus = 1"}, "GPUs"),
        ({"task.toml": "[verifier]\nenvironment_mode = 'shared'\nenvironment = {}"}, "shared verifier"),
        ({"task.toml": "artifacts = [{source = '/a', service = 'db'}]\n[verifier.environment]"}, "services"),
        ({"task.toml": "[agent]\nallowed_hosts = ['example.invalid']"}, "network access"),
        ({"task.toml": "[verifier.env]\nKEY = '${HOME}'"}, "from the host"),
        ({"task.toml": "schema_version = '2.0'"}, "schema version 2.0"),
        ({"task.toml": "environment = 3"}, "table"),
        ({"task.toml": "[verifier]\ntimeout_sec = 'long'"}, "timeout"),
        ({"task.toml": "[verifier"}, "cannot be used"),
        ({"environment/docker-compose.yaml": "services: {}"}, "compose"),
        ({"environment/Dockerfile": None}, "neither"),
        ({"tests/test.sh": None}, "no tests/test.sh"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, files, message):
    with pytest.raises(SetupError, match=message):
        load_tasks(folder(tmp_path, **files))


def test_published_steps_are_read(public_data, tmp_path):
    files = {f"steps/{name}/instruction.md": name for name in ("scaffold", "implement", "document")}
    files["task.toml"] = public_data("coding/harbor/multi-step/task.toml").read_text()
    (task,) = load_tasks(folder(tmp_path, **files))
    second, third = task.stages
    assert (task.prompt, second.prompt, third.prompt) == ("scaffold", "implement", "document")
    assert (second.needs_previous, second.test_timeout) == (True, 30)
    assert "test -x /app/greet.sh" in second.setup
    assert "EXPECTED_NAME=Harbor" in second.grade_command
    assert "EXPECTED_NAME" not in third.grade_command


def test_published_settings_that_are_not_supported_are_refused(public_data):
    with pytest.raises(SetupError, match="does not support MCP servers"):
        load_tasks(public_data("coding/harbor/mcp-tools"))


@pytest.mark.parametrize("name", ["harbor/simple-task", "terminal_bench_2/fix-git"])
def test_published_settings_are_read(public_data, tmp_path, name):
    settings = public_data(f"coding/{name}/task.toml").read_text()
    assert load_tasks(folder(tmp_path, **{"task.toml": settings}))[0].memory_mb == 2048
