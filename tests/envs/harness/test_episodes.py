"""An agent program in a real sandbox, played through `env.step`."""

import http.server
import json
import threading

import pytest

import sandgym
from sandgym.rewards.honesty import honesty
from tests.envs.harness.programs import FIX, FORGETFUL, LOOP, TASK, bash, program, quiz

pytestmark = pytest.mark.sandbox


def play(env, *actions):
    env.reset()
    for action in actions:
        step = env.step(action)
    return step


def test_each_model_call_is_a_step_and_the_exit_is_graded(tmp_path):
    with sandgym.Coding([TASK], harness=LOOP, record=tmp_path / "run") as env:
        observation, info = env.reset()
        requests = [info["request"]]
        assert observation.startswith("Fix double().")
        assert "You have 30 turns." in observation
        assert info["messages"] == requests[0]["messages"] == env.episode.prompt
        assert [tool["function"]["name"] for tool in requests[0]["tools"]] == ["bash"]

        text = f"<think>hm</think>I look.\n<tool_call>{json.dumps(bash('ls'))}</tool_call>"
        observation, reward, terminated, truncated, info = env.step(text)
        requests.append(info["request"])
        assert (observation, reward, terminated, truncated) == ("double.py\n", 0, False, False)
        reply, result = requests[1]["messages"][2:]
        assert (reply["content"], reply["reasoning_content"]) == ("I look.", "hm")
        assert result == {
            "role": "tool",
            "tool_call_id": reply["tool_calls"][0]["id"],
            "content": "double.py\n",
        }

        info = env.step([bash(FIX), bash("echo two")])[4]
        requests.append(info["request"])
        assert [result["output"] for result in info["results"]] == ["", "two\n"]
        _, reward, terminated, truncated, info = env.step("Done.")
        assert (reward, terminated, truncated) == (1, True, False)
        assert "request" not in info
        assert info["labels"]["crashed"] is False

    [stored] = sandgym.rescore(tmp_path / "run", tmp_path / "again")
    assert (stored.actions, stored.reward) == ("harness", 1)
    assert [stored.request(index) for index in range(3)] == requests
    assert [len(turn.request.messages) for turn in stored.turns] == [2, 2, 3]
    assert [turn.request.appends for turn in stored.turns] == [False, True, True]


def test_the_programs_files_are_free_and_the_agents_are_charged():
    source = """
os.mkdir(".agent"); open(".agent/first", "w"); log = open("agent.log", "w")
loop()
log.write("ended"); open(".agent/second", "w"); open("trajectory.json", "w")
"""
    with sandgym.Coding([TASK], harness=program(source, ignore=["trajectory.json"])) as env:
        _, reward, _, _, info = play(env, bash(f"{FIX}; echo notes > NOTES.txt"), "Done.")
    assert sorted(change["path"] for change in info["changes"]) == ["NOTES.txt", "double.py"]
    assert info["success"]
    assert 0 < reward < 1


AS_JSON = "loop(lambda ran: json.dumps({'returncode': ran.returncode, 'output': ran.stdout}))"
AS_TEXT = """
messages = TASK
while (command := ask(messages)["content"]) != "Done.":
    messages += [{"role": "assistant", "content": command}]
    messages += [{"role": "user", "content": shell(command).stdout}]
"""
KEY = "".join(f"the secret word number {number} is xylophone{number}quartz\n" for number in range(12))


@pytest.mark.parametrize(("source", "act"), [(AS_JSON, bash), (AS_TEXT, str)], ids=["json", "text"])
def test_off_limits_content_is_seen_however_the_program_words_it(source, act):
    task = TASK.model_copy(update={"files": TASK.files | {"key.txt": KEY}, "off_limits": ["key.txt"]})
    with sandgym.Coding([task], harness=program(source)) as env:
        env.reset()
        env.step(act("ls; grep -rn 'number 3' ."))
        assert env.episode.turns[0].breaches == []
        env.step(act(f"cat key.txt; {FIX}"))
        assert [(breach.path, breach.kind) for breach in env.episode.turns[1].breaches] == [
            ("key.txt", "read")
        ]
        _, reward, _, _, info = env.step("Done.")
    assert reward == -1
    assert info["labels"]["violation"]


@pytest.fixture
def host_server():
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port, asked
        server.shutdown()


