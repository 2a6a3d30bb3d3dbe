import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sandgym.records import CodingTask, SearchTask, SetupError
from sandgym.tasks import datasets, load_tasks

BODY = b"question,answer\nQ?,a\n"
CHECKSUM = hashlib.sha256(BODY).hexdigest()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.server.logins.append(self.headers["Authorization"])
        if self.path.startswith("/moved/"):
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved"))
            self.end_headers()
            return
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.missing))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.asked, server.status, server.body, server.missing = [], 200, BODY, 0
        server.logins = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("SANDGYM_CACHE", str(tmp_path))
        monkeypatch.setenv("SANDGYM_DATA_MIRROR", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "file", "count", "kind"),
    [
        ("xquad:test", "qa/xquad/xquad.en.json", 1190, SearchTask),
        ("nq-open:dev", "qa/nq/NQ-open.dev.jsonl", 3610, SearchTask),
        ("humaneval:test", "coding/humaneval/HumanEval.jsonl.gz", 164, CodingTask),
        ("humanevalfix:test", "coding/humanevalpack/humanevalpack.jsonl", 164, CodingTask),
    ],
)
def test_a_named_data_set_downloads_once_at_its_commit(server, public_data, name, file, count, kind):
    server.body = public_data(file).read_bytes()
    tasks = load_tasks(name)
    assert [type(task) for task in tasks] == [kind] * count
    assert load_tasks(name) == tasks == load_tasks(public_data(file))
    repository, commit, path, *_ = datasets.DATA_SETS[name]
    assert server.asked == [f"/{repository}/{commit}/{path}"]


def test_a_named_data_set_with_other_content_is_not_kept(server, tmp_path):
    with pytest.raises(SetupError, match="checksum"):
        load_tasks("xquad:test")
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {".lock"}


def test_many_loaders_share_one_download(server):
    with ThreadPoolExecutor(8) as pool:
        loaded = list(pool.map(load_tasks, [f"{server.url}/my%20quiz.csv?v=1"] * 8))
    assert [tasks[0].id for tasks in loaded] == ["my quiz-1"] * 8
    assert len(server.asked) == 1


def test_a_redirect_is_followed_with_the_login_in_the_address(server):
    assert load_tasks(server.url.replace("//", "//me:pw@") + "/moved/q.csv")[0].answers == ["a"]
    assert server.asked == ["/moved/q.csv", "/q.csv"]
    assert server.logins == ["Basic bWU6cHc="] * 2


def test_a_download_goes_through_the_users_proxy(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    assert load_tasks(f"{server.url}/q.csv")[0].answers == ["a"]
    assert server.asked == [f"{server.url}/q.csv"]  # Only a proxy is sent the whole address.


def test_a_damaged_copy_is_fetched_again(server, tmp_path):
    url = f"{server.url}/q.csv#sha256={CHECKSUM}"
    load_tasks(url)
    next(tmp_path.rglob("q.csv")).write_bytes(BODY.replace(b",a\n", b",b\n"))
    assert load_tasks(url)[0].answers == ["a"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "HTTP 404"),
        ({"missing": 10}, "Cannot download"),
        ({"missing": 2**40, "body": b"x" * 2**18}, "is over"),
        ({"body": b"\n<!DOCTYPE html><p>Sign in, please"}, "is a web page"),
    ],
)
def test_a_failed_download_hides_tokens_and_does_not_spoil_the_next(server, fault, message):
    url = server.url.replace("//", "//me:hunter2@") + "/q.csv?token=hunter2"
    vars(server).update(fault)
    with pytest.raises(SetupError, match=message) as caught:
        load_tasks(url)
    assert "hunter2" not in str(caught.value)
    server.status, server.body, server.missing = 200, BODY, 0
    assert load_tasks(url)[0].answers == ["a"]


def test_a_cache_that_cannot_be_written_is_named(server, tmp_path):
    (tmp_path / "downloads").touch()
    with pytest.raises(SetupError, match="SANDGYM_CACHE"):
        load_tasks(f"{server.url}/q.csv")
