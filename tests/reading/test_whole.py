import gzip

import pytest

from sandgym.reading import read_text, read_toml
from sandgym.records import SetupError


def test_the_limit_counts_characters_once_unpacked(tmp_path):
    path = tmp_path / "a.gz"
    path.write_bytes(gzip.compress("é".encode() * 1000))
    assert read_text(path, 1000) == "é" * 1000
    with pytest.raises(SetupError, match="limit of 999 characters"):
        read_text(path, 999)


@pytest.mark.parametrize("text", ["a =", "a = " + "[" * 5000])
def test_bad_toml_is_named(tmp_path, text):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(SetupError, match=r"a\.toml is not valid TOML"):
        read_toml(tmp_path / "a.toml", 10_000)
