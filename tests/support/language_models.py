"""Tiny untrained language models, and a tokenizer with one token per letter."""

import string

import tokenizers
import torch
import transformers

LETTERS = ["<s>", "?", " ", *string.ascii_lowercase]
_SIZES = {"vocab_size": len(LETTERS), "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
_LLAMA = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 64,
}
CONFIGS = {
    "llama": _LLAMA,  # rotary positions
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 64},  # absolute ones
    "mistral": _LLAMA | {"sliding_window": 12},
    "bloom": {"hidden_size": 16, "n_layer": 2, "n_head": 2},  # a bias by distance
}


def tokenizer(**options):
    """It has no pad token, and adds none of its own to a text."""
    letters = tokenizers.Tokenizer(
        tokenizers.models.BPE({letter: at for at, letter in enumerate(LETTERS)}, [], unk_token="?")
    )
    letters.decoder = tokenizers.decoders.Fuse()
    options = {"bos_token": "<s>"} | options
    return transformers.PreTrainedTokenizerFast(tokenizer_object=letters, **options)


def language_model(kind="llama", **settings):
    settings = _SIZES | CONFIGS.get(kind, {}) | {"initializer_range": 0.4} | settings
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **settings)
        return transformers.AutoModelForCausalLM.from_config(config).eval()
