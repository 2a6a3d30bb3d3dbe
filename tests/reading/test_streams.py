import bz2
import gzip
import io
import lzma
import os
import random
import tarfile
import threading
import zipfile

import pytest

from sandgym.reading import open_binary, open_text
from sandgym.records import SetupError

DATA = random.Random(0).randbytes(1_500_000)


def zipped(*members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members:
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(*members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


PACKINGS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "joined gzip": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]),
    "multistream bzip2": lambda data: bz2.compress(data[:9]) + bz2.compress(data[9:]),
    "xz": lambda data: lzma.compress(data, preset=0),
    "zip from macOS": lambda data: zipped(("a", data), ("__MACOSX/._a", b"x")),
    "tar inside gzip": lambda data: tarred(("._a", b"x"), ("deep/a", data)),
}


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "file").write_bytes(data)
        return tmp_path / "file"

    return save


def bytes_of(path):
    with open_binary(path) as stream:
        return stream.read()


def text_of(path):
    with open_text(path) as stream:
        return stream.read()


@pytest.mark.parametrize("packing", PACKINGS)
def test_packing_is_told_by_content_and_progress_adds_up_to_the_file(saved, packing):
    path, steps = saved(PACKINGS[packing](DATA)), []
    with open_binary(path, steps.append) as stream:
        assert stream.peek()[: 2**20] == DATA[: 2**20]
        assert stream.read() == DATA
    assert sum(steps) == pytest.approx(path.stat().st_size, rel=0.001)


@pytest.mark.parametrize("packing", [name for name in PACKINGS if name != "plain"])
def test_a_file_cut_short_is_an_error_and_not_a_shorter_file(saved, packing):
    with pytest.raises(SetupError, match="damaged or cut short"):
        bytes_of(saved(PACKINGS[packing](DATA)[:-5000]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (zipped(("a", "1"), ("b", "2")), "archive of 2 files"),
        (tarred(("a", b"1"), ("b", b"2")), "archive of several files"),
        (zipped(("[Content_Types].xml", ""), ("xl/workbook.xml", "")), "save it as CSV"),
        (b"\x28\xb5\x2f\xfd....", "zstd -d"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (DATA[:9000], "not a text file"),
    ],
    ids=["zip", "tar", "xlsx", "zstd", "lfs", "binary"],
)
def test_what_cannot_be_read_is_refused_with_the_remedy(saved, data, message):
    with pytest.raises(SetupError, match=message):
        text_of(saved(data))


def test_a_missing_file_and_a_folder_are_set_up_errors(tmp_path):
    with pytest.raises(SetupError, match="No such file"):
        bytes_of(tmp_path / "absent")
    with pytest.raises(SetupError, match="directory"):
        bytes_of(tmp_path)


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[gzip.compress(DATA)], daemon=True).start()
    assert bytes_of(tmp_path / "pipe") == DATA


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings_and_line_ends_give_the_same_text(saved, caplog, encoding, end):
    text = "Where is the Café Müller?\nIt’s in São Paulo.\n"
    assert text_of(saved(text.replace("\n", end).encode(encoding))) == text
    if encoding.startswith("utf-8"):
        assert not caplog.text
    else:
        assert f"is not UTF-8, so it is read as {encoding}." in caplog.text


@pytest.mark.parametrize("answer", ["Peña", "Ørsted", "Crème", "Ðór", "£5", "25°C", "“Help”"])
def test_one_accent_is_enough_for_cp1252(saved, answer):
    text = f"question,answer\nWho is it?,{answer}\n"
    assert text_of(saved(text.encode("cp1252"))) == text


@pytest.mark.parametrize(("encoding", "plain_lines"), [("utf-8", 200_000), ("cp1252", 50_000)])
def test_accents_may_come_long_after_the_start(saved, encoding, plain_lines):
    text = "Who is it?,Ada\n" * plain_lines + "Who is it?,Señor Müller\n"
    assert text_of(saved(text.encode(encoding))).endswith("Ada\nWho is it?,Señor Müller\n")


@pytest.mark.parametrize("text", ["", "q,a\nWhat is +AOk-?,~{<:Ky2;S{#,NpJ)l6HK!#~}\n"])
def test_ascii_is_read_as_it_stands(saved, caplog, text):
    assert text_of(saved(text.encode())) == text
    assert not caplog.text


@pytest.mark.parametrize(
    ("encoding", "line"),
    [
        ("cp1251", "Кто написал роман «Война и мир»? Его написал Лев Николаевич Толстой.\n"),
        ("shift_jis", "日本でいちばん高い山は何ですか。それは富士山です。\n"),
    ],
)
def test_an_older_encoding_is_read_with_a_warning(saved, caplog, encoding, line):
    assert text_of(saved((line * 5).encode(encoding))) == line * 5
    assert "is not UTF-8" in caplog.text


def test_a_bad_byte_after_the_head_is_named_by_line(saved):
    with pytest.raises(SetupError, match="line 200001: byte 0xe9"):
        text_of(saved("Zürich\n".encode() * 200_000 + b"caf\xe9\n"))


def test_a_bad_byte_in_the_head_makes_a_file_not_utf8(saved, caplog):
    assert text_of(saved("Zürich\n".encode() * 300 + b"caf\xe9\n")).endswith("ZÃ¼rich\ncafé\n")
    assert "read as cp1252" in caplog.text


@pytest.mark.parametrize("stray", ["\0", "\x02"])
def test_one_control_character_does_not_make_a_file_binary(saved, stray):
    text = f"question,answer\nWho wrote it?{stray},Goethe\n" + "Who else?,Schiller\n" * 10
    assert text_of(saved(text.encode())) == text
