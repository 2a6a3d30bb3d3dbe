"""What a model call costs a harness when the model answers at once, as a Markdown table.

python -m benchmarks.relay [EPISODES]

The program times each call itself, from before it sends the request until it has read the response. So the
figure holds all of the guest's relay, HTTP, reading the request, the record, and one whole `env.step`.
"""

import json
import statistics
import sys

import sandgym

PROGRAM = """
import http.client, json, os, time
link = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]

def ask(messages):
    body = json.dumps({"model": "any", "messages": messages, "tools": tools}).encode()
    started = time.perf_counter()
    link.request("POST", "/v1/chat/completions", body)
    answer = link.getresponse().read()
    timed.append((len(body), time.perf_counter() - started))
    return json.loads(answer)["choices"][0]["message"]

timed, history = [], [{"role": "user", "content": os.environ["SANDGYM_TASK"]}]
while (reply := ask(history)).get("tool_calls"):
    output = f"line {len(history)} of what a command printed\\n" * 60
    history += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": output}]
ask([{"role": "user", "content": json.dumps(timed)}])
"""
TURNS = [range(1, 10), range(10, 30), range(30, 60), range(60, 100)]
REPLY = '<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>'


def measure(backend: str) -> list[tuple[int, float]]:
    """The bytes and the seconds of each call of one episode."""
    harness = sandgym.Harness('python3 "$SANDGYM_HARNESS/timed.py"', files={"timed.py": PROGRAM})
    task = sandgym.Task(id="relay", prompt="List the files.")
    settings = {"harness": harness, "sandbox": backend, "max_turns": None}
    with sandgym.Env([task], [], lambda episode: True, **settings) as env:
        env.reset()
        for _ in range(TURNS[-1].stop):
            env.step(REPLY)
        return json.loads(env.step("Done.")[0])


if __name__ == "__main__":
    print("| Back end | Turns | Median request | Median | 95th percentile |\n|---|---|---|---|---|")
    for backend in ("docker", "bubblewrap"):
        episodes = [measure(backend) for _ in range(int(sys.argv[1]) if sys.argv[1:] else 10)]
        for turns in TURNS:
            sizes, taken = zip(*(calls[turn] for calls in episodes for turn in turns), strict=True)
            median, high = 1000 * statistics.median(taken), 1000 * statistics.quantiles(taken, n=20)[-1]
            which = (
                f"{backend} | {turns.start + 1} to {turns.stop} | {statistics.median(sizes) / 1000:.0f} KB"
            )
            print(f"| {which} | {median:.1f} ms | {high:.1f} ms |")
