"""Lets TRL, which takes one sequence an episode, train on an episode of several rows.

The rows stand end to end in one sequence, so the episode has one reward, one advantage and one weight under
each of TRL's losses. Only the model's forward pass takes them apart again, so that no row attends to another.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from sandgym.training.rows import Rollout, Row

#: Log-probabilities, and if they were asked for, entropies and a mixture of experts' own loss.
Scores = tuple[Any, Any, Any]


def end_to_end(rollout: Rollout) -> Row:
    """All of an episode's rows as one. It has no `logprobs` if any of them lacks theirs."""
    whole = Row()
    for row in rollout.rows:
        whole.spans += [(len(whole.ids) + start, len(whole.ids) + end) for start, end in row.spans]
        whole.ids += row.ids
        whole.mask += row.mask
        whole.advantages += row.advantages
        has_logprobs = whole.logprobs is not None and row.logprobs is not None
        whole.logprobs = [*(whole.logprobs or ()), *(row.logprobs or ())] if has_logprobs else None
    return whole


class RowByRow:
    """Stands in for a trainer's `_get_per_token_logps_and_entropies`, which is `score`."""

    def __init__(self, score: Callable[..., Scores]) -> None:
        self._score = score
        #: For training and for evaluation, which may come between two uses of one training batch: the
        #: lengths of the rows in each sequence of the latest batch that has several.
        self._lengths: dict[bool, dict[tuple[int, ...], list[int]]] = {True: {}, False: {}}

    def expect(self, rollouts: Sequence[Rollout], *, training: bool) -> None:
        """Note where the rows of a new batch's sequences begin."""
        lengths = {}
        for rollout in rollouts:
            if len(rollout.rows) > 1:
                lengths[tuple(end_to_end(rollout).ids)] = [len(row.ids) for row in rollout.rows]
        self._lengths[training] = lengths

    def __call__(
        self,
        model: Any,
        input_ids: Any,
        attention_mask: Any,
        logits_to_keep: int,
        batch_size: int | None = None,
        **options: Any,
    ) -> Scores:
        if not any(self._lengths.values()):
            return self._score(model, input_ids, attention_mask, logits_to_keep, batch_size, **options)
        # As many passes as TRL would make: with a sharded model, all processes must make the same number.
        size = batch_size or len(input_ids)
        parts = []
        for ids, mask in zip(input_ids.split(size), attention_mask.bool().split(size), strict=True):
            parts.append(self._one_pass(model, ids, mask, options))
        logprobs, entropies, own_losses = zip(*parts, strict=True)
        return (
            torch.cat(logprobs)[:, -logits_to_keep:],
            None if entropies[0] is None else torch.cat(entropies)[:, -logits_to_keep:],
            None if own_losses[0] is None else torch.stack(own_losses).mean(),
        )

    def _one_pass(self, model: Any, input_ids: Any, mask: Any, options: dict[str, Any]) -> Scores:
        """Score each row as a sequence of its own, and put the values back where its tokens stood."""
        sequences = [ids[is_token] for ids, is_token in zip(input_ids, mask, strict=True)]
        rows = list(itertools.chain.from_iterable(map(self._rows_of, sequences)))
        ids = pad_sequence(rows, batch_first=True)
        row_mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        if ids.size(1) == 1:  # Only episodes that are masked whole. There must be a token to score.
            ids, row_mask = pad(ids, (0, 1)), pad(row_mask, (0, 1))
        logprobs, entropies, own_loss = self._score(model, ids, row_mask, ids.size(1) - 1, **options)

        def put_back(values: Any) -> Any:
            of_tokens = pad(values, (1, 0))[row_mask.bool()]  # Nothing predicts a row's first token.
            return values.new_zeros(mask.shape).masked_scatter(mask, of_tokens)

        return put_back(logprobs), None if entropies is None else put_back(entropies), own_loss

    def _rows_of(self, sequence: Any) -> Sequence[Any]:
        key = tuple(sequence.tolist())
        lengths = self._lengths[True].get(key) or self._lengths[False].get(key)
        return list(sequence.split(lengths)) if lengths else [sequence]
