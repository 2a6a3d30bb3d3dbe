import textwrap

import pytest

from sandgym.envs.evidence import visible
from sandgym.records import Passage

TEXT = "Zorvia is a landlocked country in the highlands whose capital is Quelmford, on the river Arn."
PAGE = Passage(title="Zorvia", text=TEXT)


@pytest.mark.parametrize(
    ("shown", "seen"),
    [
        ("\n".join(textwrap.wrap(TEXT, 7)), [TEXT]),
        (TEXT.replace("capital", "\x1b[01;31m\x1b[Kcapital\x1b[m\x1b[K"), [TEXT]),
        (TEXT.partition("ford")[0], [TEXT.partition(" Quelm")[0]]),
        (TEXT[:30], []),
        ("[Zorvia]", []),
    ],
    ids=["folded", "coloured", "cut in a word", "too little", "title"],
)
def test_a_passage_counts_for_the_whole_words_that_were_shown(shown, seen):
    assert [passage.text for passage in visible([PAGE], shown)] == seen


def test_a_shared_sentence_does_not_show_another_page():
    stub = "This article about a place in the highlands is a stub."
    orn, tarn = (Passage(title=name, text=f"{name} is a village. {stub}") for name in ("Orn", "Tarn"))
    assert visible([tarn, orn], f"[Orn] {orn.text}") == [orn]
