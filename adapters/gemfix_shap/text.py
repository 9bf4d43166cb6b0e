"""shap's Text masker as an imputer whose features are tokens."""

import copy
import unicodedata
from functools import partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import shap
from shap.utils import safe_isinstance

from gemfix_plugins.arrays import Indices, Masks
from gemfix_plugins.games import Imputer

TEXTS_PER_CALL = 32


class TextImputer(Imputer):
    """Masks tokens as shap does, but cuts them from the text itself, so the rest stays as it is.

    Attributes
    ----------
    tokens
        Pieces that join up to the text. A character split over tokens belongs to the first.
    """

    pads = True

    def __init__(self, masker: Any, text: str, offsets: list[Any]) -> None:
        self.mask_token, self.collapses = masker.mask_token, masker.collapse_mask_token
        self.tokens = _cut(text, offsets)
        separator = getattr(masker.tokenizer, "sep_token", None)
        self._maskable = np.array([token not in ("", separator) for token in self.tokens], bool)

    @classmethod
    def of(cls, masker: Any, text: Any) -> "TextImputer | None":
        """``None`` for a masker that gives ids, masks its own way, or cannot place its tokens."""
        if not isinstance(text, str):
            raise TypeError(f"The Text masker needs strings, got {text!r}. Fill or drop gaps.")
        if (
            masker.output_type != "string"
            or type(masker).__call__ is not shap.maskers.Text.__call__
        ):
            return None
        try:
            offsets = masker.tokenizer(text, return_offsets_mapping=True).get("offset_mapping")
        except (NotImplementedError, TypeError):
            return None
        return None if offsets is None else cls(masker, text, offsets)

    @property
    def description(self) -> str:
        return f"tokens replaced by {self.mask_token!r}"

    def impute(self, example: str, coalitions: Masks, draws: Indices) -> np.ndarray:
        return as_texts([self._render(example, ~mask & self._maskable) for mask in coalitions])

    def feature_names(self, example: str) -> list[str]:
        return self.tokens

    def differs(self, example: str, draws: Indices) -> Masks:
        return self._maskable[None]

    def rows_per_call(self, example: str) -> int:
        return TEXTS_PER_CALL

    def describe(self, inputs: np.ndarray) -> str:
        return f"the text {str(inputs[0])[:1000]!r}"

    def _render(self, text: str, absent: Masks) -> str:
        if not absent.any():
            return text
        rendered, pieces = (
            "",
            filter(lambda p: p[1], zip(absent.tolist(), self.tokens, strict=True)),
        )
        for is_absent, run in groupby(pieces, lambda piece: piece[0]):
            tokens = [token for _, token in run]
            if not is_absent:
                rendered += "".join(tokens)
                continue
            count = 1 if self.collapses or not self.mask_token else len(tokens)
            rendered += " " * bool(rendered[-1:].strip()) + " ".join([self.mask_token] * count)
        return rendered


def as_texts(texts: list[str]) -> np.ndarray:
    """shap gives models an array of strings, which would drop a last null character."""
    return np.array(texts, object if any(text.endswith("\0") for text in texts) else str)


def _cut(text: str, offsets: list[Any]) -> list[str]:
    """Each token with what follows it, up to the next. Special tokens have no span."""
    starts: dict[int, int] = {}
    covered = 0
    for token, (start, end) in enumerate(span or (0, 0) for span in offsets):
        if end > max(start, covered):
            starts[token], covered = max(start, covered) if starts else 0, end
    spans = dict(zip(starts, pairwise([*starts.values(), len(text)]), strict=True))
    return [text[slice(*spans.get(token, (0, 0)))] for token in range(len(offsets))]


def word_in(token: str) -> str:
    """A token without the space and punctuation around it, unless it is nothing else."""
    token = token.strip()
    around = "".join(char for char in token if unicodedata.category(char)[0] in "PZC")
    return token.strip(around) or token


def with_every_label(model: Any, batch_size: int | None) -> Any:
    """A pipeline scores only its top label, one text at a time, unless it is told otherwise."""
    if not isinstance(model, shap.models.TransformersPipeline):
        return model
    pipeline = model.inner_model
    if not safe_isinstance(pipeline, "transformers.pipelines.TextClassificationPipeline"):
        return model
    model, can_pad = copy.copy(model), pipeline.tokenizer.pad_token is not None
    size = (batch_size or TEXTS_PER_CALL) if can_pad else 1
    model.inner_model = partial(pipeline, top_k=None, batch_size=size)
    return model
