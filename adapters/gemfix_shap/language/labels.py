"""Pipelines that classify a whole text, asked for every label's score."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.threads import lock_for


def with_every_label(wrapped: Any, batch_size: int, settings: Mapping[str, Any]) -> Any:
    """In shap's wrapper, a pipeline scores only its top label, one text at a time."""
    pipeline, wrapped = wrapped.inner_model, copy.copy(wrapped)
    wrapped.inner_model = partial(_call, pipeline, batch_size, {**settings, "top_k": None})
    return wrapped


class ZeroShot:
    """One output for each candidate label, in the order in which they were given."""

    def __init__(self, pipeline: Any, batch_size: int, settings: Mapping[str, Any]) -> None:
        self._ask = partial(_call, pipeline, batch_size, settings)
        labels = settings.get("candidate_labels")
        if isinstance(labels, str):
            labels = [label.strip() for label in labels.split(",") if label.strip()]
        self.output_names = self._own_labels() if labels is None else list(labels)
        if not 0 < len(set(self.output_names)) == len(self.output_names):
            raise ValueError(f"Pass one or more candidate_labels, all different, got {labels}.")

    def predict_proba(self, texts: Sequence[str]) -> Floats:
        ranked = self._ask([str(text) or " " for text in texts])  # it refuses an empty text
        scores = (dict(zip(own["labels"], own["scores"], strict=True)) for own in ranked)
        return np.array([[own[label] for label in self.output_names] for own in scores])

    def _own_labels(self) -> list[str]:
        """Those that the pipeline was made with. It gives them by score, so they are sorted."""
        try:
            return sorted(self._ask([" "])[0]["labels"])
        except TypeError as error:
            raise TypeError(
                "A zero-shot pipeline needs its labels: shap.Explainer(pipeline, "
                'algorithm="gemfix", candidate_labels=["sport", "politics"]).'
            ) from error


def _call(pipeline: Any, batch_size: int, settings: Mapping[str, Any], texts: list[str]) -> Any:
    tokenizer = pipeline.tokenizer
    with lock_for(tokenizer):
        if not tokenizer.num_special_tokens_to_add():  # a network needs at least one token
            texts = [text or " " for text in texts]
        size = batch_size if tokenizer.pad_token is not None else 1
        return pipeline(texts, **{"batch_size": size, **settings})
