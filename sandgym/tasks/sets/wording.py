"""Finds texts that say nearly the same, in time that grows in step with their number."""

import math
import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

#: Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
#: A text is compared with this many others for each of its rare words.
_COMPARED_FOR_A_WORD = 30


def words_of(text: str) -> tuple[str, ...]:
    """The words of `text`, without case or punctuation."""
    return tuple(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def similar_pairs(texts: Sequence[frozenset[str]], least: float) -> Iterator[tuple[int, int, float]]:
    """The indexes of two texts and their similarity, for the pairs in which that is at least `least`.

    Similarity is the weight of the words in both over the weight of the words in either. A word weighs less
    the more texts have it, so a template that they all share makes no two of them alike.
    """
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(text)
    weights = {word: math.log((len(texts) + 1) / count) for word, count in counts.items()}
    totals = [math.fsum(map(weights.__getitem__, text)) for text in texts]
    latest_with: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_COMPARED_FOR_A_WORD))
    for index, text in enumerate(texts):
        candidates: set[int] = set()
        # A similar text must have one of this one's rarest words, since the others weigh too little.
        rest = totals[index]
        for word in sorted(text, key=lambda word: (counts[word], word)):
            if rest < least * totals[index]:
                break
            rest -= weights[word]
            candidates.update(latest_with[word])
            latest_with[word].append(index)
        for other in sorted(candidates):
            shared = math.fsum(map(weights.__getitem__, text & texts[other]))
            similarity = shared / (totals[index] + totals[other] - shared)
            if similarity >= least:
                yield other, index, similarity
