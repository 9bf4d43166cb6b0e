"""Texts: an absent word or segment is deleted or masked, as lime's explainer is set to do."""

import json
from itertools import accumulate
from typing import Any

import numpy as np
from lime.lime_text import IndexedCharacters, IndexedString, LimeTextExplainer, TextDomainMapper

from gemfix_lime.explanation import UNLISTED, ShapleyExplanation
from gemfix_lime.instance import Instance
from gemfix_plugins.arrays import Indices, Masks
from gemfix_plugins.games import Example, Imputer, Model
from gemfix_plugins.text import SegmentImputer, for_each_text

TEXTS_PER_CALL = 256
_LIMES_MASK = "UNKWORDZ"


class WordRemoval(Imputer):
    """Its examples are lime's indexed strings, which delete or mask their own words."""

    pads = True

    def impute(self, example: Any, coalitions: Masks, draws: Indices) -> list[str]:
        absent = map(np.flatnonzero, ~coalitions)
        return [example.inverse_removing(ids) if len(ids) else example.raw for ids in absent]

    def rows_per_call(self, example: Any) -> int:
        return TEXTS_PER_CALL

    def describe(self, inputs: list[str]) -> str:
        return f"the text {inputs[0][:1000]!r}"


class IndexedSegments:
    """What lime's results ask of an indexed string, with segments for its words."""

    def __init__(self, imputer: SegmentImputer) -> None:
        self.raw, self.spans = imputer.text, imputer.spans

    def raw_string(self) -> str:
        return self.raw

    def num_words(self) -> int:
        return len(self.spans)

    def word(self, segment: int) -> str:
        return self.raw[slice(*self.spans[segment])]

    def string_position(self, segment: int) -> Indices:
        return np.array(self.spans[segment][:1])


class TextInstance(Instance):
    lime_type = LimeTextExplainer
    _segments: SegmentImputer | None = None

    def read(self, data: Any) -> None:
        if not isinstance(data, str):
            raise TypeError(f"Expected one text as a string, got {type(data).__name__}.")
        lime = self.explainer
        removal = {"bow": lime.bow, "mask_string": lime.mask_string}
        if (segments := self.options["text_segments"]) is not None:
            mask = "" if lime.bow else _LIMES_MASK if lime.mask_string is None else lime.mask_string
            self._segments = SegmentImputer(data, for_each_text(segments, 1)[0], mask)
            self.example, self.untouched = IndexedSegments(self._segments), [data]
            self.names, removable = self._segments.names, self._segments.removable
            self.ids = np.where(removable, removable.cumsum() - 1, UNLISTED).tolist()
            return
        if lime.char_level:
            words = IndexedCharacters(data, **removal)
        else:
            words = IndexedString(data, split_expression=lime.split_expression, **removal)
        self.names = words.inverse_vocab = list(map(str, words.inverse_vocab))  # not NumPy strings
        self.example, self.untouched, self.ids = words, [data], list(range(words.num_words()))

    def own_example(self, model: Model) -> Example:
        if self._segments:
            return self.example_with(model, self._segments)
        words = self.example
        background = "words deleted" if words.bow else f"words replaced by {words.mask_string!r}"
        return self.example_with(model, WordRemoval(), background)

    def explanation(self) -> ShapleyExplanation:
        return ShapleyExplanation(
            VerbatimTextMapper(self.example), self.prediction, self.class_names
        )


class VerbatimTextMapper(TextDomainMapper):
    """Shows the text as it is. lime's own turns ``<``, ``>`` and ``&`` into bars."""

    def visualize_instance_html(
        self,
        exp: list[tuple[int, float]],
        label: int,
        div_name: str,
        exp_object_name: str,
        text: bool = True,
        opacity: bool = True,
    ) -> str:
        if not text:
            return ""
        words = self.indexed_string
        # JavaScript counts a character beyond 16 bits, such as an emoji, twice.
        offsets = list(accumulate((1 + (ord(char) > 0xFFFF) for char in words.raw), initial=0))
        marks = [
            (words.word(player), offsets[start], weight)
            for player, weight in exp
            for start in words.string_position(player).ravel().astype(int)
        ]
        shown = json.dumps([marks, int(label), words.raw])[1:-1]
        return f"{exp_object_name}.show_raw_text({shown}, {div_name}, {json.dumps(opacity)});"
