"""Finds the calls in a model's text. A parser returns calls, none, or raises `ParseError`.

Each reads what its prompt asks for, and every model's own format too: training does not wear off at once.
"""

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Sequence

from sandgym.envs.actions.formats import FORMATS, stray_tag
from sandgym.envs.actions.scanning import Certainty, Format, Found, Tools, calls_of, ends_reply, scan
from sandgym.records import ParseError, ToolCall
from sandgym.records.text import FINAL_CHANNEL, THINKING_TAGS, any_of, without_end_tokens

_OPENING_FENCE = re.compile(r"(?<!`)(?P<fence>`{3,20})(?P<language>[\w+-]{0,20})[ \t]{0,20}\r?\n")
_ONE_LINE_BLOCK = re.compile(r"```(?:bash|sh|shell)\b")
_WORD_ALONE = re.compile(r"\n\t*+([A-Za-z_]\w{0,40})\r?$", re.MULTILINE)
_SEARCH_R1_OPENS = re.compile(r"<(search|answer)>")
_SEARCH_R1_TAG = re.compile(r"</?(?:search|answer|think)>")
_OPENS_THINKING = re.compile(any_of([*THINKING_TAGS, "<|channel|>", "<|start|>"]))
_CLOSES_THINKING = re.compile(any_of(THINKING_TAGS.values()))
_BEFORE_COMMAND = re.compile(rf"""(?:{_CLOSES_THINKING.pattern}|{FINAL_CHANNEL})(?!["'])""")
_FINAL_CHANNEL = re.compile(FINAL_CHANNEL)


def parse_tool_call(text: str, tools: Tools) -> list[ToolCall]:
    """The calls in any model's own format."""
    return calls_of(_scan(without_end_tokens(text), [], tools))


def parse_fenced(text: str, tools: Tools) -> list[ToolCall]:
    """One `bash` call for each bash code block."""
    text = without_end_tokens(text)
    read_block = functools.partial(_read_block, heredoc_ends=_heredoc_ends(text))
    blocks = [Format(_OPENING_FENCE, read_block, Certainty.STRAY), Format(_ONE_LINE_BLOCK, stray_tag)]
    return calls_of(_scan(text, blocks, tools))


def parse_search_r1(text: str, tools: Tools) -> list[ToolCall]:
    """The first `<search>` or `<answer>`. What follows was written without seeing its result."""
    tags = [Format(_SEARCH_R1_OPENS, _read_search_tag), Format(_SEARCH_R1_TAG, stray_tag)]
    return calls_of(_scan(without_end_tokens(text), tags, tools))[:1]


def parse_command(text: str, tools: Tools) -> list[ToolCall]:
    """What follows the thinking, as one `bash` call, unless it is a call in a model's own format."""
    text = without_end_tokens(text)
    command = _after_thinking(text)
    if not command:
        return parse_tool_call(text, tools)
    try:
        found = _scan(command, [], tools)
    except ParseError:  # The command holds a thinking tag, or more of a call's tags than calls could.
        found = []
    if found and _is_meant_as_calls(command, found):
        return calls_of(found)
    return [ToolCall(name="bash", arguments={"command": command})]


def text_before_calls(text: str, tools: Tools) -> str:
    """What a model wrote ahead of the calls that `parse_tool_call` finds."""
    found = _scan(without_end_tokens(text), [], tools)
    return text[: found[0].start].rstrip() if found else text


def split_thinking(text: str) -> tuple[str, str]:
    """The thinking that leads a reply, and the rest. A reply with none comes back whole."""
    text = without_end_tokens(text)
    rest = _after_thinking(text)
    if rest == text.strip():
        return "", text
    thinking = text.rstrip().removesuffix(rest)
    return _CLOSES_THINKING.sub("", _OPENS_THINKING.sub("", thinking)).strip(), rest


def _scan(text: str, prompted: Sequence[Format], tools: Tools) -> list[Found]:
    return scan(text, [*FORMATS.values(), *prompted], tools)


