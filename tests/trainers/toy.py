"""A tokenizer with the parts of Hugging Face's that the token path uses, so that these tests need no torch.

The same path meets real tokenizers and chat templates in installed/test_trl.py.
"""

import re

import jinja2

from tests.trainers.scripts import turn_of

START, END, PAD, PARIS, PA, RIS = range(0x110000, 0x110006)
PIECES = {START: "<|im_start|>", END: "<|im_end|>", PAD: "<|pad|>", PARIS: "paris", PA: "pa", RIS: "ris"}

CHATML = (
    "{% if tools %}TOOLS {{ tools | tojson }}{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n{{ begin }}"
)
TRIMS = CHATML.replace("m.content", "m.content | trim")
DROPS_THINKING = CHATML.replace("m.content", "m.content.split('</think>')[-1]")


class Special(str):
    special = True


class Tokenizer:
    eos_token_id, pad_token_id = END, PAD
    added_tokens_decoder = {number: Special(PIECES[number]) for number in (START, END, PAD)}

    def __init__(self, chat_template=CHATML):
        self.chat_template = chat_template

    def apply_chat_template(self, messages, **variables):
        return jinja2.Template(self.chat_template).render(messages=messages, **variables)

    def encode(self, text, add_special_tokens):
        numbers = {piece: number for number, piece in PIECES.items()}
        pieces = re.findall("|".join([*map(re.escape, numbers), "."]), text, re.DOTALL)
        return [numbers.get(piece) or ord(piece) for piece in pieces]

    def decode(self, ids, **_):
        return "".join(PIECES.get(number) or chr(number) for number in ids)


def ids_of(text):
    return Tokenizer().encode(text, False)


def text_of(ids):
    return Tokenizer().decode(ids)


def replying(*replies):
    """A sampler that gives these replies in turn: ids as they are, and text with an end token."""

    def sample(prompt):
        reply = replies[turn_of(text_of(prompt))]
        ids = [*ids_of(reply), END] if isinstance(reply, str) else reply
        return ids, [-(place + 1) / 8 for place in range(len(ids))]

    return sample


def in_batches(*samplers):
    """A batched sampler. Episodes must all end on the same turn, or the earlier in the list later."""
    return lambda prompts: [sample(prompt) for sample, prompt in zip(samplers, prompts, strict=False)]
