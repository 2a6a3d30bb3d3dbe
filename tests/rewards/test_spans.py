import pytest

from sandgym.records import SetupError
from sandgym.rewards.spans import token_advantages


def test_each_turns_tokens_get_its_advantage_and_the_rest_are_masked():
    values, mask = token_advantages([0.5, 9, 0.0, -1], [(1, 3), (3, 3), (4, 5), (6, 7)], 8)
    assert values == [0, 0.5, 0.5, 0, 0, 0, -1, 0]
    assert mask == [0, 1, 1, 0, 1, 0, 1, 0]


def test_an_unscored_episode_is_masked_whole():
    assert token_advantages(None, [(0, 2)], 3) == ([0, 0, 0], [0, 0, 0])


@pytest.mark.parametrize(
    "spans", [[(0, 1)], [(0, 2), (1, 3)], [(0, 1), (2, 5)], [(-1, 1), (2, 3)], [(0, 1), (3, 2)]]
)
def test_spans_that_do_not_fit_are_refused(spans):
    with pytest.raises(SetupError, match="span"):
        token_advantages([1, 2], spans, 4)
