"""A tokenizer's chat template, as the token path needs it: the text around a reply, and its ids."""

import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from sandgym.policies.history import Message
from sandgym.records import SetupError

# Unicode keeps these code points for a program's own use, so no template or tokenizer gives them a meaning.
_REPLY = "\ufdd0reply\ufdd0"
_SEAM = "\ufdd0seam\ufdd0"

# A fast tokenizer raises "Already borrowed" if one thread sets its padding while another encodes.
_tokenizing = threading.Lock()


class ChatTemplate:
    """Wraps a Hugging Face tokenizer. `arguments` go to its `apply_chat_template`."""

    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any] | None = None) -> None:
        self._tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # A processor holds one.
        self._arguments = dict(arguments or {})
        if not getattr(self._tokenizer, "chat_template", None):
            raise SetupError("The tokenizer needs a chat template: use an instruction-tuned model's.")
        added = self._tokenizer.added_tokens_decoder
        self._special = {str(token): number for number, token in added.items() if token.special}
        spellings = (f"{re.escape(text[0])}(?={re.escape(text[1:])})" for text in self._special if text[1:])
        self._spelled = re.compile("|".join(spellings) or "(?!)")

        asked = [{"role": "user", "content": "?"}]
        closing = self.after_reply(asked, asked).lstrip()
        closers = {number for text, number in self._special.items() if closing.startswith(text)}
        self.eos: int = self._tokenizer.eos_token_id or 0
        self.ends = closers | {self._tokenizer.eos_token_id, self._tokenizer.pad_token_id}
        """The ids that end a reply."""

    def render(self, messages: Sequence[Message], tools: list[dict[str, Any]] | None = None) -> str:
        """The prompt for the reply to `messages`. It is meant for `encode` alone."""
        guarded = [
            each if each["role"] == "assistant" else each | {"content": self._as_plain(each["content"])}
            for each in messages
        ]
        try:
            text: str = self._tokenizer.apply_chat_template(
                guarded, tools=tools, tokenize=False, add_generation_prompt=True, **self._arguments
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
            raise SetupError("The chat template leaves out the model's earlier replies.")
        return text.partition(_REPLY)[2]

    def encode(self, text: str) -> list[int]:
        with _tokenizing:
            pieces = [self._tokenizer.encode(each, add_special_tokens=False) for each in text.split(_SEAM)]
        return [number for piece in pieces for number in piece]

    def decode(self, ids: Sequence[int]) -> str:
        """Special tokens are kept, since `<tool_call>` and `<think>` are such in some vocabularies."""
        with _tokenizing:
            text: str = self._tokenizer.decode(
                list(ids), skip_special_tokens=False, clean_up_tokenization_spaces=False
            )
        return text

    def _as_plain(self, content: str) -> str:
        """Output that spells a control token is encoded in two pieces, so that it cannot forge a turn."""
        return self._spelled.sub(rf"\g<0>{_SEAM}", content)
