import json
import random

import pytest

from sandgym import Action, ParseError, Turn
from sandgym.envs.actions.forms import FORMS
from sandgym.envs.actions.parsers import parse_fenced, parse_search_r1, parse_tool_call
from sandgym.envs.actions.reading import read_action
from tests.envs.formats import TOOLS

CALL = '{"name": "search", "arguments": {"query": "a"}}'
OTHER = '{"name": "submit", "arguments": {}}'


def names(calls):
    return [call.name for call in calls]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"<tool_call>\n{CALL}\n</tool_call>", ["search"]),
        (f"<tool_call>{CALL}", ["search"]),
        (f"<tool_call>{CALL}<|im_end|>", ["search"]),
        (f"{CALL}</tool_call>", ["search"]),
        (f"<tool_call>```json\n{CALL}\n```</tool_call>", ["search"]),
        (f"I will look.\n```json\n{CALL}\n```", ["search"]),
        (f"[{CALL}, {OTHER}]", ["search", "submit"]),
        (f"<tool_call>{CALL}</tool_call><tool_call>{OTHER}</tool_call>", ["search", "submit"]),
        (f"<think><tool_call>{OTHER}</tool_call></think><tool_call>{CALL}</tool_call>", ["search"]),
        (f"maybe <tool_call>{OTHER}</tool_call> or <tool_call>{{oops</think>{CALL}", ["search"]),
        (f"Not {OTHER} yet. <tool_call>{CALL}</tool_call>", ["search"]),
        (f"{CALL}<think>or {OTHER}", ["search"]),
        ('{"name": "search", "parameters": {"query": "two\nlines"}}', ["search"]),
        ('{"type": "function", "function": {"name": "search", "arguments": "{}"}}', ["search"]),
        ('{"name": "submit"}', ["submit"]),
        ('{"name": "Paris", "population": 2100000}', []),
        ("The set {1, 2} is the answer.", []),
        (f"<think>{CALL}</think>Paris", []),
        ("", []),
    ],
)
def test_tool_calls_are_found_outside_thinking(text, expected):
    assert names(parse_tool_call(text, TOOLS)) == expected


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "search", "arguments": {"q": "par',
        '{"name": "search", "arguments": {"q": "par',
        "{'name': 'search', 'arguments': {'q': 'a'}}",
        '<tool_call>{"name": "search", "arguments": null}</tool_call>',
        '<tool_call>{"name": "search", "arguments": []}</tool_call>',
        '<tool_call>{"name": "search", "arguments": {"k": NaN}}</tool_call>',
        '<tool_call>{"arguments": {}}</tool_call>',
        "<tool_call>search('a')</tool_call>",
        "<tool_call>[]</tool_call>",
        f"<tool_call>{CALL}}}</tool_call>",
        f"<tool_call>{CALL}</tool_call><tool_call>{{</tool_call>",
        "<think>and so, if the",
        pytest.param("<tool_call>" + "[" * 100_000, id="deep"),
        pytest.param("<tool_call>x</think>" * 100_000, id="endless"),
    ],
)
def test_a_broken_call_is_malformed_and_never_an_answer(text):
    with pytest.raises(ParseError):
        parse_tool_call(text, TOOLS)


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("Look.\n```bash\nls -l\n```\nDone.", ["ls -l"]),
        ("```sh\r\nls\r\n```\r\n", ["ls"]),
        ("```bash\nls\npwd", ["ls\npwd"]),
        ("```bash\nls```", ["ls"]),
        ("```\nls\n```", ["ls"]),
        ("It printed:\n```\nrm x\n```\nSo:\n```bash\nls\n```", ["ls"]),
        ("```python\nprint(1)\n```\n```bash\nls\n```", ["ls"]),
        ("```bash\nls\n```\n```bash\npwd\n```", ["ls", "pwd"]),
        ("<think>```bash\nrm x\n```</think>```bash\nls\n```", ["ls"]),
        ("maybe ```bash\nrm x </think>\n```bash\nls\n```", ["ls"]),
        ("```bash\ncat >a.md <<'E'\n```py\nx\n```\nE\n```", ["cat >a.md <<'E'\n```py\nx\n```\nE"]),
        ("```bash\necho $((1<<n))\n```", ["echo $((1<<n))"]),
        ("```bash\necho '</think>'\n```", ["echo '</think>'"]),
        ("All done.", []),
    ],
)
def test_fenced_blocks_become_commands(text, commands):
    assert [call.arguments["command"] for call in parse_fenced(text, TOOLS)] == commands


def test_a_block_in_another_language_alone_is_malformed():
    with pytest.raises(ParseError, match="python"):
        parse_fenced("```python\nprint(1)\n```", TOOLS)


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("<think>hm</think><search> Mars </search>", "search", "Mars"),
        ("<search>Mars", "search", "Mars"),
        ("<search>Mars</search><information>made up</information><answer>x</answer>", "search", "Mars"),
        ("<answer>no</answer></think><answer>Paris</answer>", "submit", "Paris"),
    ],
)
def test_search_r1_takes_the_first_tag_after_thinking(text, name, value):
    [call] = parse_search_r1(text, TOOLS)
    assert (call.name, *call.arguments.values()) == (name, value)


PIECES = [
    *["<think>", "</think>", "<tool_call>", "</tool_call>", "<search>", "</search>", "<answer>", "</answer>"],
    *["```", "```bash\n", "\n", "\r\n", "{", "}", "[", "]", '"', "\\", ":", ",", " ", "<<E", "\nE\n"],
    *['"name"', '"arguments"', CALL, OTHER, "null", "1e999", "\0", "\ud800", '"\\ud800"', "é", "😀", "ls"],
    *[
        "<function=search>",
        "</function>",
        "<parameter=query>",
        "</parameter>",
        "[TOOL_CALLS]",
        "search",
        "(",
        ")",
    ],
    *[
        "<arg_key>k</arg_key><arg_value>",
        "</arg_value>",
        "<|tool_call>call:search{",
        '<|"|>',
        "k=",
        "'",
        "[THINK]",
    ],
]


def jumble(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(25)))


@pytest.mark.parametrize("parser", sorted(FORMS))
def test_any_text_gives_calls_or_a_problem_and_can_be_stored(parser):
    rng = random.Random(parser)
    outcomes = set()
    for _ in range(3000):
        action, calls, problem = read_action(Action(jumble(rng)), FORMS[parser], TOOLS)
        assert not (calls and problem)
        stored = Turn(action=action, calls=calls, observation=problem or "")
        assert Turn.model_validate_json(stored.model_dump_json()) == stored
        outcomes.add((bool(calls), bool(problem)))
    assert len(outcomes) == 3


def test_a_written_call_reads_back_whatever_its_arguments_and_the_thinking_hold():
    rng = random.Random(1)
    for _ in range(3000):
        content = jumble(rng).replace("\ud800", "")
        thought = rng.choice(["", f"<think>{jumble(rng).replace('</think>', '')}</think>", "Hm.</think>"])
        written = json.dumps({"name": "write_file", "arguments": {"content": content}}, ensure_ascii=False)
        text = thought + rng.choice(["{}", "<tool_call>{}", "<tool_call>\n{}\n</tool_call>"]).format(written)
        assert [call.arguments for call in parse_tool_call(text, TOOLS)] == [{"content": content}], text


@pytest.mark.filterwarnings("ignore:This action looks like model text")
def test_a_command_arrives_byte_for_byte():
    rng = random.Random(2)
    for _ in range(1000):
        text = jumble(rng).replace("\ud800", "")
        assert read_action(text, FORMS["command"], TOOLS).calls[0].arguments == {"command": text}
