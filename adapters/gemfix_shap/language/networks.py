"""Run a transformers network on token ids of unequal length."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def forward(network: Any, encoded: Mapping[str, Sequence[Sequence[int]]], **options: Any) -> Any:
    """The network's output for each of the rows that `encoded` has for each argument.

    Padding on the right moves no token, so it is sound for any model and needs no pad token.
    """
    torch = sys.modules["torch"]
    lengths = np.array([len(ids) for ids in encoded["input_ids"]])
    longest, limit = int(lengths.max()), getattr(network.config, "max_position_embeddings", None)
    if limit and 0 < limit < longest:
        raise ValueError(f"The model takes {limit:,} tokens, but got {longest:,}. Cut the text.")
    pad = getattr(network.config, "pad_token_id", None) or 0
    arguments = {"attention_mask": (np.arange(longest) < lengths[:, None]).astype(np.int64)}
    for name, filler in (("input_ids", max(pad, 0)), ("token_type_ids", 0)):
        if name in encoded:
            arguments[name] = np.array(
                [[*ids, *[filler] * (longest - len(ids))] for ids in encoded[name]], np.int64
            )
    tensors = {name: torch.from_numpy(ids).to(network.device) for name, ids in arguments.items()}
    with torch.no_grad():
        return network(**tensors, **options, return_dict=True)


def as_array(tensor: Any) -> np.ndarray:
    return tensor.cpu().double().numpy()


def require_offsets(tokenizer: Any) -> None:
    if not getattr(tokenizer, "is_fast", False):
        raise TypeError(
            f"The {type(tokenizer).__name__} does not say where its tokens are in the text. Load "
            "it with use_fast=True."
        )
