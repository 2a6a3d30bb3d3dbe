import gzip
import json
import sys
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest

from sandgym.reading import fold_names, json_rows, read_rows, rows, table_rows
from sandgym.records import SetupError

A, B = {"q": "Who, me?", "a": "x"}, {"q": 'Say "é"', "a": "y"}
JA, JB = json.dumps(A), json.dumps(B)


@pytest.fixture
def read(tmp_path):
    def rows_in(text):
        (tmp_path / "file").write_text(text, "utf-8")
        return list(read_rows(tmp_path / "file", columns={"q", "a"}))

    return rows_in


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"{JA}\n\n{JB}", [1, 3]),
        (f"// note\n{JA},\n\ufeff{JB}\n", [2, 3]),
        (f"```json\n[{JA},\n{JB},]\n```", [2, 3]),
        (json.dumps([A, B], indent=1), [2, 6]),
        (json.dumps(A, indent=1) + json.dumps(B), [1, 4]),
        (json.dumps({"version": 1.1, "Data": [A, B], "tags": ["x"]}, indent=1), [4, 8]),
        ('q,a\n"Who, me?",x\n"Say ""é""",y\n', [2, 3]),
        ('sep=;\nq;a;\nWho, me?;x;\n;;\nq;a;\n"Say ""é""";y;\n', [3, 6]),
        ('Quiz, week 3\n\nq\ta\nWho, me?\tx\nSay "é"\ty', [4, 5]),
        (',q, a\n0, "Who, me?" , x\n1,"Say ""é""",y', [2, 3]),
        ('```csv\nq|a\nWho, me?|x\nSay "é"|y\n```\n', [3, 4]),
    ],
)
def test_every_layout_gives_the_same_rows_with_their_lines(read, text, lines):
    assert [(row.data, row.line) for row in read(text)] == list(zip([A, B], lines, strict=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{JA}\n{{"q": oops}}\n{JB}', "line 2: the row is not valid JSON"),
        (f'{JA}\n{{"q": "cut', "line 2: the row is not valid JSON"),
        (f'{JA}\n{{"q": "x"\n{JB}', "line 2: .* on line 3"),
        (f"{JA}\n\nnull\n", "line 3: a row must be a JSON object"),
        (f"[{JA},\n{JB}", "line 2: the file ends before"),
        (f"[{JA}\n{JB}]", "line 2: a `,` is missing"),
        (f'{{"data": [{JA}], "test": [{JB}]}}', "'test' is a second list of rows"),
        (f'{{"data": [{JA}]', "closing `}` is missing"),
        pytest.param('{"q":' + "[" * 100_000, "nested too deeply", id="deep"),
        ("q,a\nfine,x\nWho, me?,x\n", "line 3: the row has more cells"),
        ("q,a,\nWho, me?,x\n", "line 2: the row has more cells"),
        ('q,a\n"open,x\nnext,y\n', "line 2: a double quote is out of place"),
        ('q,a\n"open,x\n"next, one",y\n', "line 2: a double quote is out of place"),
        ("q,a,a\n1,2,3\n", "more than one column is named 'a'"),
        ("just some prose\n", "is not JSON, JSON lines, Parquet, or a table"),
    ],
)
def test_a_bad_row_is_named_by_its_line(read, text, message):
    with pytest.raises(SetupError, match=message):
        read(text)


def test_quotes_that_open_an_unquoted_cell_are_kept(read):
    assert read('q\ta\n"Help!" is by whom?\tx\n')[0].data["q"] == '"Help!" is by whom?'


def test_a_cell_may_be_long_and_hold_line_breaks(read):
    first, second = read(f'q,a\n"one\ntwo",{"x" * 200_000}\nnext,y')
    assert (first.data, second.line) == ({"q": "one\ntwo", "a": "x" * 200_000}, 4)


def test_text_above_the_header_is_reported(read, caplog):
    read("My quiz\nq,a\n1,2")
    assert "header is on line 2" in caplog.text


def test_lines_with_a_field_named_data_are_rows_and_not_wrappers(read):
    row = {"data": [A], "id": 1}
    assert [found.data for found in read(f"{json.dumps(row)}\n" * 2)] == [row, row]


def test_rows_do_not_depend_on_where_the_window_cuts(read, monkeypatch):
    expected = [{"s": 'é😀"\\' * n, "n": -1.5e10, "t": [True, None, float("-inf")]} for n in range(12)]
    for size in range(1, 60):
        monkeypatch.setattr(rows, "HEAD", size)
        monkeypatch.setattr(json_rows, "_CHUNK", size)
        found = read("[" + ",// note\n".join(map(json.dumps, expected)) + "]")
        assert [(row.data, row.line) for row in found] == list(zip(expected, range(1, 13), strict=True))


@pytest.mark.parametrize("start", ['{"q": "', "q,a\n"])
def test_an_endless_row_is_refused(read, monkeypatch, start):
    monkeypatch.setattr(json_rows, "MAX_ROW", 2**21)
    monkeypatch.setattr(table_rows, "MAX_ROW", 2**21)
    with pytest.raises(SetupError, match="longer than"):
        read(start + "x" * 2**23)


def test_an_array_on_one_line_is_read_in_flat_memory(tmp_path):
    (tmp_path / "big").write_text(json.dumps({"data": [{"text": "x" * 10_000}] * 6000}))
    tracemalloc.start()
    count = sum(1 for _ in read_rows(tmp_path / "big"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 6000
    assert peak < 15_000_000


def test_parquet_is_read_plain_or_compressed_and_damage_is_named(tmp_path, monkeypatch):
    path, packed = tmp_path / "plain", tmp_path / "packed"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([A, B]), path)
    packed.write_bytes(gzip.compress(path.read_bytes()))
    for file in (path, packed):
        assert [(row.data, row.where) for row in read_rows(file)] == [
            (A, f"{file}, row 1"),
            (B, f"{file}, row 2"),
        ]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(SetupError, match="damaged or cut short"):
        list(read_rows(path))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(SetupError, match=r"sandgym\[parquet\]"):
        list(read_rows(packed))


def test_names_fold_to_one_spelling_and_the_exact_one_wins():
    assert fold_names({" Question Text": 1, "QuestionId": 2, "id": 3, "_id": 4}) == {
        "question_text": 1,
        "question_id": 2,
        "id": 3,
    }
