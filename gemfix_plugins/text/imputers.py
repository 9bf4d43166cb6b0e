"""Delete or mask parts of a text, and leave the rest as it is."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import regex

from gemfix_plugins.arrays import Indices, Masks
from gemfix_plugins.games import Imputer
from gemfix_plugins.text.boundaries import Span, has_content, is_unspaced
from gemfix_plugins.text.spans import Segments, spans_of

TEXTS_PER_CALL = 32

_IN_WORD = regex.compile(r"\w")
_WANTS_SPACE_AFTER = regex.compile(r"[\w.!?,;:)]")


class Part(NamedTuple):
    """Some of an imputed text, and where it starts in the example unless it is a stand-in."""

    text: str
    start: int | None = None


class TextImputer(Imputer):
    """For one text, whose features are `pieces` that join up to it.

    Attributes
    ----------
    names, removable
        What each piece is called, and whether it can be absent. The others get zero at no cost.
    as_batch
        Turns a list of strings into what the host's models take.
    """

    pads = True
    pieces: list[str]
    names: list[str]
    removable: Masks
    as_batch: Callable[[list[str]], Any] = list

    @abstractmethod
    def parts(self, absent: Masks) -> list[Part]:
        """The text without some removable pieces."""

    def impute(self, example: Any, coalitions: Masks, draws: Indices) -> Any:
        each = map(self.parts, ~coalitions & self.removable)
        return self.as_batch(["".join(part.text for part in parts) for parts in each])

    def feature_names(self, example: Any) -> list[str]:
        return self.names

    def differs(self, example: Any, draws: Indices) -> Masks:
        return self.removable[None]

    def rows_per_call(self, example: Any) -> int:
        return TEXTS_PER_CALL

    def describe(self, inputs: Any) -> str:
        return f"the text {str(inputs[0])[:1000]!r}"


class SegmentImputer(TextImputer):
    """Each segment is a piece, and so is any text between them that has words.

    Parameters
    ----------
    mask
        What stands in for an absent segment. The empty string deletes it.
    collapses
        Whether absent neighbours share one mask.

    Examples
    --------
    >>> text = "Why? It rained. It was late."
    >>> imputer = SegmentImputer(text, [(5, 15), (16, 28)], "...")
    >>> imputer.pieces
    ['Why? ', 'It rained. ', 'It was late.']
    >>> imputer.impute(text, np.array([[False, False, True]]), np.array([0]))
    ['Why? ... It was late.']
    """

    def __init__(
        self, text: str, segments: Segments, mask: str = "", collapses: bool = False
    ) -> None:
        if not isinstance(mask, str):
            raise TypeError(f'The mask token must be a string, or "" to delete, got {mask!r}.')
        self.text, self.mask, self.collapses = text, mask, collapses
        self.spans = spans_of(text, segments)
        self._kind = segments if isinstance(segments, str) else None
        edges = [0, *(edge for span in self.spans for edge in span), len(text)]
        gaps = zip(edges[::2], edges[1::2], strict=True)
        fixed = [gap for gap in gaps if has_content(text[slice(*gap)])]
        fixed = [(0, len(text))] if text and not self.spans else fixed
        shown = sorted([*self.spans, *fixed])
        cuts = [0, *(start for start, _ in shown[1:]), len(text)] if shown else []
        self.pieces = [text[start:end] for start, end in pairwise(cuts)]
        self.names = [text[start:end].strip() for start, end in shown]
        self.removable = np.isin([start for start, _ in shown], [start for start, _ in self.spans])

    @property
    def description(self) -> str:
        removal = f"replaced by {self.mask!r}" if self.mask else "deleted"
        return f"{self._kind or 'segments'} {removal}"

    def parts(self, absent: Masks) -> list[Part]:
        text, parts, kept_from = self.text, list[Part](), 0
        for start, end in self._holes(absent):
            kept, stand_in = text[kept_from:start], self._stand_in(text[start:end])
            parts += [part for part in (Part(kept, kept_from), Part(stand_in)) if part.text]
            before = parts[-1].text[-1] if parts else " "
            if _would_join(before, text[end - 1], text[end : end + 1]):
                parts.append(Part(" "))
            # A word or a sentence takes its space along, or a model could count the missing ones.
            is_doubled = self._kind and before.isspace() and text[end : end + 1] == " "
            kept_from = end + bool(is_doubled)
        return [*parts, Part(text[kept_from:], kept_from)]

    def _holes(self, absent: Masks) -> list[Span]:
        """The absent spans, with neighbours merged where one stand-in serves both."""
        holes: list[Span] = []
        for at in np.flatnonzero(absent[self.removable]):
            start, end = self.spans[at]
            if holes and self._are_one(self.text[holes[-1][1] : start]):
                start, _ = holes.pop()
            holes.append((start, end))
        return holes

    def _are_one(self, between: str) -> bool:
        return self.collapses and not between.strip(" ") if self.mask else not between

    def _stand_in(self, removed: str) -> str:
        """The mask, inside any white space at the ends of what it replaces."""
        core = removed.strip()
        return removed.replace(core, self.mask, 1) if self.mask and core else self.mask


def _would_join(before: str, last_removed: str, after: str) -> bool:
    """Whether a word that began after the removed text would now run on from the one before."""
    begins_word = _IN_WORD.match(after) and not _IN_WORD.match(last_removed)
    return bool(begins_word and _WANTS_SPACE_AFTER.match(before) and not is_unspaced(after))
