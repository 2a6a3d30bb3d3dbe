import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgym.records import SetupError, Task
from sandgym.search import open_corpus
from tests.search.made import PAGES, index_of, json_lines, task_with, titles


def test_envs_over_the_same_passages_share_one_index():
    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(index_of, [[*PAGES, ("Shared", "Once.")]] * 8)
    others += [pickle.loads(pickle.dumps(first)), copy.deepcopy(first)]
    assert all(other is first for other in others)
    assert index_of(PAGES) is not first


def test_a_passage_that_several_tasks_bring_is_indexed_once():
    assert len(open_corpus(None, [task_with(PAGES), task_with(PAGES[:2])]).read("Mars")) == 2


def test_the_index_of_tasks_reaches_another_process():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).search('reeds', 1)[0].title)"
    sent = pickle.dumps(index_of(PAGES))
    assert subprocess.check_output([sys.executable, "-c", script], input=sent) == b"Marsh\n"


def test_many_passages_are_indexed_on_disk(monkeypatch, cache):
    monkeypatch.setattr("sandgym.search.index.cache.MAX_IN_MEMORY", 3)
    index = index_of([*PAGES, ("Disk", "Spins.")])
    assert index.folder.is_relative_to(cache.resolve())
    assert titles(index.search("spins", 1)) == ["Disk"]


def test_processes_that_open_one_corpus_together_share_one_build(tmp_path):
    (tmp_path / "c.jsonl").write_text(json_lines(PAGES))
    script = "from sandgym.search import open_corpus; print(*open_corpus('c.jsonl').folder.glob('*.store'))"
    line = [sys.executable, "-c", script]
    with ThreadPoolExecutor(3) as pool:
        printed = set(pool.map(lambda _: subprocess.check_output(line, cwd=tmp_path), range(3)))
    assert [b".store" in output for output in printed] == [True]


def test_a_changed_file_is_indexed_again_even_with_its_size_and_time_restored(tmp_path):
    (file := tmp_path / "c.jsonl").write_text(json_lines([("A", "otter")]))
    before = file.stat()
    assert open_corpus(file) is open_corpus(str(file))
    file.write_text(json_lines([("A", "heron")]))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert open_corpus(file).read("A")[0].text == "heron"


@pytest.mark.parametrize(
    ("corpus", "message"),
    [(None, "no passages"), ("absent.jsonl", "does not exist"), ("", "empty"), ([1], r"search\(query, k\)")],
)
def test_an_unusable_corpus_is_a_set_up_fault(corpus, message):
    with pytest.raises(SetupError, match=message):
        open_corpus(corpus, [Task(id="a"), task_with([])])
