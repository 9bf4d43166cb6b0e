"""Token sequences as a prefix tree, so that a causal model reads what they share once."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gemfix_plugins.arrays import Indices


@dataclass(frozen=True)
class PrefixTree:
    """A node per token, in depth-first order.

    Attributes
    ----------
    tokens, depths
        Each node's id, and its position in every sequence that passes through it.
    ends
        A node's descendants are the nodes after it and before its end.
    tails
        ``(sequences, tail)``: the last nodes of each sequence.
    """

    tokens: Indices
    depths: Indices
    ends: Indices
    tails: Indices

    @classmethod
    def of(cls, sequences: Sequence[list[int]], tail: int) -> Self:
        tokens, depths, ends = np.zeros((3, sum(map(len, sequences))), np.int64)
        tails, path, size = np.zeros((len(sequences), tail), np.int64), np.arange(0), 0
        previous: list[int] = []
        for at in sorted(range(len(sequences)), key=sequences.__getitem__):
            sequence = sequences[at]
            shared = _shared_length(previous, sequence)
            new = size + np.arange(len(sequence) - shared)
            tokens[new], depths[new] = sequence[shared:], np.arange(shared, len(sequence))
            path, size, previous = np.r_[path[:shared], new], size + len(new), sequence
            ends[path], tails[at] = size, path[-tail:]
        return cls(tokens[:size], depths[:size], ends[:size], tails)

    def logits(self, model: Any, tokens_per_call: int) -> Iterator[tuple[Indices, Tensor]]:
        """Some positions in the flattened `tails` and their logits, after each call of the model.

        Tree attention: a node attends to its ancestors alone. Those from earlier calls are in the
        key-value cache, which so never outgrows one sequence.
        """
        from transformers import DynamicCache

        def on_device(array: np.ndarray) -> Tensor:
            return torch.as_tensor(array, device=model.device)

        # transformers renamed the argument during its 5.x releases.
        is_renamed = "cache" in inspect.signature(model.forward).parameters
        cache, cached, tails = DynamicCache(), np.arange(0), self.tails.ravel()
        n_calls = -(-len(self.tokens) // tokens_per_call)
        for nodes in np.array_split(np.arange(len(self.tokens)), n_calls):
            keys = np.r_[cached, nodes]
            is_hidden = (nodes[:, None] < keys) | (self.ends[keys] <= nodes[:, None])
            mask = on_device(is_hidden).to(model.dtype) * torch.finfo(model.dtype).min
            wanted = np.flatnonzero((nodes[0] <= tails) & (tails <= nodes[-1]))
            output = model(
                input_ids=on_device(self.tokens[None, nodes]),
                position_ids=on_device(self.depths[None, nodes]),
                attention_mask=mask[None, None],
                use_cache=True,
                logits_to_keep=on_device(tails[wanted] - nodes[0]),
                **{"cache" if is_renamed else "past_key_values": cache},
            )
            yield wanted, output.logits[0]
            kept = np.flatnonzero(self.ends[keys] > nodes[-1] + 1)
            cached = keys[kept]
            for layer in cache.layers:
                layer.keys, layer.values = layer.keys[:, :, kept], layer.values[:, :, kept]


def _shared_length(first: list[int], second: list[int]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
