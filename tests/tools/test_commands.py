import shlex

import pytest

import sandgym
from sandgym.tools.commands import command_line, read_arguments, usage


@sandgym.tool
def find(query: str, top_k: int = 5, exact: bool = False, tags: list[str] | None = None) -> str:
    return query


@sandgym.tool
def total(label: str, numbers: list[float]) -> float:
    return sum(numbers)


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("1984", {"query": "1984"}),
        ("red planet --top-k 3", {"query": "red planet", "top_k": 3}),
        ("--top_k=3 --exact mars", {"query": "mars", "top_k": 3, "exact": True}),
        ("mars --exact=false", {"query": "mars", "exact": False}),
        ("""mars --tags '["a"]'""", {"query": "mars", "tags": ["a"]}),
        ("--query mars", {"query": "mars"}),
        ("-40 degrees", {"query": "-40 degrees"}),
        ("''", {"query": ""}),
    ],
)
def test_words_become_arguments(line, arguments):
    assert read_arguments(find, shlex.split(line)) == arguments


@pytest.mark.parametrize(
    ("line", "said"), [("", "QUERY is missing"), ("a --limit 2", "--limit"), ("a --top_k", "needs a value")]
)
def test_a_wrong_command_line_shows_the_usage(line, said):
    with pytest.raises(sandgym.ToolError, match=said) as raised:
        read_arguments(find, shlex.split(line))
    assert usage(find) == "find QUERY [--top_k TOP_K] [--exact] [--tags TAGS]..."
    assert usage(find) in str(raised.value)


@pytest.mark.parametrize("words", [["1", "2.5"], ["[1, 2.5]"]])
def test_a_last_list_takes_the_remaining_words(words):
    assert total.invoke(read_arguments(total, ["sum", *words])).output == "3.5"


@pytest.mark.parametrize("text", ["--exact", "it's $(rm x); `y`", "a\nb", "--"])
def test_any_text_survives_a_command_line(text):
    assert read_arguments(find, shlex.split(command_line("find", text))[1:]) == {"query": text}


def test_a_list_option_repeats_and_a_dict_says_that_it_is_json():
    @sandgym.tool
    def note(tags: list[str] | None = None, extra: dict[str, int] | None = None) -> str:
        """Take a note."""
        return ""

    assert usage(note) == "note [--tags TAGS]... [--extra EXTRA_AS_JSON]"
    assert read_arguments(note, ["--tags", "a", "--tags", '["b", "c"]']) == {"tags": ["a", "b", "c"]}
