"""The log-probability of each token of an answer, after each of many prompts."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import log_expit
from torch import Tensor, nn

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.checks import epsilon_of
from gemfix_plugins.threads import lock_for
from gemfix_transformers.prefix_tree import PrefixTree

TOKENS_ON_CPU, TOKENS_ON_ACCELERATOR = 256, 2048

Sequences = list[list[int]]
"""Each prompt's ids, followed for a causal model by the answer's but for the last."""

Route = Callable[[Sequences], Floats]

_paused: dict[int, tuple[int, list[nn.Module]]] = {}
"""For each model in `evaluating`: how many calls use it, and the parts that were training."""


@dataclass(eq=False)
class Scorer:
    """Scores a fixed answer by teacher forcing. `padded` and `shared` are two routes to it.

    Attributes
    ----------
    answer
        Its token ids.
    opening
        For a model with an encoder, the ids that its decoder reads before the answer.
    is_probability
        Whether `outputs` are probabilities, followed by the whole answer's.
    tokens_per_call
        About the most tokens in one call of the model.
    notes
        For the result's context.
    """

    model: Any
    tokenizer: Any
    device: torch.device
    answer: list[int]
    opening: list[int] = field(default_factory=list)
    is_probability: bool = False
    tokens_per_call: int | None = None
    notes: list[str] = field(default_factory=list)

    def sequence(self, prompt: Any) -> list[int]:
        """The ids that the model reads: the prompt's, and then the answer's."""
        if isinstance(prompt, Mapping):
            prompt = prompt["input_ids"]
        with lock_for(self.tokenizer):
            ids = self.tokenizer.encode(prompt) if isinstance(prompt, str) else prompt[0].tolist()
        sequence = (ids or [self._start()]) + ([] if self.opening else self.answer[:-1])
        if len(sequence) > (most := getattr(self._config, "max_position_embeddings", np.inf)) > 0:
            raise ValueError(
                f"A prompt of {len(ids):,} tokens and the answer of {len(self.answer):,} do not "
                f"fit the model's {most:,} positions. Shorten the prompt, its baselines or the "
                "target."
            )
        return sequence

    def outputs(self, log_probabilities: Floats) -> Floats:
        if not self.is_probability:
            return log_probabilities
        return np.exp(np.c_[log_probabilities, log_probabilities.sum(1)])

    def alone(self, prompt: Any) -> tuple[Floats, Floats]:
        """One prompt's log-probabilities from a plain call, and their logits' half-precision error.

        A prompt that is a mapping, as with an image, passes its other entries on to the model.
        """
        others = prompt if isinstance(prompt, Mapping) else {}
        logits = self._answer_logits([self.sequence(prompt)], others)[0]
        largest = logits.amax(-1).abs().cpu().double().numpy()
        epsilon = max(epsilon_of(logits), epsilon_of(self.model))
        return _log_probabilities(logits, self.answer), epsilon / 2 * largest

    def padded(self, sequences: Sequences) -> Floats:
        """In batches of like length. Any causal model takes these, and needs no pad token."""
        scores = np.empty((len(sequences), len(self.answer)))
        waiting = sorted(range(len(sequences)), key=lambda at: -len(sequences[at]))
        while waiting:
            size = max(self._tokens_per_call // len(sequences[waiting[0]]), 1)
            batch, waiting = waiting[:size], waiting[size:]
            logits = self._answer_logits([sequences[at] for at in batch], {})
            scores[batch] = [_log_probabilities(own, self.answer) for own in logits]
        return scores

    @torch.no_grad()
    def shared(self, sequences: Sequences) -> Floats:
        """Along a prefix tree, if the model allows it for sequences so long."""
        if max(map(len, sequences)) > self.longest_shared:
            return self.padded(sequences)
        tree = PrefixTree.of(sequences, len(self.answer))
        scores, tokens = np.empty(tree.tails.size), np.tile(self.answer, len(sequences))
        for wanted, logits in tree.logits(self.model, self._tokens_per_call):
            scores[wanted] = _log_probabilities(logits, tokens[wanted].tolist())
        return scores.reshape(tree.tails.shape)

    @cached_property
    def longest_shared(self) -> float:
        """The longest sequence that may go in a tree, whose mask replaces the model's own.

        That is a sliding window's length, and zero for a model with an encoder or a recurrent
        state, or whose attention is not transformers' standard one.
        """
        if self.opening or not getattr(self.model, "_supports_attention_backend", False):
            return 0
        if self._config._attn_implementation not in ("sdpa", "eager"):
            return 0
        from transformers import cache_utils

        return min(
            layer.sliding_window
            if type(layer) is cache_utils.DynamicSlidingWindowLayer
            else (np.inf if type(layer) is cache_utils.DynamicLayer else 0)
            for layer in cache_utils.DynamicCache(config=self.model.config).layers
        )

    @property
    def _config(self) -> Any:
        config = getattr(self.model, "config", None)
        return getattr(config, "text_config", config)

    @property
    def _tokens_per_call(self) -> int:
        default = TOKENS_ON_CPU if self.device.type == "cpu" else TOKENS_ON_ACCELERATOR
        return self.tokens_per_call or default

    def _start(self) -> int:
        """The first token of an answer needs one before it."""
        for name in ("bos_token_id", "eos_token_id"):
            if (token := getattr(self.tokenizer, name, None)) is not None:
                self.notes.append(f"An empty prompt was read as the tokenizer's {name[:3]} token.")
                return token
        raise ValueError(
            "With its features absent the prompt is empty, and the tokenizer has no bos or eos "
            "token to start from. Put some fixed text in the template, or pass baselines."
        )

    @torch.no_grad()
    def _answer_logits(self, sequences: Sequences, others: Mapping[str, Any]) -> Tensor:
        """``(sequences, answer, vocabulary)``, from one call.

        Padding goes on the right, whatever the tokenizer prefers. No real token attends to it
        there, and each keeps its position.
        """
        lengths = torch.tensor(list(map(len, sequences)), device=self.device)
        longest, shortest, size = int(lengths.max()), int(lengths.min()), len(self.answer)
        ids = [sequence + sequence[-1:] * (longest - len(sequence)) for sequence in sequences]
        arguments = {
            **others,
            "input_ids": torch.tensor(ids, device=self.device),
            "attention_mask": (torch.arange(longest, device=self.device) < lengths[:, None]).long(),
        }
        if self.opening:
            read = torch.tensor([self.opening + self.answer[:-1]] * len(ids), device=self.device)
            return self.model(**arguments, decoder_input_ids=read).logits[:, -size:]
        savings = {"logits_to_keep": longest - shortest + size, "use_cache": False}
        taken = inspect.signature(self.model.forward).parameters
        arguments |= {name: value for name, value in savings.items() if name in taken}
        logits = self.model(**arguments).logits.flatten(1, -2)
        from_end = lengths[:, None] - longest + torch.arange(-size, 0, device=self.device)
        return logits[torch.arange(len(ids))[:, None], from_end.to(logits.device)]


@contextmanager
def evaluating(model: Any) -> Iterator[bool]:
    """Without dropout. Gives whether any part of the model was in training mode.

    Threads may share the model, so the last one to leave puts it back.
    """
    key, modules = id(model), model.modules() if isinstance(model, nn.Module) else ()
    with lock_for(_paused):
        users, training = _paused.get(key) or (0, [part for part in modules if part.training])
        _paused[key] = users + 1, training
        for module in training:
            module.training = False
    try:
        yield bool(training)
    finally:
        with lock_for(_paused):
            if users := _paused.pop(key)[0] - 1:
                _paused[key] = users, training
            else:
                for module in training:
                    module.training = True


def _log_probabilities(logits: Tensor, tokens: list[int]) -> Floats:
    """Against the other tokens alone, and in single precision at least, so that a token that is
    all but certain keeps its odds."""
    wide = logits.to(torch.promote_types(logits.dtype, torch.float32), copy=True)
    own = wide[range(len(tokens)), tokens]
    wide[range(len(tokens)), tokens] = -torch.inf
    return log_expit((own - wide.logsumexp(-1)).cpu().double().numpy())
