"""Each model's own way to call, to think and to stop."""

import random

import pytest

from sandgym import Action, Tool
from sandgym.envs.actions.forms import FORMS
from sandgym.envs.actions.reading import read_action
from sandgym.envs.actions.scanning import MAX_FAILURES
from sandgym.envs.actions.values import from_text
from tests.envs.formats import TOOLS, WRITERS, glm, qwen_coder, save

EVERY_TYPE = {
    "content": "007",
    "count": 7,
    "share": -0.5,
    "force": True,
    "tags": ["a, b", "1"],
    "owner": {"name": "Bo"},
    "note": None,
    "level": 2,
}
CONTENTS = [
    *["", " ", "\n", "  indented\n\n", "\n\tx\r\n", "007", "3.10", "true", "null", "None", '{"a": 1}', "[1]"],
    *[
        '"quoted"',
        "it's \\n \\d",
        "<div>&amp;</div>",
        "é 😀",
        "</think> <think>",
        "<|im_end|>",
        "[TOOL_CALLS]",
    ],
    *["</parameter> x", "</arg_value> x", "</function>", "</tool_call>", "<function=f>", "<parameter=other>"],
    *[
        "a</parameter>\n</function>b",
        "a</arg_value></tool_call>b",
        "```bash\nrm x\n```",
        "<answer>x</answer>",
    ],
    "<parameter=a>1</parameter>\n<parameter=b>2</parameter> end",
    qwen_coder("save", {"content": "inner", "path": "p"}),
    glm("save", {"content": "inner", "path": "p"}),
    WRITERS["hermes"]("submit", {}),
]
THOUGHTS = [
    "<think>{}</think>\n",
    "{}</think>",
    "[THINK]{}[/THINK]",
    "◁think▷{}◁/think▷",
    "<|channel>thought\n{}<channel|>",
    "{}<|close|>think<|sep|><|open|>response<|sep|>",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
]
ENDS = [
    "",
    "<|im_end|>\n",
    "</s>",
    "<|eot_id|>",
    "<｜end▁of▁sentence｜>",
    "<|user|>",
    "<|return|>",
    "<turn|>",
]


def read(text, parser="tool_call"):
    """The calls as pairs, or the problem."""
    _, calls, problem = read_action(Action(text), FORMS[parser], TOOLS)
    return problem or [(call.name, call.arguments) for call in calls]


@pytest.mark.parametrize("model", WRITERS)
def test_values_get_the_types_of_the_schema_in_every_form(model):
    for parser in FORMS:
        assert read(WRITERS[model]("save", EVERY_TYPE), parser) == [("save", EVERY_TYPE)], parser
    assert read(WRITERS[model]("submit", {})) == [("submit", {})]


@pytest.mark.parametrize("model", WRITERS)
def test_a_string_arrives_byte_for_byte(model):
    for content in CONTENTS:
        for arguments in ({"content": content, "path": "a"}, {"path": "a", "content": content}):
            assert read(WRITERS[model]("save", arguments)) == [("save", arguments)], content


@pytest.mark.parametrize("model", WRITERS)
def test_calls_are_read_in_order_and_drafts_in_thinking_are_not(model):
    write = WRITERS[model]
    calls = [("search", {"query": "a"}), ("search", {"query": "b", "k": 2})]
    written = "\n".join(write(*call) for call in calls)
    if model == "gpt-oss-skipped":  # Nothing stands between its messages.
        written = written.replace("\n", "")
    for thought, end in zip(THOUGHTS, ENDS, strict=False):
        before = thought.format(f"Maybe {write('submit', {})}. No.")
        assert read(f"{before}I will look.\n{written}{end}") == calls, thought


