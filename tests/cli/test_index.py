import json
import signal
import subprocess
import sys
import time

import pytest

from sandgym.search import Index
from tests.search.made import PAGES, json_lines, xml_dump, xml_page


def test_the_command_builds_an_index_and_reports_as_json(command, tmp_path):
    (tmp_path / "corpus.jsonl").write_text(json_lines([*PAGES, ("Blank", "")]))
    report = json.loads(command("index", "corpus.jsonl", "--out", "index", "--json", cwd=tmp_path).stdout)
    assert (report["passages"], report["redirects"], report["empty"]) == (4, 0, 1)
    assert Index(tmp_path / report["index"]).search("reeds", 1)[0].title == "Marsh"


def test_a_bad_row_is_one_message_and_no_index(command, tmp_path):
    (tmp_path / "corpus.jsonl").write_text(json_lines(PAGES) + "{oops}\n")
    done = command("index", "corpus.jsonl", "--out", "index", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: corpus.jsonl, line 5")
    assert [path.name for path in tmp_path.iterdir()] == ["corpus.jsonl"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_a_stopped_build_leaves_no_half_index_and_no_worker(command, tmp_path, stop):
    (tmp_path / "dump.xml").write_text(xml_dump(xml_page("Mars", "A [[red]] {{b|c}}. " * 1000) * 1000))
    line = [sys.executable, "-m", "sandgym", "index", "dump.xml", "--out", "index", "--workers", "2"]
    with subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as build:
        while build.poll() is None and not any(tmp_path.glob(".index.partial/new/*.store")):
            time.sleep(0.02)
        build.send_signal(stop)
        output, _ = build.communicate(timeout=120)  # The pipe closes only when every worker has gone.
    assert build.returncode in (-stop, 128 + stop)
    assert b"Traceback" not in output
    assert not (tmp_path / "index").exists()
    (tmp_path / "dump.xml").write_text(json_lines(PAGES))
    assert command("index", "dump.xml", "--out", "index", cwd=tmp_path).returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dump.xml", "index"]
