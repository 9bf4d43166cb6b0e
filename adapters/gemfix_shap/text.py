"""shap's Text masker as a game whose players are tokens."""

import copy
import unicodedata
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import shap
from shap.maskers._text import SimpleTokenizer
from shap.utils import safe_isinstance

from gemfix_plugins.arrays import Indices, Masks
from gemfix_shap.masking import MaskerGame
from gemfix_shap.options import Options

TEXTS_PER_CALL = 32


class TextGame(MaskerGame):
    def __init__(self, masker: Any, model: Any, args: tuple[Any, ...], options: Options) -> None:
        (text,) = args
        if not isinstance(text, str):
            raise TypeError(f"The Text masker needs strings, got {text!r}. Fill or drop gaps.")
        masker = copy.copy(masker)  # it caches the last text
        if type(masker.tokenizer) is SimpleTokenizer:
            masker.tokenizer, masker._s = _WholeTextTokenizer(masker.tokenizer.split_pattern), None
        has_tokens = len(masker.tokenizer(text)["input_ids"]) > 0
        self.tokens: list[str] = masker.token_segments(text)[0] if has_tokens else []
        model = _with_every_label(model, options.batch_size or TEXTS_PER_CALL)
        super().__init__(masker, model, args, options)

    def shown(self) -> list[np.ndarray]:
        return [np.array(self.tokens, str)]

    def _mask(self, masks: Masks) -> tuple[Sequence[Any], Indices]:
        if not self.tokens:
            return [np.array(self.args * len(masks))], np.ones(len(masks), np.intp)
        return super()._mask(masks)

    def _mask_shapes(self) -> list[tuple[int, ...]]:
        return [(len(self.tokens),)]

    def _assign_players(self, options: Options) -> tuple[Indices, Sequence[Any]]:
        return np.arange(len(self.tokens)), [_word_in(token) for token in self.tokens]

    def _varying(self) -> Masks:
        return super()._varying() if self.tokens else np.zeros(0, bool)

    def _default_batch_size(self) -> int:
        return TEXTS_PER_CALL

    def _background(self) -> str:
        return f"tokens replaced by {self.masker.mask_token!r}"


class _WholeTextTokenizer(SimpleTokenizer):
    """shap's tokenizer drops what follows the last word, so the model would never see a "!"."""

    def __call__(self, text: str, return_offsets_mapping: bool = True) -> dict[str, Any]:
        tokens = super().__call__(text)
        if offsets := tokens["offset_mapping"]:
            offsets[-1] = (offsets[-1][0], len(text))
        return tokens


def _word_in(token: str) -> str:
    """A token without the space and punctuation around it, unless it is nothing else."""
    token = token.strip()
    around = "".join(char for char in token if unicodedata.category(char)[0] in "PZC")
    return token.strip(around) or token


def _with_every_label(model: Any, batch_size: int) -> Any:
    """A pipeline scores only its top label, one text at a time, unless it is told otherwise."""
    if not isinstance(model, shap.models.TransformersPipeline):
        return model
    pipeline = model.inner_model
    if not safe_isinstance(pipeline, "transformers.pipelines.TextClassificationPipeline"):
        return model
    model = copy.copy(model)
    can_pad = pipeline.tokenizer.pad_token is not None
    model.inner_model = partial(pipeline, top_k=None, batch_size=batch_size if can_pad else 1)
    return model
