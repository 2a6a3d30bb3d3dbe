import pytest

from sandgym import CodingTask, Episode, SearchTask, Task


@pytest.mark.parametrize(
    ("kind", "fields"),
    [(Task, {}), (CodingTask, {"files": {"a": b"\xff"}}), (SearchTask, {"question": "?", "answers": []})],
)
def test_a_subclasss_fields_outlast_being_stored_twice(kind, fields):
    class Own(kind):
        level: int

    episode = Episode(task=Own(id="a", level=3, **fields))
    for _ in range(2):
        episode = Episode.model_validate_json(episode.model_dump_json())
    assert isinstance(episode.task, kind)
    assert episode.task.model_dump() == Own(id="a", level=3, **fields).model_dump()

    plain = Episode(task=kind(id="a", **fields))
    assert Episode.model_validate_json(plain.model_dump_json()) == plain
