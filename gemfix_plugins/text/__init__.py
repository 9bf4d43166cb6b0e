"""Texts for every host: where their words and sentences are, and how they go absent."""

from gemfix_plugins.text.imputers import Part, SegmentImputer, TextImputer
from gemfix_plugins.text.spans import Segments, for_each_text

__all__ = ["Part", "SegmentImputer", "Segments", "TextImputer", "for_each_text"]
