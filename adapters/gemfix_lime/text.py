"""Texts: an absent word is deleted or masked, as lime's explainer is set to do."""

import json
from itertools import accumulate
from typing import Any

import numpy as np
from lime.lime_text import IndexedCharacters, IndexedString, LimeTextExplainer, TextDomainMapper

from gemfix_lime.explanation import ShapleyExplanation
from gemfix_lime.instance import RenderedGame, RenderedInstance
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import Game

TEXTS_PER_CALL = 256


class TextInstance(RenderedInstance):
    lime_type = LimeTextExplainer

    def read(self, data: Any) -> None:
        if not isinstance(data, str):
            raise TypeError(f"Expected one text as a string, got {type(data).__name__}.")
        lime = self.explainer
        removal = {"bow": lime.bow, "mask_string": lime.mask_string}
        if lime.char_level:
            self.words = IndexedCharacters(data, **removal)
        else:
            self.words = IndexedString(data, split_expression=lime.split_expression, **removal)
        self.words.inverse_vocab = list(map(str, self.words.inverse_vocab))  # not NumPy strings
        self.ids = list(range(self.words.num_words()))

    def render(self, coalitions: Masks) -> list[str]:
        absent = map(np.flatnonzero, ~coalitions)
        return [self.words.inverse_removing(ids) if len(ids) else self.words.raw for ids in absent]

    def describe(self, coalition: Masks) -> str:
        return f"the text {self.render(coalition[None])[0][:1000]!r}"

    def game(self, labels: list[int]) -> Game:
        words = self.words
        background = "words deleted" if words.bow else f"words replaced by {words.mask_string!r}"
        return RenderedGame(
            self, labels, background, names=words.inverse_vocab, batch_size=TEXTS_PER_CALL
        )

    def explanation(self, prediction: Floats) -> ShapleyExplanation:
        mapper = VerbatimTextMapper(self.words)
        return ShapleyExplanation(mapper, prediction, self.class_names(len(prediction)))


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
