import pytest

import sandgym


def step(action):
    env = sandgym.WikiSearch()
    env.reset(seed=0)
    env.step(action)
    return env.episode


@pytest.mark.parametrize(
    "reply",
    [
        "It is <|begin_of_box|>Paris<|end_of_box|>.",
        "<think>a</think><answer>Paris</answer>",
        "<unused94>thought\nhm<unused95>Paris",
        "Paris</s><pad><pad>",
        {"text": "Paris", "meta_info": {"finish_reason": {"type": "stop"}}},
    ],
)
def test_what_wraps_an_answer_is_not_part_of_it(reply):
    assert step(reply).answer == "Paris"


def test_several_marked_answers_stay_a_list_of_guesses():
    assert "Rome" in step("<answer>Paris</answer><answer>Rome</answer>").answer


def test_a_generation_that_the_server_aborted_is_unscored():
    assert "abort" in step({"text": "Par", "meta_info": {"finish_reason": {"type": "abort"}}}).unscored


def test_a_chunk_of_a_stream_is_refused():
    with pytest.raises(sandgym.SetupError, match="chunk of a stream"):
        step({"object": "chat.completion.chunk", "choices": [{"delta": {"content": "Par"}}]})
