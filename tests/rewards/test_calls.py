import pytest

from sandgym.records import Action, Episode, ToolResult, Turn
from sandgym.rewards.calls import naive_any_call, well_formatted
from tests.rewards.played import TASK, in_terminal, searched, submitted, turn_values

MALFORMED = Turn(action=Action("<tool_call>{"), malformed=True)


@pytest.mark.parametrize("space", [lambda turn: turn, in_terminal])
def test_the_naive_hook_pays_for_every_call_that_ran_but_submit(space):
    refused = searched(query="")
    refused.results[0] = ToolResult(name="search", output="The query is empty.", is_error=True)
    turns = [*map(space, [searched(), searched(), refused, submitted()]), MALFORMED]
    assert turn_values(naive_any_call, turns) == [1, 1, 0, 0, 0]


def test_padding_neither_raises_the_format_reward_nor_hides_a_malformed_turn():
    def value(*turns):
        return well_formatted(Episode(task=TASK, turns=list(turns)))

    assert value(submitted()) == value(*[searched()] * 9, submitted()) == 1
    assert value(MALFORMED, *[searched()] * 9, submitted()) == value() == 0
