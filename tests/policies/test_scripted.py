import hashlib

import pytest

import sandgym

pytestmark = pytest.mark.sandbox


def test_the_oracle_writes_the_references_bytes_with_tools_however_files_were_saved():
    pairs = {
        "kept.txt": (b"a\r\n", b"b\r\n"),
        "converted.txt": (b"\xef\xbb\xbfa\r\n", b"a\n"),
        "old.txt": (b"caf\xe9 1\n", b"caf\xe9 2\n"),
        "wide.txt": ("a\n".encode("utf-16"), "b\n".encode("utf-16")),
    }
    task = sandgym.CodingTask(
        id="forms",
        files={path: before for path, (before, _) in pairs.items()},
        solution={path: after for path, (_, after) in pairs.items()},
        test_command="grep -q b kept.txt",
    )
    with sandgym.make_env("coding", tasks=[task]) as env:
        episode = sandgym.play_scripted(env, "oracle")
    assert episode.reward == 1
    assert {change.path: change.sha256 for change in episode.changes} == {
        path: hashlib.sha256(after).hexdigest() for path, (_, after) in pairs.items()
    }
