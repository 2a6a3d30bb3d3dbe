"""The thinking budget, and what a sampler is told."""

import itertools
import pickle

import pytest

from sandgym import Sample, SetupError, TokenPlayer
from tests.envs import shop
from tests.trainers import toy
from tests.trainers.scripts import say, turn_of
from tests.trainers.toy import END, ids_of, text_of

CALLS = [say("add", item="pear"), say("submit")]
CLOSING = "\n</think>\n\n"
OPENS = {"template_arguments": {"begin": "<think>\n"}}


class Thinker:
    """Thinks for `length` tokens, unless it is stopped, and then makes the turn's call."""

    def __init__(self, length, *, obeys=False, opening="<think>", closing="</think>"):
        self.thought = f"{opening}{'x' * length}{closing}"
        self.closing, self.obeys, self.prompts, self.sampled = closing, obeys, [], 0

    def __call__(self, prompt):
        self.prompts.append(prompt)
        chat = text_of(prompt)
        so_far = chat.rpartition("assistant\n")[2]
        call = CALLS[turn_of(chat)]
        if self.closing and self.closing in so_far:
            rest = call.removeprefix(so_far.partition(self.closing)[2].lstrip())
        else:
            rest = (self.thought + call)[len(so_far.replace("<think>\n", "<think>")) :]
        ids = [*ids_of(rest), END][: prompt.max_tokens if self.obeys else None]
        self.sampled += len(ids)
        return ids, [-1.0] * len(ids)


def play(sample, budget, env=None, template=toy.CHATML, size=1, batched=False, **options):
    player = TokenPlayer(env or shop.make(), toy.Tokenizer(template), thinking_budget=budget, **options)
    return player.play(sample, "pear", size, method="dr_grpo", batched=batched)


def replies(rollout):
    return [turn.action.text for turn in rollout.episode.turns]


@pytest.mark.parametrize("budget", [0, 5])
@pytest.mark.parametrize("options", [{}, OPENS, {"template": toy.DROPS_THINKING}])
@pytest.mark.parametrize("obeys", [False, True])
def test_a_thought_is_closed_at_its_limit_and_only_sampled_tokens_count(budget, options, obeys):
    (rollout,) = play(Thinker(50, obeys=obeys), budget, **options)
    thought = ("" if options is OPENS else "<think>") + "x" * budget
    assert replies(rollout) == [thought + CLOSING + call for call in CALLS]
    assert rollout.episode.success
    rollout.credit([2, 3])
    turns = [(row, start, end) for row in rollout.rows for start, end in row.spans]
    for (row, start, end), call, advantage in zip(turns, CALLS, (2, 3), strict=True):
        mask = row.mask[start:end]
        assert text_of(row.ids[start:end]) == f"{thought}{CLOSING}{call}<|im_end|>"
        assert mask == [1] * len(thought) + [0] * len(CLOSING) + [1] * (len(call) + 1)
        assert row.advantages[start:end] == [advantage * on for on in mask]
        assert row.logprobs[start:end] == [-on for on in mask]
    assert rollout.episode.tokens == sum(sum(row.mask) for row in rollout.rows)


@pytest.mark.parametrize("length", range(8))
@pytest.mark.parametrize("opening", ["<think>", "\n <think>", "[THINK]"])
def test_a_sampler_that_stops_when_told_gives_the_same_rows_and_wastes_nothing(length, opening):
    tags = {"opening": opening, "closing": "[/THINK]" if opening == "[THINK]" else "</think>"}
    obedient = Thinker(length, obeys=True, **tags)
    (told,), (untold,) = play(obedient, 12), play(Thinker(length, **tags), 12)
    assert told.rows == untold.rows
    assert told.episode.success
    assert obedient.sampled == told.episode.tokens
    assert bool(told.rows[0].inserted) == (length + len("</think>") > 12)


@pytest.mark.parametrize("obeys", [False, True])
def test_a_reply_with_no_thought_is_left_whole(obeys):
    (rollout,) = play(Thinker(0, obeys=obeys, opening="Say <think>", closing=""), 3, template=toy.CHATML)
    assert rollout.rows[0].inserted == []
    assert replies(rollout)[0] == "Say <think>" + CALLS[0]


def test_async_and_batched_samplers_give_the_same_rows():
    thinker = Thinker(50)

    async def waiting(prompt):
        return thinker(prompt)

    samplers, by_episode = iter([thinker, Thinker(1)]), {}

    def batch(prompts):
        for prompt in prompts:
            if prompt.episode_id not in by_episode:
                by_episode[prompt.episode_id] = next(samplers)
        return [by_episode[prompt.episode_id](prompt) for prompt in prompts]

    long, short = play(batch, 20, size=2, batched=True)
    assert long.rows == play(waiting, 20)[0].rows == play(thinker, 20)[0].rows
    assert (len(long.rows[0].inserted), short.rows[0].inserted, short.episode.success) == (2, [], True)


def test_each_sampled_token_follows_the_prompt_that_the_sampler_had():
    thinker = Thinker(50)
    ((row,),) = [rollout.rows for rollout in play(thinker, 5)]
    starts = sorted([start for start, _ in row.spans] + [end for _, end in row.inserted])
    assert thinker.prompts == [row.ids[:start] for start in starts]


@pytest.mark.parametrize("obeys", [False, True])
def test_no_row_passes_max_length_wherever_it_falls(obeys):
    opening = play(Thinker(50), 5)[0].rows[0].prompt_length
    for room in (1, 11, 12, 13, 23, 24, 30):
        (rollout,) = play(Thinker(50, obeys=obeys), 5, max_length=opening + room)
        (row,) = rollout.rows
        assert len(row.ids) == len(row.mask) == len(row.logprobs) <= opening + room
        assert (rollout.episode.truncated, rollout.episode.tokens) == ("context", sum(row.mask))
        assert bool(row.inserted) == (room > 23)


@pytest.mark.parametrize("obeys", [False, True])
def test_a_token_budget_is_charged_neither_for_inserted_nor_for_dropped_tokens(obeys):
    needed = sum(len("<think>xxxxx") + len(call) + 1 for call in CALLS)
    for budget in (8, 12, needed - 1, needed):
        (rollout,) = play(Thinker(500, obeys=obeys), 5, shop.make(token_budget=budget))
        assert rollout.episode.truncated == (None if budget == needed else "token_budget")
        assert not obeys or rollout.episode.tokens == budget


def test_a_model_that_stops_right_after_the_closed_thought_is_still_scored():
    samples = itertools.cycle([Sample(ids_of("<think>xxxxxxxx")), Sample([])])
    (rollout,) = play(lambda prompt: next(samples), 2, shop.make(max_turns=1))
    assert (rollout.episode.unscored, rollout.episode.turns[0].malformed) == (None, True)


def test_a_prompt_is_a_list_to_whoever_does_not_ask_for_more():
    thinker = Thinker(1)
    play(thinker, None)
    prompt = thinker.prompts[0]
    assert prompt.max_tokens is None
    assert b"sandgym" not in pickle.dumps(prompt)
    assert pickle.loads(pickle.dumps(prompt)) == prompt


@pytest.mark.parametrize("budget", [-1, 1.5, "5", True])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(SetupError, match="thinking_budget"):
        play(Thinker(1), budget)
