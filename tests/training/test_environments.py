import pytest

from sandgym import SetupError
from sandgym.training.environments import fresh_env, label_metrics, opening_messages, task_id_of
from tests.envs import shop
from tests.trainers import labelled

made = []


def counted(**settings):
    made.append(settings)
    return shop.make(**settings)


def test_an_environment_is_loaded_once_for_its_arguments_and_each_episode_gets_a_copy():
    name = "tests.training.test_environments:counted"
    first, second, other = (fresh_env(name, {"max_turns": turns}) for turns in (3, 3, 4))
    assert first is not second
    assert first.tasks is second.tasks
    assert made == [{"parser": "tool_call", "max_turns": turns} for turns in (3, 4)]
    assert other.settings.max_turns == 4


@pytest.mark.parametrize(("parser", "described"), [("tool_call", True), ("search-r1", False)])
def test_tools_are_described_only_to_a_model_that_calls_them_by_name(parser, described):
    env = fresh_env("search", {"parser": parser})
    env.reset()
    assert ('"name": "read_page"' in opening_messages(env)[0]["content"]) == described


def test_a_row_must_name_its_task():
    assert task_id_of({"task_id": 0}) == "0"
    with pytest.raises(SetupError, match="no task_id"):
        task_id_of({"prompt": "?"})


def test_numbers_and_bools_among_the_labels_become_metrics():
    env = labelled.make()
    env.reset(options={"task_id": "pear"})
    env.step(shop.SUBMIT)
    labels = label_metrics(env.episode)
    assert env.episode.labels == {"bought": False, "items": None, "mood": "calm"}
    assert labels == {"label/bought": 0.0}
