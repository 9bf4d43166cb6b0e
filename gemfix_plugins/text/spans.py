"""Read ``segments=`` for a text: a name, spans, pieces of the text, or a function giving those."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

from gemfix_plugins.text.boundaries import Span, sentences, words

Segments = str | Iterable[Any] | Callable[[str], Iterable[Any]]

_NAMED = {"sentences": sentences, "words": words}
_CHOICES = (
    'segments for a text must be "sentences", "words", spans as [(start, end), ...], pieces of '
    "the text, or a function of the text that returns spans or pieces"
)


def for_each_text(segments: Any, count: int) -> list[Any]:
    """The segments of each of `count` texts, from one setting for all or a list for each."""
    if isinstance(segments, Iterator):
        raise TypeError("segments is an iterator, which only one text could read. Pass a list.")
    if not (is_listed(segments) and any(map(_lists_segments, segments))):
        return [segments] * count
    if len(segments) != count:
        raise ValueError(f"Got segments for {len(segments)} texts, but {count} to explain.")
    return list(segments)


def spans_of(text: str, segments: Segments) -> list[Span]:
    """Checked spans, in the order of the text. Each piece is sought after the one before it."""
    if isinstance(segments, str) and segments in _NAMED:
        return _NAMED[segments](text)
    given = segments(text) if callable(segments) else segments
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{_CHOICES}. Got {given!r:.80}.")
    spans: list[Span] = []
    for entry in given:
        if not isinstance(entry, str):
            spans.append(_checked(text, entry))
        elif entry:
            spans.append(_found(text, entry, spans[-1][1] if spans else 0))
    spans.sort()
    for first, second in pairwise(spans):
        if second[0] < first[1]:
            raise ValueError(
                f"The spans {first} and {second} overlap. A character can be in only one segment."
            )
    return spans


def is_listed(thing: Any) -> bool:
    return isinstance(thing, list | tuple) or getattr(thing, "ndim", 0) > 0


def _lists_segments(entry: Any) -> bool:
    return is_listed(entry) and not any(isinstance(item, Real) for item in entry)


def _is_span(entry: Any) -> bool:
    return is_listed(entry) and len(entry) == 2 and all(isinstance(at, Integral) for at in entry)


def _checked(text: str, entry: Any) -> Span:
    if not _is_span(entry):
        raise TypeError(f"{_CHOICES}. Got the entry {entry!r:.80}.")
    start, end = map(int, entry)
    if not 0 <= start < end <= len(text):
        raise ValueError(
            f"The span {(start, end)} needs 0 <= start < end <= {len(text)}, the length of the "
            f"text {text[:40]!r}. Where texts differ, pass a list of spans for each, or a function."
        )
    return start, end


def _found(text: str, piece: str, after: int) -> Span:
    if (start := text.find(piece, after)) < 0:
        raise ValueError(
            f"The segment {piece[:80]!r} is not in the text after character {after}. Pieces must "
            "be spelled as in the text and come in its order. Or pass spans."
        )
    return start, start + len(piece)
