"""Small corpora and loopback servers for the search tests."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.sax.saxutils import escape, quoteattr

from sandgym.records import Passage, SearchTask
from sandgym.search import open_corpus

PAGES = [
    ("Mars", "Mars is the fourth planet from the Sun."),
    ("Mars", "Its two moons are Phobos and Deimos."),
    ("Marsh", "A marsh is a wetland of grasses and reeds."),
    ("Café Müller", 'A dance piece by Pina Bausch, "first" shown in 1978; chairs fill the stage.'),
]


def task_with(pages):
    passages = [Passage(title=title, text=text) for title, text in pages]
    return SearchTask(id="t", question="?", answers=["a"], passages=passages)


def index_of(pages):
    return open_corpus(None, [task_with(pages)])


def titles(passages):
    return [passage.title for passage in passages]


def json_lines(pages):
    return "".join(json.dumps({"title": title, "text": text}) + "\n" for title, text in pages)


def xml_page(title, *revisions, ns=0, redirect=None):
    marks = f"<ns>{ns}</ns>" if ns is not None else ""
    marks += f"<redirect title={quoteattr(redirect)}/>" if redirect else ""
    texts = "".join(f"<revision><id>1</id><text>{escape(text)}</text></revision>" for text in revisions)
    return f"<page><title>{escape(title)}</title>{marks}{texts}</page>\n"


def xml_dump(*pages):
    names = '<namespace key="0"/><namespace key="1">Talk</namespace><namespace key="14">Kategorie</namespace>'
    return (
        '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">'
        f"<siteinfo><namespaces>{names}</namespaces></siteinfo>\n{''.join(pages)}</mediawiki>\n"
    )


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """A client that timed out has hung up."""


@contextlib.contextmanager
def serving(answer):
    """A loopback server's URL. `answer(request)` gives JSON, or `(status, headers, text)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = answer(self)
            status, headers, text = reply if isinstance(reply, tuple) else (200, {}, json.dumps(reply))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
