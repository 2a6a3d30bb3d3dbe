"""A scripted Chat Completions server on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def model(replies):
    """A reply is text, `(text, finish_reason)`, or an HTTP status."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            reply = replies[sum(each["role"] == "assistant" for each in messages)]
            text, reason = reply if isinstance(reply, tuple) else (reply, "stop")
            choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": reason}
            usage = {"prompt_tokens": 5, "completion_tokens": 7, "total_tokens": 12}
            body = {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "usage": usage}
            self.send_response(reply if isinstance(reply, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body | {"choices": [choice]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
