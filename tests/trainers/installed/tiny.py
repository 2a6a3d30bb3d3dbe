"""A real, tiny language model that can only say whole replies, so that random weights play real episodes."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def tiny_tokenizer(*texts):
    """Byte pairs learnt from `texts`. Any other text is spelled in bytes."""
    pairs = Tokenizer(models.BPE())
    pairs.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    pairs.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    pairs.train_from_iterator(texts, trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=pairs, eos_token="<|im_end|>", pad_token="<|pad|>", chat_template=CHATML
    )
    tokenizer.add_tokens(["<|im_start|>"], special_tokens=True)
    return tokenizer


def tiny_model(tokenizer):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokens = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    return LlamaForCausalLM(
        LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=32_768, **sizes, **tokens)
    )


def only_saying(tokenizer, replies):
    """Make each reply one token. Returns TRL's settings for sampling one of them, and then the end token."""
    tokenizer.add_tokens(replies)
    allowed = {*tokenizer.convert_tokens_to_ids(replies), tokenizer.eos_token_id}
    return {
        "max_completion_length": 2,
        "generation_kwargs": {
            "suppress_tokens": sorted({*range(len(tokenizer))} - allowed),
            "begin_suppress_tokens": [tokenizer.eos_token_id],
            "forced_eos_token_id": tokenizer.eos_token_id,
        },
    }
