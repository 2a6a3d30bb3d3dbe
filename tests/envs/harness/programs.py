"""Small agent programs that need only the standard library, and the replies that play them."""

import shlex

import sandgym

CLIENT = """
import json, os, subprocess, sys, time, urllib.request

TASK = [{"role": "user", "content": os.environ["SANDGYM_TASK"]}]
PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": PARAMETERS}}]


def ask(messages, timeout=None, **more):
    body = json.dumps({"model": "any", "messages": messages, **more}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(url, body, timeout) as response:
        return json.load(response)["choices"][0]["message"]


def shell(command):
    return subprocess.run(["bash", "-c", command], stdout=-1, stderr=-2, text=True)


def loop(word=lambda ran: ran.stdout, window=None):
    messages = [{"role": "system", "content": "You fix code."}, *TASK]
    while True:
        reply = ask(messages, tools=TOOLS)
        if not reply.get("tool_calls"):
            return
        if window:
            del messages[2:]
        messages.append(reply)
        for call in reply["tool_calls"]:
            ran = shell(json.loads(call["function"]["arguments"])["command"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": word(ran)})
"""


def program(source, **fields):
    return sandgym.Harness('python3 -I "$SANDGYM_HARNESS/p.py"', files={"p.py": CLIENT + source}, **fields)


LOOP = program("loop()")
#: Keeps only the last reply and its results, so that no later prompt extends the one before.
FORGETFUL = program("loop(window=True)")

TASK = sandgym.CodingTask(
    id="double",
    prompt="Fix double().",
    files={"double.py": "def double(x):\n    return x + 2\n"},
    hidden_files={
        "test_double.py": "from double import double\n\n\ndef test():\n    assert double(5) == 10\n"
    },
    solution={"double.py": "def double(x):\n    return x * 2\n"},
)
FIX = "sed -i 's/+/*/' double.py"


def bash(command):
    return {"name": "bash", "arguments": {"command": command}}


def apply_solution(task):
    writes = [f"printf %s {shlex.quote(text)} > {shlex.quote(path)}" for path, text in task.solution.items()]
    return bash(" && ".join(writes))


def answers_forty_two(episode):
    return episode.answer == "42"


def quiz(harness, **settings):
    """An environment whose grading costs nothing."""
    task = sandgym.Task(id="quiz", prompt="What is 6 times 7?")
    return sandgym.Env([task], [], answers_forty_two, harness=harness, **settings)
