import pytest

from sandgym.records import SetupError
from sandgym.search import Index, build_index
from tests.search.made import PAGES, json_lines, titles, xml_dump, xml_page


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus.jsonl").write_text(json_lines([*PAGES, ("Blank", " "), ("Echo", "Echo")]))
    return tmp_path / "corpus.jsonl"


def test_a_build_counts_what_it_read_and_leaves_only_the_index(corpus, tmp_path):
    read = []
    assert build_index(corpus, tmp_path / "index", progress=read.append) == (4, 0, 2)
    assert sum(read) == corpus.stat().st_size
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus.jsonl", "index"]


def test_an_index_is_replaced_only_on_request_and_only_by_a_whole_one(corpus, tmp_path):
    build_index(corpus, out := tmp_path / "index")
    opened = Index(out)
    with pytest.raises(SetupError, match="--replace"):
        build_index(corpus, out)
    corpus.write_text(json_lines([("Venus", "Cloudy.")]) + "{broken")
    with pytest.raises(SetupError, match="line 2"):
        build_index(corpus, out, replace=True)
    assert titles(Index(out).search("phobos cloudy", 5)) == ["Mars"]
    corpus.write_text(json_lines([("Venus", "Cloudy.")]))
    build_index(corpus, out, replace=True)
    assert titles(Index(out).search("phobos cloudy", 5)) == ["Venus"]
    assert titles(opened.search("phobos cloudy", 5)) == ["Mars"]


def test_other_files_are_never_replaced(corpus, tmp_path):
    for out in (tmp_path, corpus):
        with pytest.raises(SetupError, match="is not an index"):
            build_index(corpus, out, replace=True)
    assert "Phobos" in corpus.read_text()


def test_a_second_build_of_the_same_folder_is_refused_and_harms_nothing(corpus, tmp_path):
    def build_again(_):
        with pytest.raises(SetupError, match="Another process"):
            build_index(corpus, tmp_path / "index")

    assert build_index(corpus, tmp_path / "index", progress=build_again).passages == 4


def test_files_put_in_the_folder_during_a_build_are_kept(corpus, tmp_path):
    (out := tmp_path / "index").mkdir()
    with pytest.raises(SetupError, match="is not an index"):
        build_index(corpus, out, replace=True, progress=lambda _: (out / "notes").write_text("Mine."))
    assert (out / "notes").read_text() == "Mine."


def test_several_workers_keep_each_page_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr("sandgym.search.corpus.cleaning._BATCH_LENGTH", 20_000)
    paragraphs = [f"Paragraph {number}. " + "More words here. " * 20 for number in range(30)]
    pages = [xml_page(f"Page {number}", "\n\n".join(paragraphs)) for number in range(30)]
    (tmp_path / "dump.xml").write_text(xml_dump(*pages))
    assert build_index(tmp_path / "dump.xml", tmp_path / "index", workers=2).passages == 900
    assert [p.text for p in Index(tmp_path / "index").read("Page 29")] == [p.strip() for p in paragraphs]
