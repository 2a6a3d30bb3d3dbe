import pickle
import socket

import pytest

import sandgym
from examples.own_env import make
from sandgym import OpenAIPolicy, SetupError
from sandgym.policies.history import REMOVED
from tests.rollouts.served import completion, endpoint, in_turn, refusal
from tests.rollouts.shop import SHOP

LOOK = completion(calls=[("inventory", "{}")])
ORDER = completion(calls=[("order", '{"item": "tea", "count": 1}')])
DONE = completion("Done.")
FULL = refusal(400, "This model's maximum context length is 8192 tokens.")


@pytest.fixture
def play(tmp_path):
    """One episode of the shop against scripted replies. Gives the episode and the requests."""

    def run(*replies, settings=None, **options):
        with endpoint(in_turn(*replies)) as server:
            policy = OpenAIPolicy("m", server.url, **options)
            (episode,) = sandgym.run(SHOP, policy, tmp_path, limit=1, **settings or {})
        return episode, server.bodies

    return run


def test_native_calls_are_answered_under_their_ids(play):
    episode, bodies = play(LOOK, ORDER, DONE, temperature=0)
    assert (episode.success, episode.tokens) == (True, 21)
    assert episode.details["policy"] == {"prompt_tokens": [100] * 3, "trims": 0}
    assert [tool["function"]["name"] for tool in bodies[0]["tools"]] == ["inventory", "order", "submit"]
    assert set(bodies[0]) == {"model", "messages", "tools", "temperature", "seed"}
    assert [body["seed"] - episode.seed for body in bodies] == [0, 1, 2]
    said, answer = bodies[1]["messages"][2:]
    assert said["tool_calls"] == LOOK["choices"][0]["message"]["tool_calls"]
    assert (answer["role"], answer["tool_call_id"], answer["content"]) == (
        "tool",
        "id-inventory",
        '{"tea":1,"jam":7}',
    )


def test_a_model_with_no_tool_template_reads_the_tools_in_the_prompt(play):
    call = '<tool_call>{"name": "order", "arguments": {"item": "tea", "count": 1}}</tool_call>'
    episode, bodies = play(completion(call), DONE, tool_format="prompt")
    assert episode.success
    assert "tools" not in bodies[1]
    assert [message["role"] for message in bodies[1]["messages"]] == ["system", "user", "assistant", "user"]
    assert bodies[1]["messages"][0]["content"].count("An order cannot be taken back.") == 1
    assert episode.prompt == bodies[0]["messages"]


def test_broken_arguments_cost_a_turn_and_go_back_as_valid_json(play):
    episode, bodies = play(completion(calls=[("order", '{"item": "te')]), ORDER, DONE)
    assert (episode.turns[0].malformed, episode.success) == (True, True)
    said, answer = bodies[1]["messages"][2:]
    assert said["tool_calls"][0]["function"]["arguments"] == '{"unreadable": "{\\"item\\": \\"te"}'
    assert answer["tool_call_id"] == "id-order"


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_is_kept_and_sent_back_under_its_own_name(play, field):
    episode, bodies = play(completion(calls=[("inventory", "{}")], **{field: "Look first."}), DONE)
    assert episode.turns[0].action.reasoning == "Look first."
    assert set(bodies[1]["messages"][2]) == {"role", "content", "tool_calls", field}


@pytest.mark.parametrize(
    "choice",
    [
        {"token_ids": [5, 6], "logprobs": {"content": [{"logprob": -1.0}, {"logprob": -2.0}]}},
        {"logprobs": {"content": [{"id": 5, "logprob": -1.0}, {"id": 6, "logprob": -2.0}]}},
        {"response_token_ids": [5, 6], "logprobs": {"content": [{"logprob": -1.0}, {"logprob": -2.0}]}},
    ],
    ids=["vLLM", "llama.cpp", "SGLang"],
)
def test_token_ids_are_recorded(play, choice):
    episode, (body,) = play(completion("Done.", choice=choice), token_ids=True)
    assert (episode.turns[0].action.token_ids, episode.turns[0].action.logprobs) == ([5, 6], [-1, -2])
    assert body["logprobs"] is body["return_token_ids"] is True


def test_budgets_reach_the_server_and_extra_body_has_the_last_word(play):
    options = {"max_tokens": 10, "thinking_budget": 4, "extra_body": {"seed": None, "top_p": 0.5}}
    episode, bodies = play(LOOK, LOOK, settings={"token_budget": 14}, **options)
    assert episode.truncated == "token_budget"
    assert [body["max_tokens"] for body in bodies] == [10, 7]
    assert bodies[0]["thinking_token_budget"] == bodies[0]["thinking_budget_tokens"] == 4
    assert ("seed" in bodies[0], bodies[0]["top_p"]) == (False, 0.5)