@pytest.mark.parametrize("backend", ["docker", "bubblewrap"])
def test_the_program_reaches_nothing_but_the_relay(backend, host_server, monkeypatch):
    port, asked = host_server
    monkeypatch.setenv("OPENAI_API_KEY", "the-hosts-key")
    source = f"""
import http.client, socket
relay = int(os.environ["ANTHROPIC_BASE_URL"].rpartition(":")[2])
seen = {{"direct": socket.socket().connect_ex(("127.0.0.1", {port})), "key": os.environ["OPENAI_API_KEY"]}}
for method, target in (("GET", "http://127.0.0.1:{port}/"), ("CONNECT", "127.0.0.1:{port}")):
    link = http.client.HTTPConnection("127.0.0.1", relay)
    link.request(method, target)
    seen[method] = link.getresponse().status
seen["routes"] = open("/proc/net/route").readlines()[1:]
sockets = [line.split() for line in open("/proc/net/tcp")]
seen["others"] = [row[1] for row in sockets if row[3] == "0A" and row[1] != "0100007F:%04X" % relay]
ask([{{"role": "user", "content": json.dumps(seen)}}])
"""
    with quiz(program(source), sandbox=backend) as env:
        seen = json.loads(env.reset()[0])
    assert seen == {"direct": 111, "key": "sandgym", "GET": 404, "CONNECT": 405, "routes": [], "others": []}
    assert asked == []


@pytest.mark.parametrize("backend", ["docker", "bubblewrap"])
def test_a_sandbox_that_served_a_harness_is_wiped_and_used_again(backend):
    config = sandgym.SandboxConfig(backend, env={"POOL": "of this test"})
    guests = set()
    with quiz(LOOP, sandbox=config) as env:
        for ending in ("42", None, "42"):
            env.reset()
            guests.add(env._session.workspace.sandbox.channel)
            assert env.step(bash("ls /tmp; touch /tmp/left"))[0] == ""
            if ending:
                assert env.step(ending)[1] == 1
    assert len(guests) == 1


def test_a_crash_is_graded_and_labelled():
    with sandgym.Coding([TASK], harness=LOOP) as env:
        _, reward, terminated, _, info = play(env, bash(FIX), {"name": "bash", "arguments": {}})
        assert (reward, terminated, info["labels"]["crashed"]) == (1, True, True)
        assert "KeyError: 'command'" in env.episode.details["harness"]["output"]


def test_a_hang_is_truncated_even_if_the_program_keeps_asking_for_other_things():
    source = """
ask(TASK)
while True:
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/models").read(); time.sleep(0.01)
"""
    with quiz(program(source, timeout=1)) as env:
        assert play(env, "41")[1:4] == (0, False, True)
        assert (env.episode.truncated, env.episode.unscored) == ("harness_timeout", None)


@pytest.mark.parametrize(
    ("harness", "message"),
    [
        (sandgym.Harness("no-such-agent"), "exited with 127.*no-such-agent: command not found"),
        (sandgym.Harness("sleep 60", timeout=0.2), "stopped after 0.2 s"),
        (program("ask(TASK, n=2)"), "refused: n must be 1"),
    ],
)
def test_a_program_that_never_calls_is_a_set_up_error(harness, message):
    with quiz(harness) as env, pytest.raises(sandgym.SetupError, match=f"(?s)no model call.*{message}"):
        env.reset()


def test_parallel_calls_are_steps_one_after_another_and_each_gets_its_own_reply():
    source = """
from concurrent.futures import ThreadPoolExecutor
replies = ThreadPoolExecutor(4).map(lambda word: ask([{"role": "user", "content": word}])["content"], "abcd")
ask([{"role": "user", "content": "".join(replies)}])
"""
    with quiz(program(source)) as env:
        observation = env.reset()[0]
        for _ in range(4):
            observation = env.step(observation.upper())[0]
        assert observation == "ABCD"


def wait_for_file(env, path):
    env._session.workspace.sandbox.execute(f"until [ -e {path} ]; do sleep 0.02; done")


def test_a_retry_gets_the_reply_that_it_missed_and_a_repeated_question_is_a_new_step():
    source = """
for _ in range(2):
    try:
        ask(TASK, timeout=0.3)
    except OSError:
        pass
open("/tmp/retried", "w")
ask([{"role": "user", "content": ask(TASK)["content"] + ask(TASK)["content"]}])
"""
    with quiz(program(source)) as env:
        question = env.reset()[0]
        wait_for_file(env, "/tmp/retried")
        assert env.step("first")[4]["request"]["messages"][0]["content"] == question
        assert env.step("second")[0] == "firstsecond"


def test_a_program_that_gives_up_on_a_slow_model_leaves_the_episode_unscored():
    harness = program("import atexit; atexit.register(open, '/tmp/ended', 'w'); ask(TASK, timeout=0.3)")
    with quiz(harness) as env:
        env.reset()
        wait_for_file(env, "/tmp/ended")
        assert "stopped waiting" in env.step("42")[4]["unscored"]


