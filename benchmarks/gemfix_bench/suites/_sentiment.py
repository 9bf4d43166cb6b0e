"""DistilBERT's sentiment as a game over a text's tokens."""

from collections.abc import Sequence
from time import process_time

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
BATCH = 32


class Sentiment:
    """The probability that a text is positive, with absent tokens masked.

    Each input reaches the network once. `spared` adds up the CPU seconds that the repeats would
    have taken, so that a method can be charged for them.
    """

    def __init__(self) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.network = AutoModelForSequenceClassification.from_pretrained(MODEL)
        self.known: dict[tuple[int, ...], tuple[float, float]] = {}
        self.spared = 0.0

    def tokens(self, text: str) -> Indices:
        """With the two special tokens at the ends, which are no players."""
        return np.array(self.tokenizer.encode(text))

    def __call__(self, tokens: Indices, coalitions: Masks) -> Floats:
        kept = np.pad(coalitions, [(0, 0), (1, 1)], constant_values=True)
        inputs = list(map(tuple, np.where(kept, tokens, self.tokenizer.mask_token_id).tolist()))
        new = [each for each in dict.fromkeys(inputs) if each not in self.known]
        for start in range(0, len(new), BATCH):
            self._learn(new[start : start + BATCH])
        positive, seconds = np.transpose([self.known[each] for each in inputs])
        self.spared += seconds.sum() - sum(self.known[each][1] for each in new)
        return positive

    def _learn(self, inputs: Sequence[tuple[int, ...]]) -> None:
        import torch

        started = process_time()
        with torch.inference_mode():
            positive = self.network(torch.tensor(inputs)).logits.double().softmax(1)[:, 1]
        seconds = (process_time() - started) / len(inputs)
        self.known |= {
            each: (p, seconds) for each, p in zip(inputs, positive.tolist(), strict=True)
        }
