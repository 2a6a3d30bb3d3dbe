"""Host tools as commands, and what a terminal episode keeps between steps."""

import tracemalloc

import pytest

import sandgym
from sandgym.envs.actions.calls import MAX_CALLS
from tests.envs.shop import LEAFLET, call

pytestmark = pytest.mark.sandbox


@pytest.fixture
def env(shop):
    return shop(actions="terminal", max_turns=None)


def test_a_commands_status_is_in_the_result_and_the_observation(env):
    observation, _, _, _, info = env.step("printf out; exit 3")
    assert observation.startswith("out\n[exit code 3]\n[a new shell starts")
    del info["results"][0]["output"]
    assert info["results"] == [
        {"name": "bash", "is_error": True, "exit_code": 3, "timed_out": False, "truncated": False}
    ]
    assert env.step("true")[0] == "[no output]"
    assert "[timed out" in env.step(call("bash", command="sleep 500", timeout=0.2))[0]


def test_host_tools_work_in_pipes_and_loops(env):
    assert env.step("for fruit in fig lime; do add $fruit --count 2; done | tail -1")[0] == "4 in the cart\n"
    assert env.step("add unicorn 2>/dev/null || echo failed")[0] == "failed\n"
    assert "add ITEM [--count COUNT]" in env.step("add --help")[0]
    assert env.episode.state == ["fig", "fig", "lime", "lime"]


@pytest.mark.parametrize(
    ("command", "seen"),
    [
        ("leaflet | fold -s -w 20", [LEAFLET]),
        ("leaflet >/dev/null", []),
        ("leaflet | cut -c1-6", []),
        (f"echo '{LEAFLET}'", []),
    ],
)
def test_evidence_must_come_from_a_tool_and_reach_the_screen(env, command, seen):
    env.step(command)
    assert [passage.text for passage in env.episode.turns[0].results[0].evidence] == seen


def test_printing_the_word_submit_ends_nothing(env):
    assert env.step("echo submit Paris; echo Submitted.")[2] is False
    assert env.step("submit New York; submit Boston")[2] is True
    assert env.episode.answer == "New York"


def test_a_loop_of_refused_commands_does_not_grow_the_record(env):
    env.step(call("bash", command="for i in $(seq 160); do add pear; done", timeout=300))
    assert len(env.episode.state) == 16
    assert len(env.episode.turns[0].results[0].nested) == 16 + MAX_CALLS


def test_a_fork_has_the_files_folder_and_variables_but_no_processes(env):
    env.step("mkdir sub; cd sub; echo one >note; export COLOUR=red; sleep 500 &")
    with env.fork() as twin:
        assert twin.step("cat note; echo $COLOUR; pgrep -c sleep; echo two >note")[0] == "one\nred\n0\n"
    assert env.step("cat note; pgrep -c sleep")[0] == "one\n1\n"


def test_a_long_job_can_be_started_polled_and_stopped(env):
    env.step("(echo started; sleep 500) >job.log 2>&1 & job=$!")
    assert (
        env.step("until [ -s job.log ]; do sleep 0.01; done; kill -0 $job && cat job.log")[0] == "started\n"
    )
    assert env.step("kill $job; wait $job; kill -0 $job 2>/dev/null || echo gone")[0].endswith("gone\n")


def test_two_thousand_turns_keep_nothing_but_the_record(env):
    env.step("echo warm")
    tracemalloc.start()
    try:
        for number in range(2000):
            assert env.step(f"echo {number}")[0] == f"{number}\n"
        del env.episode.turns[1:]
        kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/sandgym/*")])
    finally:
        tracemalloc.stop()
    assert sum(line.size for line in kept.statistics("filename")) < 100_000


@pytest.mark.parametrize(("parser", "ends"), [(None, True), ("command", False)])
def test_under_a_users_own_prompt_a_messages_text_runs_only_on_request(parser, ends):
    with sandgym.WikiSearch(actions="terminal", system_prompt="Use your tools.", parser=parser) as env:
        env.reset()
        assert env.step("echo bare")[0] == "bare\n"
        assert env.step({"role": "assistant", "content": "echo done"})[2] is ends


def test_a_renamed_tool_is_still_allowed_and_typed_by_its_old_name():
    read = sandgym.Tool("files_read", "Read.", lambda: "content", alias="files.read")
    with sandgym.WikiSearch(actions="terminal", extra_tools=[read], allowed_tools=["files.read"]) as env:
        env.reset()
        assert env.step("files.read; files_read")[0] == "content\ncontent\n"