@pytest.mark.parametrize("model", WRITERS)
def test_a_call_that_breaks_off_is_never_an_answer_and_never_runs_in_part(model):
    arguments = {"query": "Velden bridge"}
    written = WRITERS[model]("search", arguments)
    for end in range(written.index("Velden"), len(written)):
        outcome = read(written[:end])
        assert isinstance(outcome, str) or outcome == [("search", arguments)], written[:end]


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("<function=search>\n<parameter=query>\na\n<parameter=k>\n02\n</parameter>", {"query": "a", "k": 2}),
        ("<function=search>\r\n<parameter=query>\r\na\r\n</parameter>\r\n</function>", {"query": "a"}),
        ("<tool_call><function=search><parameter=query>a</parameter></tool_call>", {"query": "a"}),
        ('<invoke name="search"><parameter name="query">1</parameter></invoke>', {"query": "1"}),
        ("<think>So:\n<tool_call>search<arg_key>query</arg_key><arg_value>a</arg_value>", {"query": "a"}),
        ('[search("a", 2)]', {"query": "a", "k": 2}),
        ("[search(query=3.10, k='2',)]", {"query": "3.10", "k": 2}),
        ("I will look.\nsearch(query='''a\n'b''')", {"query": "a\n'b"}),
        (r"[search(query=r'\n')]", {"query": r"\n"}),
        ("call:search{query:old bridge,k:2}", {"query": "old bridge", "k": 2}),
        ("<|tool_call>call:search{query:007}<tool_call|>", {"query": "007"}),
        ('<|channel|>commentary to=search json<|message|>{"query": "a"}', {"query": "a"}),
    ],
)
def test_a_slip_whose_meaning_is_plain_is_read(text, arguments):
    assert read(text) == [("search", arguments)]


@pytest.mark.parametrize(
    "text",
    [
        "<function=search>query: a</function>",
        "<function=search><parameter=query>a</parameter><parameter=query>b</parameter></function>",
        "<parameter=query>a</parameter></function>",
        "[TOOL_CALLS]",
        "[TOOL_CALLS]search[ARGS]query",
        "<｜tool▁calls▁begin｜><｜tool▁calls▁end｜>",
        "<|tool_call_begin|>search<|tool_call_end|>",
        "<|channel|>commentary to=functions.search<|message|>Velden<|call|>",
        "<|python_tag|>import os",
        "[search(query=Velden)]",
        "<longcat_tool_call>search</longcat_tool_call>",
        "<search>Velden</search>",
        '{"tool": "search", "arguments": {"query": "a"}}',
        '{"name": "submit", "answer": "Orla"}',
        '<tool_call>{"name": "submit", "answer": "Orla"}</tool_call>',
        "<think>Maybe <function=submit></function>, or",
        "<|channel|>commentary<|message|>I will look.<|end|>",
        f"{qwen_coder('submit', {})}<function=a b><parameter=query>x</parameter></function>",
    ],
)
def test_what_looks_like_a_call_and_cannot_be_read_is_malformed(text):
    assert isinstance(read(text), str)


def test_a_misnamed_tool_is_still_a_call():
    assert read('[look_up(term="a")]') == [("look_up", {"term": "a"})]


@pytest.mark.parametrize(
    "answer",
    [
        *[
            "[1, 2]",
            "[citation needed]",
            "[f(x), g(x)]",
            "[Point(x=1)]",
            "[see(note)]",
            "f(x)",
            "a <b> c",
            "{}",
        ],
        *['{"name": "Paris"}', '[{"name": "Al"}, {"name": "Bo"}]', "{'name': 'Al'} " * 100, "<s>old</s>"],
        *['{"name": "GPT", "parameters": 175}', '{"name": "f", "description": "d", "parameters": {}}'],
        *[
            '{"name": "search", "kind": "verb"}',
            "usage: ls [ARGS]",
            "<function f at 0x1>",
            "analysis",
            "None",
        ],
        *['Now search(query="a") works.', 'Use:\nsearch(query="a")\nas before.', 'config {"a": 1}'],
    ],
)
def test_an_answer_that_holds_brackets_or_json_is_an_answer(shop, answer):
    assert read(answer) == []
    env = shop()
    env.step(answer)
    assert env.episode.answer == answer.strip()