def test_a_server_that_wants_max_completion_tokens_gets_it(play):
    unsupported = refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    _, bodies = play(unsupported, DONE, max_tokens=9)
    assert (bodies[1]["max_completion_tokens"], "max_tokens" in bodies[1]) == (9, False)


def test_a_busy_server_is_asked_again(play):
    episode, bodies = play(refusal(429, "slow down"), refusal(503, "loading"), ORDER, DONE)
    assert (episode.success, len(episode.turns), len(bodies)) == (True, 2, 4)


UNUSABLE = [
    {"error": {"message": "upstream"}},
    {"choices": []},
    {"choices": [{"message": None}]},
    completion("", choice={"finish_reason": "abort"}),
    completion("I will", choice={"finish_reason": "server_interrupted"}),
    completion("I will", choice={"finish_reason": "content_filter"}),
    completion("I will look.", choice={"finish_reason": "tool_calls"}),
    completion(None),
    completion(" ", reasoning_content="Hm."),
    b"<html>",
]


@pytest.mark.parametrize("reply", UNUSABLE)
def test_an_unusable_reply_is_asked_for_again_with_another_seed_and_costs_no_turn(play, reply):
    episode, bodies = play(reply, ORDER, DONE)
    assert (episode.reward, len(episode.turns)) == (1, 2)
    assert bodies[0]["messages"] == bodies[1]["messages"]
    assert len({body["seed"] for body in bodies}) == 3


@pytest.mark.parametrize(
    "reply",
    [
        completion("<tool_call>{oops", choice={"finish_reason": "tool_calls"}),
        completion(None, reasoning="Hm, and", choice={"finish_reason": "length"}),
        refusal(
            500, "Failed to parse input at pos 9: <tool_call>{oops, the context length, insufficient_quota"
        ),
        refusal(500, "The model produced output that does not match the expected peg-native format"),
        (400, {"error": {"code": "tool_use_failed", "failed_generation": "<function=order>{tea"}}),
    ],
)
def test_what_the_model_wrote_badly_costs_its_turn(play, reply):
    episode, _ = play(reply, ORDER, DONE, retries=0, settings={"token_budget": 500})
    assert ([turn.malformed for turn in episode.turns], episode.reward) == ([True, False, False], 1)


def test_a_right_call_that_only_the_server_cannot_read_is_run(play):
    call = "<function=order><parameter=item>tea</parameter><parameter=count>1</parameter></function>"
    episode, _ = play(refusal(500, f"Failed to parse input at pos 0: {call}"), DONE, retries=0)
    assert episode.reward == 1


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens=900 cannot be greater than max_model_len=512. Please request fewer output tokens.",
        "Requested token count exceeds the model's maximum context length. You requested 1000 tokens.",
        "max_tokens is too large: 900. This model supports at most 512 completion tokens.",
    ],
)
def test_a_budget_above_the_servers_room_is_no_full_context(play, message):
    too_many = refusal(400, message)
    episode, bodies = play(too_many, ORDER, too_many, DONE, settings={"token_budget": 900})
    assert [body.get("max_tokens") for body in bodies] == [900, None, 893, None]
    assert (episode.reward, episode.details["policy"]["trims"]) == (1, 0)


def test_a_strict_server_gets_the_one_name_of_the_thinking_budget_that_it_knows(play):
    _, bodies = play(refusal(400, "Unknown parameter: 'thinking_budget_tokens'."), DONE, thinking_budget=4)
    assert (bodies[1]["thinking_token_budget"], "thinking_budget_tokens" in bodies[1]) == (4, False)


@pytest.mark.parametrize(
    "reply",
    [
        *UNUSABLE,
        refusal(500, "Context size has been exceeded."),
        refusal(400, "Your prompt was flagged as violating our usage policy."),
        refusal(403, "Your input was flagged by moderation."),
        refusal(400, "Invalid 'messages[3].content': 'the seed of my credit balance'"),
        refusal(429, "You exceeded your current quota. Please retry in 20s."),
    ],
)
def test_a_servers_breakdown_is_unscored_and_never_a_failure(play, reply):
    episode, _ = play(LOOK, reply, retries=0)
    assert (episode.reward, episode.success, len(episode.turns)) == (None, None, 1)
    assert "endpoint" in episode.unscored