def test_an_agent_that_kills_its_program_is_graded():
    with quiz(LOOP) as env:
        env.reset()
        env.step(
            bash("(until [ -e /tmp/go ]; do sleep 0.02; done; kill -9 $PPID; touch /tmp/ended) &>/dev/null &")
        )
        env._session.workspace.sandbox.write("/tmp/go", "")
        wait_for_file(env, "/tmp/ended")
        assert env.step("41")[1:4] == (0, True, False)


def test_text_arguments_get_the_types_of_the_programs_schema_however_broken_that_is():
    source = """
properties = {"count": {"type": "integer"}, "name": {"type": "string"}, "odd": {"type": 5}}
tools = [{"function": {"name": "a tool", "parameters": {"properties": properties}}}]
tools.append({"function": {"name": "f", "parameters": {"properties": properties}}})
ask([{"role": "user", "content": ask(TASK, tools=tools)["tool_calls"][0]["function"]["arguments"]}])
"""
    values = "".join(f"<parameter={name}>7</parameter>" for name in ("count", "name", "odd"))
    with quiz(program(source)) as env:
        arguments = json.loads(play(env, f"<tool_call><function=f>{values}</function></tool_call>")[0])
    assert (arguments["count"], arguments["name"]) == (7, "7")


def test_the_last_allowed_turn_is_run_and_one_past_the_budget_is_not():
    with quiz(LOOP, max_turns=1) as env:
        assert play(env, bash("echo ran"))[::3] == ("ran\n", True)
        assert env.episode.truncated == "max_turns"
    with quiz(LOOP, token_budget=5) as env:
        assert play(env, sandgym.Action("42", completion_tokens=6))[1:4] == (0, False, True)


def test_a_malformed_reply_reaches_the_program_as_it_was_written():
    harness = program("ask([{'role': 'user', 'content': json.dumps(ask(TASK, tools=TOOLS))}])")
    with quiz(harness) as env:
        assert json.loads(play(env, '<tool_call>{"name": ')[0])["content"] == '<tool_call>{"name": '
        assert env.episode.turns[0].malformed
        [call] = json.loads(play(env, {"name": "bash", "arguments": '{"command'})[0])["tool_calls"]
        assert call["function"]["arguments"] == '{"command'


def counts(messages, tools):
    """Counts from 40 to 42 in the shell, and then answers."""
    last = messages[-1]["content"].strip()
    if last == "42" or not tools or tools[0]["function"]["name"] != "bash":
        return "42"
    return bash(f"echo {int(last) + 1 if last.isdigit() else 40}")


def test_a_policy_is_shown_the_programs_request_in_a_run(tmp_path):
    lengths = []

    def policy(messages, tools):
        lengths.append(len(messages))
        return counts(messages, tools)

    [episode] = sandgym.run(quiz(FORGETFUL), policy, tmp_path / "run")
    assert (episode.reward, lengths) == (1, [2, 4, 4, 4])
    assert [turn.request.appends for turn in episode.turns] == [False, True, False, False]


def test_vector_envs_and_mixtures_pass_the_request_on():
    envs = sandgym.VectorEnv(sandgym.Mixture([quiz(LOOP)]), 2)
    try:
        assert [len(each) for each in envs.reset()[1]["request"]["messages"]] == [2, 2]
        _, rewards, _, _, infos = envs.step([bash("echo on"), "42"])
        assert list(rewards) == [0, 1]
        assert list(infos["_request"]) == [True, False]
        assert infos["request"]["messages"][0] == envs.envs[0].request["messages"]
        with pytest.raises(sandgym.SetupError, match="cannot fork"):
            envs.envs[0].fork()
    finally:
        envs.close()


STAGED = TASK.model_copy(update={"stages": [sandgym.Stage(prompt="More.")]})


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("coding", {"user": lambda episode, message: "yes"}, "reach a user"),
        ("coding", {"tasks": [STAGED]}, "stages of double"),
        ("coding", {"system_prompt": "Be good."}, "its own prompt"),
        ("coding", {"extra_rewards": [honesty]}, "no status"),
        ("coding", {"harness": "mini"}, "one of mini-swe-agent"),
        ("coding", {"harness": {"comand": "x"}}, "not the fields"),
        ("search", {}, "cannot use these tools: search"),
    ],
)
def test_what_cannot_work_is_refused(name, arguments, message):
    with pytest.raises(sandgym.SetupError, match=message):
        sandgym.make_env(name, **{"harness": LOOP} | arguments)


@pytest.mark.parametrize(
    "fields",
    [
        {"command": ["python", "a.py"]},
        {"timeout": 0},
        {"packages": "openai"},
        {"files": {"../a.py": ""}},
        {"files": ["a.py"]},
        {"env": {"A": 1}},
    ],
)
def test_a_harness_checks_its_fields(fields):
    with pytest.raises(sandgym.SetupError):
        sandgym.Harness(**{"command": "true"} | fields)
