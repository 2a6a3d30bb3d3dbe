"""What users see of the `sandgym` command: its help, the keys of its JSON, and its servers' routes."""

import contextlib
import io
import json
import re
import runpy
import shlex
import subprocess
import sys
import urllib.error
import urllib.request
from unittest import mock

from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect


def output_of(*arguments):
    """What `python -m sandgym` prints. It runs in this process, which saves a second a command."""
    printed = io.StringIO()
    with (
        mock.patch("sys.argv", ["sandgym", *arguments]),
        mock.patch("sys.stdin", io.StringIO()),
        contextlib.redirect_stdout(printed),
        contextlib.suppress(SystemExit),
    ):
        runpy.run_module("sandgym", run_name="__main__")
    return printed.getvalue()


def entries(help_text, heading):
    """Each entry under a heading of a help text, as its first column and the rest."""
    section = help_text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
    for entry in re.split(r"\n(?=  \S)", section) if section else ():
        head, _, rest = entry.strip().partition("  ")
        yield head.strip(), " ".join(rest.split())


def subcommands(command=""):
    """Every command that can be run, such as `run` and `tasks list`."""
    inner = [name for name, _ in entries(output_of(*command.split(), "--help"), "Commands")]
    if not inner:
        return [command]
    return [found for name in inner for found in subcommands(f"{command} {name}".strip())]


def usage(command):
    """Each flag, and each argument by its place, with the words that say how it may be given."""
    help_text = output_of(*command.split(), "--help")
    found = {}
    for place, (head, rest) in enumerate(entries(help_text, "Arguments"), 1):
        found[f"argument {place}"] = notes(rest) + ["several"] * ("<list" in head)
    for head, rest in entries(help_text, "Options"):
        words = head.replace(",", " ").replace(" / ", " ").split()
        flags = [word for word in words if word.startswith("-")]
        takes = ["value"] if len(words) > len(flags) else ["switch"]
        if "|" in head:
            takes += [f"choice {choice}" for choice in words[-1].strip("<>[]").split("|")]
        found |= dict.fromkeys(flags, takes + notes(rest))
    return found


def notes(description):
    default = re.findall(r"\[(default: [^;\]]+)", description)
    return default + ["required"] * description.endswith("required]")


def usage_breaks(old, new):
    """Why a command line that `old` allowed fails with `new`, or means something else."""
    problems = [f"{name} is gone" for name in old if name not in new]
    for name, words in new.items():
        lost = [word for word in old.get(name, ()) if word not in (*words, "required")]
        problems += [f"{name} has lost {word!r}" for word in lost]
        if "required" in words and "required" not in old.get(name, ()):
            problems.append(f"{name} is newly required")
    return problems


def key_paths(data, prefix=""):
    """The keys of JSON data at every depth, as `outer.inner`. A list has the keys of its items."""
    paths = set()
    if isinstance(data, list):
        for item in data:
            paths |= key_paths(item, prefix)
    elif isinstance(data, dict):
        for key, value in data.items():
            paths |= {prefix + key} | key_paths(value, f"{prefix}{key}.")
    return paths


#: Lines for `json_keys`. They run in a folder that `lay_inputs` has filled.
JSON_LINES = (
    "run search --policy oracle --limit 1 --out played",
    "rescore oracle --out again",
    "compare oracle noop",
    "export oracle --format csv --out oracle.csv",
    "report oracle --out oracle.html",
    "tasks list search",
    "tasks check search --limit 1 --repeats 1",
    "tasks generate repo --out generated --count 1",
    "index corpus.jsonl --out index --workers 1",
    "diff repo messy",
    "play search --actions mcp --seed 0",
    "doctor",
    "image build",
    "demo",
)


def lay_inputs(folder):
    repo = {
        "one.py": "def next_one(n):\n    return n + 1\n",
        "test_one.py": "from one import next_one\n\n\ndef test_one():\n    assert next_one(1) == 2\n",
    }
    for name, files in {"repo": repo, "messy": repo | {"NOTES.md": "Some ideas.\n"}}.items():
        (folder / name).mkdir()
        for path, text in files.items():
            (folder / name / path).write_text(text)
    (folder / "corpus.jsonl").write_text('{"title": "Mars", "text": "Mars is the fourth planet."}\n')
    for policy in ("oracle", "noop"):
        output_of("run", "search", "--policy", policy, "--limit", "2", "--out", str(folder / policy))


def json_keys(line):
    return sorted(key_paths(json.loads(output_of(*shlex.split(line), "--json"))))


@contextlib.contextmanager
def serving(protocol, folder):
    """Serve the search environment on loopback. Gives what `serve --json` prints."""
    line = [sys.executable, "-m", "sandgym", "serve", "search", "--protocol", protocol, "--port", "0"]
    line += ["--out", str(folder / protocol), "--json"]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            yield json.loads(server.stdout.readline())
        finally:
            server.terminate()


def answer_to(route, url):
    """The status and top JSON keys that the server at `url` gives for a route, such as `GET /health`."""
    method, path = route.split()
    address = url.split("/")[2] + path
    if method == "WEBSOCKET":
        try:
            with connect(f"ws://{address}", proxy=None) as socket:
                socket.send(json.dumps({"type": "reset", "data": {"seed": 0}}))
                return {"status 101", *json.loads(socket.recv())["data"]}
        except InvalidStatus:
            return set()
    client = {"name": "test", "version": "1"}
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting}).encode()
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    request = urllib.request.Request(
        f"http://{address}", body if method == "POST" else None, headers, method=method
    )
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return {f"status {response.status}", *json.loads(response.read() or "{}")}
    except urllib.error.HTTPError:
        return set()
