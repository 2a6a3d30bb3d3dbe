import sys

import pytest

from sandgym.search.pages import MAX_PASSAGE, one_line, split_passages

SENTENCE = "The harbour master, J. R. Ames, kept a ledger of tides. "


def test_a_passage_of_usual_size_stays_whole_on_one_line():
    assert split_passages("One.\r\n\r\nTwo\u2028three\tfour. ") == ["One. Two three four."]


def test_every_kind_of_white_space_becomes_one_space():
    gaps = ["\0", "  ", *filter(str.isspace, map(chr, range(sys.maxunicode + 1)))]
    assert {one_line(f" tide{gap}table ") for gap in gaps} == {"tide table"}
    assert one_line("tide \ud800") == "tide \ufffd"


@pytest.mark.parametrize(
    "text",
    [SENTENCE * 500, "word " * 5000, "x" * 20_000, "首都である。" * 2000, f"Title\n{SENTENCE * 6}\n" * 40],
    ids=["sentences", "words", "unbroken", "japanese", "paragraphs"],
)
def test_splitting_loses_nothing_and_bounds_each_passage(text):
    passages = split_passages(text)
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert max(map(len, passages)) <= MAX_PASSAGE


def test_passages_end_with_sentences_and_headings_lead_into_their_paragraphs():
    assert all(passage.endswith("tides.") for passage in split_passages(SENTENCE * 500))
    assert set(split_passages(f"Tides\n{SENTENCE * 6}\n" * 40)) == {f"Tides {SENTENCE * 6}".strip()}


def test_wrapped_text_is_split_at_its_blank_lines():
    paragraph = "\n".join([SENTENCE] * 6)
    assert split_passages(f"{paragraph}\n\n" * 9) == [(SENTENCE * 6).strip()] * 9
