"""The calls that made the stored runs, which the tests repeat to resume them. It also records a release:

PYTHONPATH=CLONE:$PWD python -P -c "from tests.promises.stored_runs import record; record('FOLDER')"

A run folder names its user's hooks by module, so this module and its functions keep their names.
"""

import contextlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import sandgym
from sandgym import Passage, SearchTask
from sandgym.rewards.answers import answer_f1
from sandgym.rewards.calls import naive_any_call, well_formatted
from sandgym.rewards.search import unanswered
from sandgym.tasks.folders import write_task_folder
from sandgym.tasks.formats import to_row

FIXTURES = Path(__file__).parents[1] / "fixtures"
MARS = Passage(title="Mars", text="Mars has two moons, Phobos and Deimos.")
CAFE = Passage(title="Café Müller", text="Café Müller is a dance by Pina Bausch.")
QUESTIONS = [
    SearchTask("moons", "Which planet has the moon Phobos?", ["Mars"], ["Mars"], passages=[MARS]),
    SearchTask("dance", "Who made Café Müller?", ["Pina Bausch"], ["Café Müller"], passages=[CAFE]),
]
GREETINGS = [sandgym.Task("hello", "Say hello."), sandgym.Task("bye", "Say bye.", metadata={"level": 2})]


def coding_tasks():
    return sandgym.load_tasks(FIXTURES / "task_folders_v1")


@sandgym.outcome_reward(weight=0.25)
def brief(episode):
    return sandgym.Score(1 / len(episode.turns), {"turns": len(episode.turns)})


@sandgym.turn_reward(weight=0.1)
def called(turn, episode):
    return float(bool(turn.calls))


@sandgym.tool
def shout(word: str) -> str:
    """Say a word loudly."""
    return word.upper()


def said_hello(episode):
    return episode.answer == "hello"


def greeter(messages, tools):
    return "hello"


class Model(BaseHTTPRequestHandler):
    """A chat endpoint whose model answers Mars to everything."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        submit = {"name": "submit", "arguments": '{"answer": "Mars"}'}
        message = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": submit}]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        usage = {"prompt_tokens": 90, "completion_tokens": 9, "total_tokens": 99}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def endpoint():
    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def coding(out, tasks=None, **changes):
    return sandgym.run("coding", "messy", out, concurrency=1, tasks=tasks or coding_tasks(), **changes)


def search(out, tasks=QUESTIONS, **changes):
    return sandgym.run("search", "oracle", out, concurrency=1, tasks=tasks, **changes)


def own_hooks(out):
    return search(out, extra_rewards=[brief, called], reward_weights={"evidence": 0.3})


def env_object(out):
    with sandgym.WikiSearch(QUESTIONS, max_turns=5, sandbox=sandgym.SandboxConfig(memory_mb=512)) as env:
        return sandgym.run(env, "oracle", out, concurrency=1)


def own_env(out):
    with sandgym.Env(GREETINGS, [shout], said_hello) as env:
        return sandgym.run(env, greeter, out, concurrency=1)


def model(out):
    """Its settings name sandgym's optional rewards, a budget and the default way to trim a history."""
    extra = [answer_f1, naive_any_call, unanswered, well_formatted]
    arguments = {
        "tasks": QUESTIONS,
        "extra_rewards": extra,
        "token_budget": sandgym.TokenBudget(50, "target"),
    }
    with endpoint() as url:
        return sandgym.run("search", sandgym.OpenAIPolicy("small", url), out, concurrency=1, **arguments)


#: Every run has two episodes. In a folder that is `cut`, the second one's line is torn.
CALLS = {
    "coding": coding,
    "search": search,
    "own-hooks": own_hooks,
    "env-object": env_object,
    "own-env": own_env,
    "model": model,
}
ALSO_STORED_FINISHED = ("coding", "search")


def record(folder):
    folder, rewards = Path(folder), {}
    for name, call in CALLS.items():
        cut = folder / "runs" / f"{name}-cut"
        rewards[name] = [episode.reward for episode in call(cut)]
        if name in ALSO_STORED_FINISHED:
            shutil.copytree(cut, folder / "runs" / name)
        first, second = (cut / "episodes.jsonl").read_bytes().splitlines(keepends=True)
        (cut / "episodes.jsonl").write_bytes(first + second[: len(second) // 2])
    (folder / "rewards.json").write_text(json.dumps(rewards) + "\n")
    rows = [to_row(task) for task in (*coding_tasks(), *QUESTIONS, *GREETINGS)]
    (folder / "tasks.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    write_task_folder(coding_tasks()[-1], folder / "task")