def _after_thinking(text: str) -> str:
    """Only thinking that leads the reply is dropped, since a command may hold the same tags."""
    opening, closing = _OPENS_THINKING.search(text), _BEFORE_COMMAND.search(text)
    if opening and not text[: opening.start()].strip():
        if not closing:
            return ""
    elif not closing or (opening and opening.start() < closing.start()):
        return text.strip()
    final = _FINAL_CHANNEL.match(text, closing.end())  # Kimi K3 opens its response after its thinking.
    return text[(final or closing).end() :].strip()


def _is_meant_as_calls(command: str, found: Sequence[Found]) -> bool:
    """A command may quote a call: in a heredoc, or as a pattern to search for."""
    first, last = found[0], found[-1]
    if last.calls and ends_reply(command.removesuffix("```"), last.end):
        return True
    before = command[: first.start]
    if first.certainty < Certainty.TAGGED:
        return ends_reply(before, 0)
    return "<<" not in before and ends_reply(before.rpartition("\n")[2], 0)


def _heredoc_ends(text: str) -> dict[str, list[int]]:
    """For each word that stands alone on a line, where those lines end."""
    ends = defaultdict(list)
    if "<<" in text:
        for line in _WORD_ALONE.finditer(text):
            ends[line[1]].append(line.end())
    return ends


def _read_block(mark: re.Match[str], tools: Tools, heredoc_ends: dict[str, list[int]]) -> Found:
    text, language = mark.string, mark["language"].lower()
    end, after = _block_end(text, mark.end(), mark["fence"], heredoc_ends)
    if language not in ("bash", "sh", "shell", ""):
        return Found(after, problem=f"A {language} block cannot be run.", certainty=Certainty.BARE)
    command = text[mark.end() : end].removesuffix("\n").removesuffix("\r")
    reopened = text[after : after + 1].isalpha()
    if _CLOSES_THINKING.search(command) and (end == len(text) or reopened):
        raise ParseError("A block is not closed.")  # It was left open while thinking, and goes with that.
    call = ToolCall(name="bash", arguments={"command": command})
    return Found(after, [call], certainty=Certainty.PROMPTED if language else Certainty.LIKELY)


def _block_end(text: str, start: int, fence: str, heredoc_ends: dict[str, list[int]]) -> tuple[int, int]:
    """Where a block's content ends, and where its closing fence does. A heredoc may hold fences too."""
    marks = re.compile(
        rf"(?P<fence>^[ \t]{{0,20}}{fence}(?!`)|(?<!`){fence}(?=[ \t\r]{{0,20}}$|<\|end\|>))"
        r"""|(?<!<)<<-?[ ]?["'\\]?(?P<word>[A-Za-z_]\w{0,40})""",
        re.MULTILINE,
    )
    position = start
    while match := marks.search(text, position):
        if match["fence"]:
            return match.span()
        ends = heredoc_ends.get(match["word"], [])
        following = bisect.bisect(ends, match.end())
        position = ends[following] if following < len(ends) else match.end()
    return len(text), len(text)  # The closing fence was the stop string.


def _read_search_tag(mark: re.Match[str], tools: Tools) -> Found:
    text, tag = mark.string, mark[1]
    closing = _SEARCH_R1_TAG.search(text, mark.end())
    if closing is None:
        content_end = end = len(text)  # The closing tag was the stop string.
    elif closing[0] == f"</{tag}>":
        content_end, end = closing.span()
    else:
        return Found(mark.end(), problem=f"<{tag}> is not closed.", certainty=Certainty.BARE)
    content = text[mark.end() : content_end].strip()
    if _CLOSES_THINKING.search(content):  # It was only named while thinking.
        return Found(mark.end(), problem=f"<{tag}> is not closed.", certainty=Certainty.BARE)
    if tag == "search":
        call = ToolCall(name="search", arguments={"query": content})
    else:
        call = ToolCall(name="submit", arguments={"answer": content})
    return Found(end, [call], certainty=Certainty.PROMPTED)