def test_a_server_that_is_not_there_is_named(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        (episode,) = sandgym.run(SHOP, OpenAIPolicy("m", url, retries=0), tmp_path, limit=1)
    assert f"{url} failed: Connection error" in episode.unscored


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (refusal(401, "bad key"), "refused the key"),
        (refusal(404, "no model"), "has no model 'm'"),
        (refusal(400, '"auto" tool choice requires --tool-call-parser to be set'), "tool format 'prompt'"),
        (
            refusal(400, "thinking_token_budget is set but reasoning_config is not."),
            "'thinking_token_budget'",
        ),
        (refusal(400, "Unsupported value: 'temperature' does not support 0.5."), "parameter 'temperature'"),
        (refusal(422, "top_k must be -1 or at least 1"), "parameter 'top_k'"),
        (refusal(400, "Invalid schema for function 'order'"), "refuses a parameter"),
        ((429, {"error": {"message": "Check your plan.", "code": "insufficient_quota"}}), "no quota"),
        (refusal(402, "Payment required"), "no quota"),
        (refusal(400, "Your credit balance is too low"), "no quota"),
    ],
)
def test_a_fault_that_every_episode_would_meet_stops_the_run(play, reply, message):
    with pytest.raises(SetupError, match=message):
        play(reply, retries=0, temperature=0.5, thinking_budget=4, extra_body={"top_k": 0})


def test_the_key_is_sent_but_never_written_down(tmp_path, monkeypatch, caplog):
    key = "sk-very-secret"
    monkeypatch.setenv("MY_KEY", key)
    with endpoint(in_turn(refusal(400, f"Odd request from {key}"))) as server:
        policy = OpenAIPolicy("m", server.url, api_key_env="MY_KEY")
        (episode,) = sandgym.run(SHOP, policy, tmp_path, limit=1)
    assert server.keys == [f"Bearer {key}"]
    assert "Odd request from [key]" in episode.unscored
    written = [path.read_text() for path in tmp_path.iterdir()]
    assert key not in "".join([*written, caplog.text, str(pickle.dumps(policy))])


def test_the_oldest_output_goes_first_and_stays_gone(play):
    unknown = completion(calls=[("order", '{"item": "tea"}')])
    episode, bodies = play(unknown, unknown, FULL, ORDER, DONE)
    outputs = [message["content"] for message in bodies[-1]["messages"] if message["role"] == "tool"]
    assert outputs == [REMOVED, episode.turns[1].observation, "There are now 2."]
    assert episode.turns[0].observation == episode.turns[1].observation
    assert (episode.success, episode.truncated, episode.details["policy"]["trims"]) == (True, None, 1)


def test_a_hook_may_summarise_the_history(play):
    async def summarise(messages):
        return [*messages[:2], {"role": "user", "content": "So far: looked."}]

    episode, bodies = play(LOOK, FULL, ORDER, DONE, trim=summarise)
    assert episode.success
    assert [message["role"] for message in bodies[-1]["messages"]] == [
        "system",
        "user",
        "user",
        "assistant",
        "tool",
    ]


@pytest.mark.parametrize("options", [{}, {"trim": None}, {"trim": lambda messages: messages}])
def test_a_history_that_cannot_fit_is_truncated_with_the_work_graded(play, options):
    episode, _ = play(ORDER, FULL, **options)
    assert (episode.truncated, episode.success, episode.reward) == ("context", True, 1)


def test_a_prompt_that_never_fitted_is_not_the_models_failure(play):
    episode, _ = play(FULL)
    assert "prompt alone does not fit" in episode.unscored


def test_the_endpoint_may_move_between_sittings_but_not_change_its_sampling(play):
    play(refusal(500, "down"), retries=0)
    assert play(DONE)[0].reward == 0
    with pytest.raises(SetupError, match=r"policy\.temperature was None, now 1"):
        play(temperature=1)


def test_the_policy_works_in_a_loop_of_ones_own():
    env = make()
    _, info = env.reset(options={"task_id": "shop-2"})
    with endpoint(in_turn(ORDER)) as server:
        observation, *_ = env.step(OpenAIPolicy("m", server.url)(info["messages"], info["tools"]))
    assert observation == "There are now 2."


def test_a_key_given_in_place_of_its_variable_is_not_echoed():
    with pytest.raises(SetupError) as refused:
        OpenAIPolicy("m", "http://localhost:1/v1", api_key_env="sk-secret")
    assert "sk-secret" not in str(refused.value)
