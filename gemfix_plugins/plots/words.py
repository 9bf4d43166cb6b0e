"""A text with its words coloured, and arcs between the words that interact."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyBboxPatch

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.plots import style
from gemfix_plugins.plots.canvas import (
    LEAST_WIDTH,
    Canvas,
    Connector,
    along,
    link_widths,
    new_canvas,
)
from gemfix_plugins.plots.passages import draw_passages
from gemfix_plugins.plots.sources import summarise_row
from gemfix_plugins.plots.summary import Summary
from gemfix_plugins.results.graph import printable
from gemfix_plugins.results.interactions import Term

_FONT = 12.0
_WIDTH = 620.0
_BOX_HEIGHT = 20.0
_PADDING, _SPACE, _LINE_GAP = 4.0, 3.0, 6.0
_ARC_STEP, _RAIL_STEP = 19.0, 16.0
_NUMBER_WIDTH, _MARGIN_STEP = 55.0, 9.0


class _Word(NamedTuple):
    text: str
    player: int | None


def text(
    source: Any,
    words: str | Sequence[str] | None = None,
    *,
    index: str | None = None,
    max_order: int = 2,
    threshold: float = 0.02,
    max_display: int | None = 6,
    ax: Axes | None = None,
) -> Axes:
    """One text, each word coloured by its value, and the `max_display` strongest terms.

    A pair is an arc above the words. A larger term is a rail below, with a diamond at each member.
    Rails also join words on different lines, by way of the margin. Sentences get a line each.

    Parameters
    ----------
    words
        A word for each player; their names by default. Where a player stands for every use of a
        word, as in lime, pass the text itself.
    threshold
        Cut the terms below this share of the strongest item.

    Examples
    --------
    >>> import gemfix_plugins as gf
    >>> result = gf.GemFix().explain_game(lambda z: z.all(1), 2, names=["not", "bad"])
    >>> ax = gf.plots.text(result, "not bad, not bad at all")
    """
    summary = summarise_row(source, "text", index, max_order).with_top_terms(threshold, max_display)
    listed = None if isinstance(words, str) else words
    has_passages = any(
        style.is_passage(str(word)) for word in (summary.names if listed is None else listed)
    )
    if words is None or (has_passages and listed is None):  # passages are the whole text already
        words = _pieces_of(source, summary)
    shown = _words(summary, words)
    strongest = max((feature.strength for feature in summary.features), default=0)
    if has_passages:
        return draw_passages(summary, shown, summary.note, ax)  # type: ignore[arg-type]
    shown = [word._replace(text=style.short(word.text)) for word in shown]
    widths = np.array([style.text_width(word.text, _FONT) + 2 * _PADDING for word in shown])
    room = _WIDTH if ax is None else max(style.size_in_points(ax)[0], _WIDTH / 2)
    x, lines = _wrap(widths, room - _NUMBER_WIDTH)
    first_use = {word.player: place for place, word in reversed(list(enumerate(shown)))}
    spans = [sorted(first_use[member] for member in term.players) for term in summary.terms]
    right = (x + widths / 2).max(initial=0) + _NUMBER_WIDTH
    crossing = np.cumsum([np.ptp(lines[span]) > 0 for span in spans], dtype=int)
    margins = right + _MARGIN_STEP * crossing
    offsets = _offsets(spans, x, lines, margins)
    above, below = np.full((2, lines.max(initial=0) + 1), _LINE_GAP / 2)
    for line, offset in (entry for by_line in offsets for entry in by_line.items()):
        side, needed = (above, offset + 16) if offset > 0 else (below, 10 - offset)
        side[line] = max(side[line], needed)
    bottoms = np.cumsum(above + _BOX_HEIGHT + below)
    width = max(min(room, LEAST_WIDTH), margins.max(initial=right) + 4)
    levels = (bottoms[-1] + _BOX_HEIGHT) / 2 - bottoms + below
    centres = np.column_stack([x + 1 - width / 2, levels[lines]])

    note = f"Full colour is {style.number(strongest, False)}." if strongest else "No word matters."
    title = "Words and their interactions"
    canvas = new_canvas(ax, width, bottoms[-1], title, summary, f"{note} {summary.note}")
    for word, centre, word_width in zip(shown, centres, widths, strict=True):
        value = 0.0 if word.player is None else summary.features[word.player].value
        _draw_word(canvas, word.text, centre, word_width, value / (strongest or 1))
    arcs, taken = [], [centres + np.outer(widths, [at, 0]) for at in np.linspace(-0.5, 0.5, 15)]
    drawn = zip(summary.terms, spans, offsets, margins, link_widths(summary, 5), strict=True)
    for term, span, by_line, margin, thickness in drawn:
        own = np.array([by_line[line] for line in lines[span]])
        if own[0] > 0:
            arcs.append(_arc(term, centres[span], own[0], thickness))
        else:
            taken.append(
                _draw_rail(canvas, term, centres[span], own, margin - width / 2, thickness)
            )
    canvas.links(arcs)
    canvas.numbers(arcs, list(np.vstack(taken)))
    canvas.legend(summary.terms)
    return canvas.ax


def _pieces_of(source: Any, summary: Summary) -> Sequence[str] | None:
    """A shap explanation has each word with its punctuation."""
    pieces = np.ravel(getattr(source, "data", []))
    return (
        pieces.tolist() if pieces.dtype.kind == "U" and len(pieces) == len(summary.names) else None
    )


def _words(summary: Summary, words: str | Sequence[str] | None) -> list[_Word]:
    """What to print, without the blank tokens that matter to nothing."""
    plain = [str(name).removesuffix(f" [{place}]") for place, name in enumerate(summary.names)]
    if isinstance(words, str):
        players = {name.strip(): place for place, name in enumerate(plain)}
        known = "|".join(map(re.escape, sorted(filter(None, players), key=len, reverse=True)))
        pieces = re.findall(rf"(?:{known or '(?!)'})(?!\w)|\w+|\S", words)
        if missing := players.keys() - set(pieces):
            raise ValueError(
                f"The text lacks the word {min(missing)!r}. Pass the text that was explained."
            )
        return [_Word(printable(piece), players.get(piece)) for piece in pieces]
    given = plain if words is None else [str(word) for word in words]
    if len(given) != len(plain):
        raise ValueError(f"Got {len(given)} words for {len(plain)} players. Pass one for each.")
    linked = {member for term in summary.terms for member in term.players}
    return [
        _Word(printable(" ".join(word.split())), player)
        for player, word in enumerate(given)
        if word.strip() or summary.features[player].value or player in linked
    ]


def _wrap(widths: Floats, room: float) -> tuple[Floats, Indices]:
    """The middle of each word, and its line."""
    middles, lines = np.zeros(len(widths)), np.zeros(len(widths), int)
    left, line = 0.0, 0
    for place, width in enumerate(widths):
        if left and left + width > room:
            left, line = 0.0, line + 1
        middles[place], lines[place] = left + width / 2, line
        left += width + _SPACE
    return middles, lines


def _offsets(
    spans: list[list[int]], x: Floats, lines: Indices, margins: Floats
) -> list[dict[int, float]]:
    """For each term and each of its lines: how far its arc lies above, or its rail below."""
    offsets: list[dict[int, float]] = [{} for _ in spans]
    lanes: dict[tuple[int, float], list[tuple[float, float]]] = defaultdict(list)
    is_arc = [len(span) == 2 and not np.ptp(lines[span]) for span in spans]
    # Narrow arcs lie inside wide ones. Rails keep their order, strongest first.
    reach = [np.ptp(x[span]) * arc for span, arc in zip(spans, is_arc, strict=True)]
    for term in np.argsort(reach, kind="stable"):
        span = np.array(spans[term])
        step, extra = (_ARC_STEP, 0.0) if is_arc[term] else (-_RAIL_STEP, _NUMBER_WIDTH)
        right = margins[term] if np.ptp(lines[span]) else x[span].max() + extra
        for line in np.unique(lines[span]).tolist():
            left, offset = x[span[lines[span] == line]].min(), step
            while any(start < right and left < end for start, end in lanes[line, offset]):
                offset += step
            lanes[line, offset].append((left, right))
            offsets[term][line] = offset
    return offsets


def _arc(term: Term, centres: Floats, rise: float, thickness: float) -> Connector:
    ends = centres + np.array([0, _BOX_HEIGHT / 2])
    curves = np.array([[ends[0], *(ends + np.array([0, rise * 4 / 3])), ends[1]]])
    return Connector(term, curves, along(curves[0], 0.5), thickness)


def _draw_word(canvas: Canvas, word: str, centre: Floats, width: float, share: float) -> None:
    (x, y), fill = centre, style.tint(share, abs(share))
    corner, size = (x - width / 2 + 3, y - _BOX_HEIGHT / 2 + 3), (width - 6, _BOX_HEIGHT - 6)
    canvas.ax.add_artist(FancyBboxPatch(corner, *size, "round,pad=3", fc=fill, lw=0, zorder=5))
    ink = "white" if abs(share) > 0.7 else style.INK
    canvas.text(x, y - 4, word, _FONT, ha="center", va="baseline", color=ink)


def _draw_rail(
    canvas: Canvas, term: Term, centres: Floats, offsets: Floats, margin: float, thickness: float
) -> Floats:
    """Draw a term below its words, and return points that its number covers."""
    x, feet = centres[:, 0], centres[:, 1] - _BOX_HEIGHT / 2
    levels, colour, width = feet + offsets, canvas.summary.colour(term), thickness * canvas.scale
    canvas.ax.vlines(x, levels, feet, color=style.MUTED, lw=0.7 * canvas.scale, zorder=1)
    marker = "D" if len(x) > 2 else "o"
    for level in np.unique(levels):
        own = np.sort(x[levels == level])
        (rail,) = canvas.ax.plot(
            own, np.full(len(own), level), f"{marker}-", color=colour, zorder=3
        )
        rail.update({"lw": width, "ms": (5 + thickness) * canvas.scale, "mec": "white"})
    if np.ptp(levels):
        routes = [
            [(left, y), (margin, y), (margin, levels[-1])]
            for left, y in zip(x, levels, strict=True)
        ]
        canvas.ax.add_collection(
            LineCollection(routes, colors=colour, lw=width, zorder=2), autolim=False
        )
    start = x[levels == levels[-1]].max() + 10
    canvas.text(start, levels[-1], style.number(term.value), 8, bbox=style.BACKING)
    return np.column_stack([start + np.linspace(0, _NUMBER_WIDTH - 10, 4), np.full(4, levels[-1])])
