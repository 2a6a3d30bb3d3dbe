"""A scripted OpenAI-compatible endpoint on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def completion(content=None, calls=(), choice=None, **message):
    """A response. `calls` are (name, arguments as JSON text)."""
    listed = [
        {"id": f"id-{name}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for name, arguments in calls
    ]
    message = {"role": "assistant", "content": content, "tool_calls": listed or None} | message
    return {
        "choices": [{"message": message, "finish_reason": "stop"} | (choice or {})],
        "usage": {"prompt_tokens": 100, "completion_tokens": 7},
    }


def refusal(status, message):
    return status, {"error": {"message": message}}


@contextlib.contextmanager
def endpoint(answer):
    """`answer(body)` gives a response, or a status and a response. Yields `url`, `bodies` and `keys`."""
    seen = SimpleNamespace(bodies=[], keys=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.bodies.append(body)
            seen.keys.append(self.headers["Authorization"])
            reply = answer(body) if self.path == "/v1/chat/completions" else refusal(404, "Not found")
            status, data = reply if isinstance(reply, tuple) else (200, reply)
            sent = data if isinstance(data, bytes) else json.dumps(data).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(sent)))
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(sent)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        seen.url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield seen
        finally:
            server.shutdown()


def in_turn(*replies):
    """Answers each request with the next of `replies`."""
    left = iter(replies)
    return lambda body: next(left)
