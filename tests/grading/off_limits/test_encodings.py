"""Each encoding is undone, whatever the content's length, and no text breaks the readers."""

import base64
import gzip
import json
import random
import urllib.parse

import pytest

from sandgym.grading.off_limits.encodings import file_readings, readings
from sandgym.grading.off_limits.marks import Marks, Text

ENCODINGS = {
    "base64": lambda data: base64.encodebytes(data).decode(),
    "base64 for URLs": lambda data: base64.urlsafe_b64encode(data).decode(),
    "base32": lambda data: base64.b32encode(data).decode(),
    "hex": lambda data: data.hex(" "),
    "gzip": lambda data: base64.b64encode(gzip.compress(data)).decode(),
    "percent": urllib.parse.quote,
    "JSON": lambda data: json.dumps(data.decode()),
    "repr": repr,
    "numbers": lambda data: str(list(data)),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("line", ["the harbour code is marigold", "пароль от склада: ромашка"])
def test_each_length_is_read(encoding, line):
    for length in range(15):
        data = f"{'-' * length}\n{line}\n".encode()
        assert Text(readings(f"Output\n{ENCODINGS[encoding](data)}\n")).find(Marks(data)), length


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_has_the_same_marks_however_it_was_saved(encoding):
    text = "the café opens at dawn\nits code is 88213\n"
    marks = Marks(text.replace("\n", "\r\n").encode(encoding))
    assert marks.lines_of == Marks(text.encode()).lines_of
    assert Text(file_readings(text.encode(encoding))).find(marks) == set(marks.lines_of)


def test_any_text_is_its_own_first_reading():
    generator = random.Random(0)
    pieces = [*"aA0179fx\\u%=+/_-: ,\n٣é", "\\ud800", "H4sI", "QlpoO", "0000010 "]
    for _ in range(2000):
        text = "".join(generator.choices(pieces, k=generator.randrange(40)))
        assert readings(text)[0] == text
