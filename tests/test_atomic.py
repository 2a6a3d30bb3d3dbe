import pytest

from sandgym.atomic import replacing


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "a.txt"
    target.write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(target) as draft:
        draft.write_text(f"new {draft.write_text('half') / 0}")
    assert (target.read_text(), names(tmp_path)) == ("old", ["a.txt"])


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    target = tmp_path / "a.txt"
    with replacing(target) as slow:
        slow.write_text("slow")
        with replacing(target) as quick:
            quick.write_text("quick")
        assert target.read_text() == "quick"
    assert (target.read_text(), names(tmp_path)) == ("slow", ["a.txt"])


def test_a_folder_with_content_is_replaced_only_on_request(tmp_path):
    (tmp_path / "out" / "old").mkdir(parents=True)
    with pytest.raises(OSError, match="not empty"), replacing(tmp_path / "out") as draft:
        (draft / "new").mkdir(parents=True)
    assert names(tmp_path / "out") == ["old"]
    with replacing(tmp_path / "out", replace_folder=True) as draft:
        (draft / "new").mkdir(parents=True)
    assert (names(tmp_path / "out"), names(tmp_path)) == (["new"], ["out"])


def test_a_locked_write_clears_what_a_killed_one_left(tmp_path):
    (tmp_path / ".out.partial" / "new" / "stale").mkdir(parents=True)
    with replacing(tmp_path / "out", locked=True) as draft:
        draft.mkdir()
    assert (names(tmp_path / "out"), names(tmp_path)) == ([], ["out"])
