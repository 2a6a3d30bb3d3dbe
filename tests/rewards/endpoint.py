"""A scripted judge model behind a real HTTP server on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

YES = json.dumps({"reason": "It is so.", "verdict": "yes"})
NO = json.dumps({"reason": "It is not.", "verdict": "no"})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = self.server.reply(request)
        status = reply if isinstance(reply, int) else 200
        if isinstance(reply, tuple):
            status, reply = reply[0], json.dumps({"error": {"message": reply[1]}}).encode()
        message = reply if isinstance(reply, dict) else {"role": "assistant", "content": reply}
        body = reply if isinstance(reply, bytes) else json.dumps({"choices": [{"message": message}]}).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Endpoint(ThreadingHTTPServer):
    """`reply(request)` gives the text, a whole message, a status alone or with words, or the raw body."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.script(YES)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *replies):
        """Give these replies in order, and the last one ever after."""
        left = list(replies)
        self.reply = lambda request: left.pop(0) if len(left) > 1 else left[0]

    def shown(self):
        return "\n".join(message["content"] for request in self.requests for message in request["messages"])

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
