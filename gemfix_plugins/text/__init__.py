"""Texts for every host: where their words and sentences are, and how they go absent.

For a text, ``segments=`` in shap and lime takes any of these.

``"sentences"``
    They end at any script's full stop, and at a line break unless a lower-case letter follows.
    Decimals, initials and common English abbreviations end none.
``"words"``
    Words, numbers and emoji, by Unicode's word boundaries. Punctuation stays. Chinese and Thai need
    a dictionary, so pass a function for more than single characters.
``[(start, end), ...]``
    These slices of the text, which must not overlap.
``["a passage", ...]``
    These pieces, each at its first place after the one before.
A list of such lists
    One for each text.
A function of the text
    The spans or pieces that it returns, such as ``str.splitlines``.

Text outside the segments stays as it is. Where it has words, it is an entry of the result that is
zero and costs nothing, so the entries join up to the text; ``result.covered`` gives the positions
of the segments. Where a deletion would join two words, a space parts them. ``"sentences"`` and
``"words"`` take their following space along.
"""

from gemfix_plugins.text.imputers import Part, SegmentImputer, TextImputer
from gemfix_plugins.text.spans import Segments, for_each_text

__all__ = ["Part", "SegmentImputer", "Segments", "TextImputer", "for_each_text"]
