"""Extractive question answering: the probability that a context gives one answer."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.threads import lock_for
from gemfix_shap.language.networks import as_array, forward, require_offsets

# As in transformers' own pipeline.
_WINDOW, _OVERLAP, _LONGEST_ANSWER = 384, 128, 15


class _Window(NamedTuple):
    """Of one context: each word's span, and the chances that the answer starts and ends there."""

    row: int
    spans: Indices
    starts: Floats
    ends: Floats


class Extraction:
    """The answer is known by its text, so it counts wherever a masked context still has it."""

    def __init__(
        self, network: Any, tokenizer: Any, context: str, question: str, answer: str | None
    ) -> None:
        require_offsets(tokenizer)
        self.network, self.tokenizer, self.question = network, tokenizer, question
        self.answer = self._likeliest(context) if answer is None else answer.strip()
        if not self.answer or not self.predict_proba([context])[0]:
            raise ValueError(
                f"The answer {self.answer!r} is not whole words of the context {context[:80]!r}."
            )
        self.output_names = [self.answer]

    def predict_proba(self, contexts: Sequence[str]) -> Floats:
        """In a long context, that of the window which is surest of the answer."""
        chances, length = np.zeros(len(contexts)), len(self.answer)
        for row, spans, starts, ends in self._windows(contexts):
            ending_at = dict(zip(spans[:, 1].tolist(), ends, strict=True))
            each = (
                chance * ending_at.get(start + length, 0)
                for start, chance in zip(spans[:, 0].tolist(), starts, strict=True)
                if contexts[row].startswith(self.answer, start)
            )
            chances[row] = max(chances[row], sum(each))
        return chances

    def _likeliest(self, context: str) -> str:
        found = [(0.0, "")]
        for _, spans, starts, ends in self._windows([context]):
            chances = np.tril(np.triu(np.outer(starts, ends)), _LONGEST_ANSWER - 1)
            first, last = np.unravel_index(chances.argmax(), chances.shape)
            found.append((chances.max(), context[spans[first, 0] : spans[last, 1]]))
        return max(found)[1]

    def _windows(self, contexts: Sequence[str]) -> Iterator[_Window]:
        tokenizer, texts = self.tokenizer, list(map(str, contexts))
        pair, side = [[self.question] * len(texts), texts], int(tokenizer.padding_side == "right")
        positions = getattr(self.network.config, "max_position_embeddings", _WINDOW)
        size = min(tokenizer.model_max_length, _WINDOW, positions if positions > 0 else _WINDOW)
        with lock_for(tokenizer):
            room = size - len(tokenizer(self.question, "")["input_ids"]) - 2
            if room < 2:
                raise ValueError(f"The question leaves no room for a context in {size} tokens.")
            encoded = tokenizer(
                *(pair if side else pair[::-1]),  # XLNet reads the context first
                truncation="only_second" if side else "only_first",
                max_length=size,
                stride=min(_OVERLAP, room // 2),
                return_overflowing_tokens=True,
                return_offsets_mapping=True,
            )
        outputs = forward(self.network, encoded)
        logits = np.stack([as_array(outputs.start_logits), as_array(outputs.end_logits)], axis=1)
        for at, row in enumerate(encoded["overflow_to_sample_mapping"]):
            tokens = np.flatnonzero([own == side for own in encoded.sequence_ids(at)])
            if not len(tokens):
                continue
            # The model points at its classifier token where it finds no answer.
            none = np.flatnonzero([i == tokenizer.cls_token_id for i in encoded["input_ids"][at]])
            chances = softmax(logits[at][:, np.union1d(tokens, none)], axis=1)
            chances = chances[:, np.isin(np.union1d(tokens, none), tokens)]
            words = np.array(encoded.word_ids(at))[tokens].astype(int)
            firsts = np.unique(words, return_index=True)[1]
            offsets = np.array(encoded["offset_mapping"][at])[tokens]
            spans = np.c_[offsets[firsts, 0], np.maximum.reduceat(offsets[:, 1], firsts)]
            spans[:, 0] = [end - len(texts[row][start:end].lstrip()) for start, end in spans]
            yield _Window(row, spans, *np.add.reduceat(chances, firsts, axis=1))
