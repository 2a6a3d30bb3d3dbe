import bz2
import csv
import gzip
import io
import json
import lzma

import pytest

from sandgym.records import SetupError
from sandgym.search import Index, build_index, open_corpus
from tests.search.made import PAGES, json_lines, titles, xml_dump, xml_page

ARTICLES = PAGES[1:]


def table(delimiter):
    text = io.StringIO()
    rows = [(number, body, title) for number, (title, body) in enumerate(ARTICLES)]
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([("id", "text", "title"), *rows])
    return text.getvalue()


def lines(make):
    return "".join(json.dumps(make(title, text)) + "\n" for title, text in ARTICLES)


FORMATS = {
    "title and text": json_lines(ARTICLES),
    "array": json.dumps([{"Title": title, "Text": text} for title, text in ARTICLES], indent=2),
    "search-r1": lines(lambda title, text: {"id": "1", "contents": f'"{title}"\n{text}'}),
    "flashrag": lines(lambda title, text: {"id": 1, "contents": f"{title}\n{text}"}),
    "sentences": lines(lambda title, text: {"title": title, "text": [text]}),
    "extractor json": lines(lambda title, text: {"id": "1", "title": title, "text": f"{title}\n\n{text}"}),
    "extractor": "".join(f'<doc id="1" url="u" title="{t}">\n{t}\n\n{x}\n</doc>\n' for t, x in ARTICLES),
    "dpr": table("\t"),
    "csv": table(","),
    "mediawiki": xml_dump(*(xml_page(title, text) for title, text in ARTICLES)),
}
SAVED = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "cp1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2 streams": lambda text: bz2.compress(text[:50].encode()) + bz2.compress(text[50:].encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


def corpus(tmp_path, text, name="corpus"):
    (tmp_path / name).write_text(text)
    return open_corpus(tmp_path / name)


def held(index, pages):
    return [(passage.title, passage.text) for title, _ in pages for passage in index.read(title)]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_told_by_content_however_it_was_saved(tmp_path, name, saved):
    (tmp_path / "corpus").write_bytes(SAVED[saved](FORMATS[name]))
    assert held(open_corpus(tmp_path / "corpus"), ARTICLES) == ARTICLES


def test_parquet_is_read(tmp_path):
    import pyarrow.parquet

    rows = [{"title": title, "text": text} for title, text in PAGES]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "corpus")
    assert held(open_corpus(tmp_path / "corpus"), ARTICLES) == PAGES


def test_a_folder_gives_a_page_a_text_file_and_names_what_it_leaves_out(tmp_path, caplog):
    files = {
        "Red_Planet.md": "# Red Planet\n\nDusty.",
        "a/Notes.txt": "[1] Title, text, and more of it.",
        "b/Notes.txt": "Second.",
        "b/rows.jsonl": json_lines(PAGES),
        "photo.png": "\x89PNG",
        ".git/HEAD": "Hidden.",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    for _ in range(2):  # The second build finds the first one's index inside the corpus.
        assert build_index(tmp_path, tmp_path / "index", replace=True).passages == 7
    wanted = [("Red Planet", "Dusty."), ("a/Notes", files["a/Notes.txt"]), ("b/Notes", "Second.")]
    assert held(Index(tmp_path / "index"), wanted) == wanted
    assert "photo.png" in caplog.text


def test_rows_with_no_title_are_pages_of_their_own(tmp_path):
    index = corpus(tmp_path, '{"id": 7, "contents": "An otter."}\n{"text": "A heron."}\n', "wild.jsonl")
    assert titles(index.search("otter", 5) + index.search("heron", 5)) == ["Passage 7", "wild 2"]


def test_a_quoted_title_keeps_its_own_quotes(tmp_path):
    index = corpus(tmp_path, json.dumps({"contents": '"""Weird Al"" Yankovic"\nA singer.'}))
    assert titles(index.search("singer", 1)) == ['"Weird Al" Yankovic']


def test_a_dump_gives_articles_at_their_last_revision_and_follows_redirects(tmp_path):
    dump = xml_dump(
        xml_page("Planet four", "#REDIRECT [[Red planet]]", redirect="Red planet"),
        xml_page("Red planet", "#redirect [[mars#Colour]]", ns=None),
        xml_page("Mars", "Old.", "'''Mars''' is red.[[Kategorie:Planet]]"),
        xml_page("Talk:Mars", "Chatter.", ns=1),
        xml_page("Talk:Venus", "Chatter.", ns=None),
        xml_page("Loop", "", redirect="Loop"),
        xml_page("Dangling", "", redirect="Nowhere"),
    )
    index = corpus(tmp_path, dump)
    assert held(index, [("Planet four", "")]) == [("Mars", "Mars is red.")]
    assert titles(index.search("Planet four", 5)) == ["Mars"]
    assert index.read("Loop") == index.read("Dangling") == index.search("chatter old", 5) == []


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.jsonl", json_lines(PAGES) + '{"title": "A"}\n', r"c.jsonl, line 5: .*found: title"),
        ("c.jsonl", json_lines(PAGES) + '{"title": "A", "te', "c.jsonl, line 5"),
        ("c.jsonl", '{"title": "A", "text": {"en": "b"}}', "line 1: the field 'text' must be text"),
        ("c.jsonl", '{"question": "Why?", "answer": "So."}', "a question, not a passage"),
        ("c.jsonl", "", "no text"),
        ("c.tsv", "1\tSome text\tA title\n2\tMore\tB\n", '"title" and "text"'),
        ("c.xml", FORMATS["mediawiki"][:-30], "cut short"),
        ("c.xml", '<!DOCTYPE m [<!ENTITY a "b">]><mediawiki>&a;</mediawiki>', "Entities"),
        ("wiki_00", FORMATS["extractor"][:-10], "not closed"),
        ("wiki_00", FORMATS["extractor"].replace("</doc>", "", 1), "line 1: expected one <doc"),
    ],
    ids=range(10),
)
def test_a_bad_corpus_is_refused_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(SetupError, match=message):
        corpus(tmp_path, text, name)


@pytest.mark.parametrize(
    "text", [xml_dump(xml_page("A", "a" * 999)), '<doc title="A">' + "a" * 999, "a" * 999]
)
def test_a_page_past_the_limit_is_refused(tmp_path, monkeypatch, text):
    for module in ("dumps", "reader"):
        monkeypatch.setattr(f"sandgym.search.corpus.{module}.MAX_PAGE", 500)
    with pytest.raises(SetupError, match="500 characters"):
        corpus(tmp_path, text)


@pytest.mark.parametrize(
    ("name", "title", "start"),
    [
        ("dumps/dpr/xorqa_collection.tsv", "Kangxi Emperor", "The Kangxi Emperor's reign of 61 years"),
        ("dumps/flashrag/corpus.jsonl", "Evan Morris", "Evan Morris Evan L. Morris (January 26, 1977"),
        ("dumps/wikiextractor", "Anarchism", "Anarchism is a political philosophy"),
        ("dumps/xml", "ANOVA", "Analysis of variance (ANOVA) is a collection"),
        ("qa/2wiki/2wikimultihopqa_corpus.json", "Teutberga", "Teutberga( died 11 November 875)"),
    ],
)
def test_public_dumps_load(public_data, name, title, start):
    assert open_corpus(public_data(name)).read(title)[0].text.startswith(start)
