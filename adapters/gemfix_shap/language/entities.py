"""Token classification: how likely each of a text's entities stays as other words go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import Imputer
from gemfix_plugins.results.context import distinct_names
from gemfix_plugins.text import Part, TextImputer
from gemfix_plugins.threads import lock_for
from gemfix_shap.language.networks import as_array, forward, require_offsets


@dataclass(frozen=True)
class InParts(Imputer):
    """Gives the model each text as its parts, which tell a word from another use of it."""

    texts: TextImputer
    pads = True

    def impute(self, example: str, coalitions: Masks, draws: Indices) -> list[list[Part]]:
        return list(map(self.texts.parts, ~coalitions & self.texts.removable))

    @property
    def description(self) -> str:
        return self.texts.description

    def feature_names(self, example: str) -> list[str]:
        return self.texts.names

    def differs(self, example: str, draws: Indices) -> Masks:
        return self.texts.differs(example, draws)

    def rows_per_call(self, example: str) -> int:
        return self.texts.rows_per_call(example)


class Entities:
    """One output for each entity that the pipeline finds in `text`, or one for there being none.

    It is the mean, over the entity's tokens, of the probability of its label. A token that is
    absent has none. Where tokens are grouped, ``B-LOC`` and ``I-LOC`` both count for ``LOC``.
    """

    def __init__(self, pipeline: Any, text: str, settings: Mapping[str, Any]) -> None:
        self.network, self.tokenizer = pipeline.model, pipeline.tokenizer
        require_offsets(self.tokenizer)
        with lock_for(self.tokenizer):
            found = pipeline(text, **settings) if text.strip() else []
            offsets = self.tokenizer(text, return_offsets_mapping=True)["offset_mapping"]
        labels = [label for _, label in sorted(self.network.config.id2label.items())]
        kinds = [label[2:] if label.startswith(("B-", "I-")) else label for label in labels]
        self.is_outside = np.array(labels) == "O"
        self.entities, names = [], []
        for entity in found:
            start, end, is_group = entity["start"], entity["end"], "entity_group" in entity
            label = entity["entity_group" if is_group else "entity"]
            # A token's last character is never the space that some tokenizers put before it.
            characters = [
                stop - 1 for first, stop in offsets if first < stop and start < stop <= end
            ]
            self.entities.append((characters, np.array(kinds if is_group else labels) == label))
            names.append(f"{text[start:end].strip()}: {label}")
        self.output_names = list(distinct_names(names)) or ["no entity"]

    def predict_proba(self, batch: Sequence[Sequence[Part]]) -> Floats:
        texts = ["".join(part.text for part in parts) or " " for parts in batch]
        with lock_for(self.tokenizer):
            encoded = self.tokenizer(texts, return_offsets_mapping=True)
        chances = softmax(as_array(forward(self.network, encoded).logits), axis=-1)
        rows = zip(batch, encoded["offset_mapping"], chances, strict=True)
        return np.array([self._scores(*row) for row in rows])

    def _scores(self, parts: Sequence[Part], offsets: Any, chances: Floats) -> list[float]:
        origins = [
            None if part.start is None else part.start + at
            for part in parts
            for at in range(len(part.text))
        ]
        token_at = {
            origin: token
            for token, (start, end) in enumerate(offsets)
            for origin in origins[start:end]
        }
        if not self.entities:
            return [chances[list(token_at.values())][:, self.is_outside].sum(1).min(initial=1)]
        return [
            chances[[token_at[at] for at in characters if at in token_at]][:, counts].sum()
            / max(len(characters), 1)
            for characters, counts in self.entities
        ]
