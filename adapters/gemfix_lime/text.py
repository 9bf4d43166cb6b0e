"""Texts: an absent word is deleted or masked, as lime's explainer is set to do."""

import json
from itertools import accumulate
from typing import Any

import numpy as np
from lime.lime_text import IndexedCharacters, IndexedString, LimeTextExplainer, TextDomainMapper

from gemfix_lime.explanation import ShapleyExplanation
from gemfix_lime.instance import Instance
from gemfix_plugins.arrays import Indices, Masks
from gemfix_plugins.games import Game, Imputer, Model

TEXTS_PER_CALL = 256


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


class TextInstance(Instance):
    lime_type = LimeTextExplainer

    def read(self, data: Any) -> None:
        if not isinstance(data, str):
            raise TypeError(f"Expected one text as a string, got {type(data).__name__}.")
        lime = self.explainer
        removal = {"bow": lime.bow, "mask_string": lime.mask_string}
        if lime.char_level:
            words = IndexedCharacters(data, **removal)
        else:
            words = IndexedString(data, split_expression=lime.split_expression, **removal)
        self.names = words.inverse_vocab = list(map(str, words.inverse_vocab))  # not NumPy strings
        self.example, self.untouched, self.ids = words, [data], list(range(words.num_words()))

    def own_game(self, model: Model) -> Game:
        words = self.example
        background = "words deleted" if words.bow else f"words replaced by {words.mask_string!r}"
        return self.game_with(model, WordRemoval(), background)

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
