"""The rules for text that an agent writes or reads."""

import re
from collections.abc import Iterable

MAX_OUTPUT = 20_000

#: The tags around a model's thinking. A chat template may put the opening one in the prompt.
THINKING_TAGS = {
    "<think>": "</think>",  # Qwen, GLM, DeepSeek, Kimi K2
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel>": "<channel|>",  # Gemma 4
    "<unused94>": "<unused95>",  # MedGemma
    "◁think▷": "◁/think▷",  # Kimi-VL, Kimi-Dev
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",  # Kimi K3
}

#: What ends a model's turn. A sampler that keeps special tokens leaves them in the text.
END_TOKENS = (
    *("<|im_end|>", "<|endoftext|>"),  # Qwen, Kimi K2
    *("<|user|>", "<|observation|>"),  # GLM
    "<｜end▁of▁sentence｜>",  # DeepSeek
    *("<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>", "<|end_of_text|>"),  # Llama
    *("<|return|>", "<|call|>", "<|end|>"),  # gpt-oss
    *("<|close|>response<|sep|>", "<|close|>message<|sep|>", "<|end_of_msg|>", "[EOS]"),  # Kimi
    *("<end_of_turn>", "<turn|>", "<|tool_response>", "<start_function_response>", "<eos>"),  # Gemma
    "<pad>",
)
#: Mistral's end token is also an HTML tag, so it counts only at the very end, and with no `<s>` before it.
MISTRAL_END = "</s>"
#: GLM's vision models put their answer in these.
_ANSWER_TAGS = {"<answer>": "</answer>", "<|begin_of_box|>": "<|end_of_box|>"}


def any_of(texts: Iterable[str]) -> str:
    """A regular expression that matches each of `texts` as it is."""
    return "|".join(map(re.escape, texts))


#: The start of gpt-oss's final channel, with its special tokens or without, and of Kimi K3's response.
FINAL_CHANNEL = r"<\|channel\|>final[^\n]{0,40}?<\|message\|>|assistantfinal|<\|open\|>response<\|sep\|>"

_BEFORE_ANSWER = re.compile(f"{any_of(THINKING_TAGS.values())}|{FINAL_CHANNEL}")
_AFTER_ANSWER = re.compile(any_of([*THINKING_TAGS, *END_TOKENS, "<|start|>", "<|channel|>"]))


def well_formed(text: str) -> str:
    """`text` with lone surrogates replaced, since no JSON writer or MCP transport can carry them."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def cut(text: str, limit: int) -> str:
    """At most `limit` characters: the head, a note of how much is missing, and the tail."""
    if len(text) <= limit:
        return text
    room = limit - len(_note(len(text)))
    if room < 2:
        return text[:limit]
    tail = room // 2
    return text[: room - tail] + _note(len(text) - room) + text[-tail:]


def _note(missing: int) -> str:
    return f"\n[... {missing} characters cut ...]\n"


def without_thinking(text: str) -> str:
    """The answer in model text: no thinking, commentary or end token. Thinking need not open, or close."""
    start = 0
    for before in _BEFORE_ANSWER.finditer(text):
        start = before.end()
    answer = without_end_tokens(text[start:])
    return _AFTER_ANSWER.split(answer, maxsplit=1)[0]


def final_answer(text: str) -> str:
    """What a reply with no call submits: its text less thinking, and less the tags that mark an answer."""
    answer = without_thinking(text)
    for opening, closing in _ANSWER_TAGS.items():
        if answer.count(opening) == 1:  # Several are a list of guesses, and stay one.
            answer = answer.partition(opening)[2].partition(closing)[0]
    return answer.strip()


def without_end_tokens(text: str) -> str:
    """`text` less the end tokens at its end. One that stands within it may be part of a call."""
    tokens = END_TOKENS if "<s>" in text else (*END_TOKENS, MISTRAL_END)
    end = len(text)
    while True:
        last = end
        while last and text[last - 1].isspace():
            last -= 1
        if not text.endswith(tokens, 0, last):
            return text[:end]
        end = last - next(len(token) for token in tokens if text.endswith(token, 0, last))
