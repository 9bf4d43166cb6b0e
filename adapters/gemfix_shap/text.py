"""shap's Text masker as an imputer whose features are tokens, or the user's segments."""

import unicodedata
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np
import shap

from gemfix_plugins.arrays import Masks
from gemfix_plugins.text import Part, SegmentImputer, TextImputer


class TokenImputer(TextImputer):
    """Masks tokens as shap does, but cuts them from the text itself, so the rest stays as it is.

    A character that is split over tokens belongs to the first.
    """

    def __init__(self, masker: Any, text: str, offsets: list[Any], mask: str) -> None:
        self.text, self.mask, self.collapses = text, mask, masker.collapse_mask_token
        self.pieces = _cut(text, offsets)
        self.names = list(map(word_in, self.pieces))
        separator = getattr(masker.tokenizer, "sep_token", None)
        self.removable = np.array([token not in ("", separator) for token in self.pieces], bool)
        starts = accumulate(map(len, self.pieces), initial=0)
        self._placed = list(map(Part, self.pieces, starts))

    @property
    def description(self) -> str:
        return f"tokens replaced by {self.mask!r}" if self.mask else "tokens deleted"

    def parts(self, absent: Masks) -> list[Part]:
        if not absent.any():  # a text of white space may have no token
            return [Part(self.text, 0)]
        parts: list[Part] = []
        tokens = (pair for pair in zip(absent.tolist(), self._placed, strict=True) if pair[1].text)
        for is_absent, run in groupby(tokens, lambda pair: pair[0]):
            placed = [part for _, part in run]
            if is_absent:
                count = 1 if self.collapses or not self.mask else len(placed)
                space = " " * bool(parts and parts[-1].text[-1:].strip())
                placed = [Part(space + " ".join([self.mask] * count))]
            parts += placed
        return parts


def text_imputer(masker: Any, text: Any, segments: Any, mask: str | None) -> TextImputer | None:
    """``None`` for a masker that gives ids, masks its own way, or cannot place its tokens."""
    if not isinstance(text, str):
        raise TypeError(f"The Text masker needs strings, got {text!r}. Fill or drop gaps.")
    is_plain = (
        masker.output_type == "string" and type(masker).__call__ is shap.maskers.Text.__call__
    )
    imputer: TextImputer
    if is_plain and segments is not None:
        imputer = SegmentImputer(
            text, segments, _mask_for(masker, segments, mask), masker.collapse_mask_token
        )
    elif is_plain and (offsets := _offsets(masker.tokenizer, text)) is not None:
        imputer = TokenImputer(masker, text, offsets, masker.mask_token if mask is None else mask)
    elif segments is None and mask is None:
        return None
    else:
        raise TypeError(
            "segments= and mask_token= need shap's own Text masker with strings as its output, "
            "and for tokens a fast tokenizer."
        )
    imputer.as_batch = as_texts
    return imputer


def _mask_for(masker: Any, segments: Any, given: str | None) -> str:
    """One mask token stands for a word. For a passage it is used only if the user chose it."""
    if given is not None:
        return given
    is_words = isinstance(segments, str) and segments == "words"
    return masker.mask_token if is_words or masker.input_mask_token is not None else ""


def _offsets(tokenizer: Any, text: str) -> list[Any] | None:
    try:
        return tokenizer(text, return_offsets_mapping=True).get("offset_mapping")
    except (NotImplementedError, TypeError):
        return None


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