@pytest.mark.parametrize("thought", [*THOUGHTS, "analysis{}assistantfinal"])
def test_no_thinking_or_end_token_stays_in_an_answer_or_a_command(shop, thought):
    before = thought.format("It is not Rome.")
    env = shop()
    for end in [*ENDS, "<|close|>response<|sep|><|close|>message<|sep|><|end_of_msg|>"]:
        env.reset()
        env.step(f"{before}Orla{end}")
        assert env.episode.answer == "Orla"
        assert read(f"{before}<answer>Orla{end}", "search-r1") == [("submit", {"answer": "Orla"})]
        assert read(f"{before}```bash\nls{end}", "fenced") == [("bash", {"command": "ls"})]
        assert read(f"{before}ls{end}", "command") == [("bash", {"command": "ls"})]


@pytest.mark.parametrize(
    "command",
    [
        "grep -r '<tool_call>' .",
        "grep -c '</think>' log",
        "grep '<think>' log",
        "echo '<think>a</think> b'",
        """echo '{"name": "search", "arguments": {}}' > call.json""",
        f"cat > call.txt <<'E'\n{qwen_coder('submit', {})}\nE",
    ],
)
def test_a_command_may_quote_a_call_or_a_thought(command):
    assert read(command, "command") == [("bash", {"command": command})]


@pytest.mark.parametrize(
    ("parser", "text"),
    [("fenced", "```bash ls```"), ("search-r1", "Velden</search>"), ("command", "Now:\n<tool_call>{oops")],
)
def test_a_near_miss_of_the_prompts_form_is_malformed(parser, text):
    assert isinstance(read(text, parser), str)


@pytest.mark.parametrize("parser", ["tool_call", "fenced", "search-r1"])
def test_the_example_in_the_prompt_is_read_as_a_call(parser):
    form = FORMS[parser]
    assert form.example in form.system_prompt([], [])
    assert read(form.example, parser)[0][0] in ("TOOL", "bash", "search")


def test_reads_that_may_search_the_whole_text_are_few():
    broken = "<function=search><parameter=query>a</think>"
    assert read(broken * MAX_FAILURES + "Orla") == []
    assert "not closed" in read(broken * (MAX_FAILURES + 1) + "Orla")


def test_a_damaged_call_never_raises():
    rng = random.Random(0)
    written = [write("save", EVERY_TYPE) for write in WRITERS.values()]
    malformed = 0
    for _ in range(2000):
        first, second = rng.choices(written, k=2)
        text = first[: rng.randrange(len(first))] + second[rng.randrange(len(second)) :]
        malformed += isinstance(read(text, rng.choice(list(FORMS))), str)
    assert 500 < malformed < 2000


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": ["integer", "null"]}, " 7\n", 7),
        ({"oneOf": [{"type": "integer"}, {"type": "string"}]}, "007", "007"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"$ref": "#/$defs/code"}, "12", "12"),
        ({"type": "boolean"}, "False", False),
        ({"type": "integer"}, "many", "many"),
        ({"$ref": "#/properties/x"}, "[1]", [1]),
    ],
)
def test_any_json_schema_types_a_value(schema, text, value):
    whole = {"properties": {"x": schema}, "$defs": {"code": {"type": "string"}}}
    typed = from_text(text, Tool("t", "", print, schema=whole), "x")
    assert (typed, type(typed)) == (value, type(value))


def test_null_means_the_default_unless_the_schema_allows_null():
    given = save.validate({"content": "", "level": None, "note": None})
    assert (given["level"], given["note"]) == (1, None)
    assert save.invoke({"content": None}).is_error
    outside = Tool("t", "", print, schema={"properties": {"k": {"type": "integer"}}})
    assert outside.validate({"k": None}) == {}
