"""A tokenizer's chat template, as the token path needs it: the text around a reply, and its ids."""

import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sandgym.policies.history import Message
from sandgym.records import SetupError
from sandgym.records.text import END_TOKENS

# Unicode keeps these code points for a program's own use, so no template or tokenizer gives them a meaning.
_REPLY = "\ufdd0reply\ufdd0"
_SPLIT = "\ufdd0split\ufdd0"

# A fast tokenizer raises "Already borrowed" if one thread sets its padding while another encodes.
_tokenizing = threading.Lock()


class ChatTemplate:
    """Wraps a Hugging Face tokenizer. `arguments` go to its `apply_chat_template`."""

    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any] | None = None) -> None:
        self._tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # A processor holds one.
        self._arguments = dict(arguments or {})
        if not getattr(self._tokenizer, "chat_template", None):
            raise SetupError("The tokenizer needs a chat template: use an instruction-tuned model's.")
        special = _special_tokens(self._tokenizer)
        self._special_start = _first_characters(special)
        self.eos: int = self._tokenizer.eos_token_id or 0

        question = [{"role": "user", "content": "?"}]
        after_reply = self.after_reply(question, question).lstrip()
        closers = {token_id for text, token_id in special.items() if after_reply.startswith(text)}
        # Some models end a call with another token than an answer.
        closers |= {special[token] for token in END_TOKENS if token in special}
        self.ends = closers | {self._tokenizer.eos_token_id, self._tokenizer.pad_token_id}
        """The ids that end a reply."""

    def render(self, messages: Sequence[Message], tools: list[dict[str, Any]] | None = None) -> str:
        """The prompt for the reply to `messages`. It is meant for `encode` alone."""
        escaped = [self._escape(message) for message in messages]
        try:
            text: str = self._tokenizer.apply_chat_template(
                escaped, tools=tools, tokenize=False, add_generation_prompt=True, **self._arguments
            )
        except Exception as error:
            roles = ", ".join(dict.fromkeys(each["role"] for each in messages))
            raise SetupError(f"The chat template refuses a chat of {roles} messages: {error}") from error
        return text

    def after_reply(
        self, opening: list[Message], answers: list[Message], tools: list[dict[str, Any]] | None = None
    ) -> str:
        """What the template puts between the text of one reply and the next reply."""
        text = self.render([*opening, {"role": "assistant", "content": _REPLY}, *answers], tools)
        if _REPLY not in text:
            raise SetupError(
                "The chat template leaves out the model's earlier replies, so it cannot be used for "
                "several turns."
            )
        return text.partition(_REPLY)[2]

    def encode(self, text: str) -> list[int]:
        ids: list[int] = []
        with _tokenizing:
            for piece in text.split(_SPLIT):
                ids += self._tokenizer.encode(piece, add_special_tokens=False)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        """Special tokens are kept, since `<tool_call>` and `<think>` are such in some vocabularies."""
        with _tokenizing:
            text: str = self._tokenizer.decode(
                list(ids), skip_special_tokens=False, clean_up_tokenization_spaces=False
            )
        return text

    def _escape(self, message: Message) -> Message:
        """Output that spells a control token is encoded in two pieces, so that it cannot forge a turn."""
        if message["role"] == "assistant":
            return message
        return message | {"content": self._special_start.sub(rf"\g<0>{_SPLIT}", message["content"])}


def _special_tokens(tokenizer: Any) -> dict[str, int]:
    added = tokenizer.added_tokens_decoder
    return {str(token): token_id for token_id, token in added.items() if token.special}


def _first_characters(tokens: Iterable[str]) -> re.Pattern[str]:
    """Matches the first character of each token in a text, also where two tokens overlap."""
    alternatives = []
    for token in tokens:
        if len(token) > 1:
            alternatives.append(f"{re.escape(token[0])}(?={re.escape(token[1:])})")
    never = "(?!)"
    return re.compile("|".join(alternatives) or never)
