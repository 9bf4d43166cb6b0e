"""A text with its words coloured, and arcs between the words that interact."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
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
from gemfix_plugins.plots.summary import Summary, summarise_row
from gemfix_plugins.results.interactions import Term

_FONT = 12.0
_WIDTH = 620.0
_BOX_HEIGHT = 20.0
_PADDING, _SPACE, _LINE_GAP = 4.0, 3.0, 6.0
_ARC_STEP, _RAIL_STEP = 19.0, 16.0
_NUMBER_WIDTH = 55.0


class _Word(NamedTuple):
    text: str
    player: int | None


def text(
    source: Any,
    words: str | Sequence[str] | None = None,
    *,
    threshold: float = 0.02,
    max_display: int | None = 6,
    ax: Axes | None = None,
) -> Axes:
    """One text, each word coloured by its value, and the `max_display` strongest terms.

    A pair is an arc above the words. A larger term is a rail below, with a diamond at each member.

    Parameters
    ----------
    words
        A word for each player; their names by default. Where a player stands for every use of a
        word, as in lime, pass the text itself.
    threshold
        Cut the terms below this share of the strongest item.
    """
    summary = summarise_row(source, "text").with_top_terms(threshold, max_display)
    shown = _words(summary, words)
    widths = np.array([style.text_width(word.text, _FONT) + 2 * _PADDING for word in shown])
    room = _WIDTH if ax is None else max(style.size_in_points(ax)[0], _WIDTH / 2)
    x, lines = _wrap(widths, room - _NUMBER_WIDTH)
    first_use = {word.player: place for place, word in reversed(list(enumerate(shown)))}
    spans = [sorted(first_use[member] for member in term.players) for term in summary.terms]
    offsets = _offsets(spans, x, lines)
    above, below = np.full((2, lines.max(initial=0) + 1), _LINE_GAP / 2)
    for span, offset in zip(spans, offsets, strict=True):
        side, needed = (above, offset + 16) if offset > 0 else (below, 10 - offset)
        side[lines[span[-1]]] = max(side[lines[span[-1]]], needed)
    bottoms = np.cumsum(above + _BOX_HEIGHT + below)
    width = min(room, max(LEAST_WIDTH, (x + widths / 2).max(initial=0) + _NUMBER_WIDTH))
    levels = (bottoms[-1] + _BOX_HEIGHT) / 2 - bottoms + below
    centres = np.column_stack([x + 1 - width / 2, levels[lines]])

    strongest = max((feature.strength for feature in summary.features), default=0)
    note = f"Full colour is {style.number(strongest, False)}." if strongest else "No word matters."
    title = "Words and their interactions"
    canvas = new_canvas(ax, width, bottoms[-1], title, summary, f"{note} {summary.note}")
    for word, centre, word_width in zip(shown, centres, widths, strict=True):
        value = 0.0 if word.player is None else summary.features[word.player].value
        _draw_word(canvas, word.text, centre, word_width, value / (strongest or 1))
    arcs, taken = [], [centres + np.outer(widths, [at, 0]) for at in np.linspace(-0.5, 0.5, 15)]
    drawn = zip(summary.terms, spans, offsets, link_widths(summary, 5), strict=True)
    for term, span, offset, thickness in drawn:
        if offset > 0:
            arcs.append(_arc(term, centres[span], offset, thickness))
            _draw_dots(canvas, arcs[-1].curves[0, [0, -1]], term)
        else:
            taken.append(_draw_rail(canvas, term, centres[span], -offset, thickness))
    canvas.links(arcs, signed=True)
    canvas.numbers(arcs, True, list(np.vstack(taken)))
    canvas.legend(True, summary.terms)
    return canvas.ax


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
        return [_Word(style.short(piece), players.get(piece)) for piece in pieces]
    given = plain if words is None else [str(word) for word in words]
    if len(given) != len(plain):
        raise ValueError(f"Got {len(given)} words for {len(plain)} players. Pass one for each.")
    linked = {member for term in summary.terms for member in term.players}
    return [
        _Word(style.short(word.strip()), player)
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


def _offsets(spans: list[list[int]], x: Floats, lines: Indices) -> list[float]:
    """How far each arc lies above, or each rail below, its last line."""
    offsets = [0.0] * len(spans)
    lanes: dict[tuple[int, float], list[tuple[float, float]]] = defaultdict(list)
    # Narrow arcs lie inside wide ones. Rails keep their order, strongest first.
    reach = [np.ptp(x[span]) if len(span) == 2 else 0 for span in spans]
    for term in np.argsort(reach, kind="stable"):
        span, line = spans[term], int(lines[spans[term][-1]])
        step, extra = (_ARC_STEP, 0.0) if len(span) == 2 else (-_RAIL_STEP, _NUMBER_WIDTH)
        left, right, offset = x[span].min(), x[span].max() + extra, step
        while any(start < right and left < end for start, end in lanes[line, offset]):
            offset += step
        lanes[line, offset].append((left, right))
        offsets[term] = offset
    return offsets


def _arc(term: Term, centres: Floats, rise: float, thickness: float) -> Connector:
    """From top to top on one line, and from the upper word's foot across lines."""
    up = np.array([[0, 1 if centres[0, 1] == centres[1, 1] else -1], [0, 1]])
    ends = centres + up * _BOX_HEIGHT / 2
    curves = np.array([[ends[0], *(ends + up * rise * 4 / 3), ends[1]]])
    return Connector(term, curves, along(curves[0], 0.5), thickness)


def _draw_word(canvas: Canvas, word: str, centre: Floats, width: float, share: float) -> None:
    (x, y), fill = centre, style.tint(share, abs(share))
    corner, size = (x - width / 2 + 3, y - _BOX_HEIGHT / 2 + 3), (width - 6, _BOX_HEIGHT - 6)
    canvas.ax.add_artist(FancyBboxPatch(corner, *size, "round,pad=3", fc=fill, lw=0, zorder=5))
    ink = "white" if abs(share) > 0.7 else style.INK
    canvas.text(x, y - 4, word, _FONT, ha="center", va="baseline", color=ink)


def _draw_dots(canvas: Canvas, ends: Floats, term: Term) -> None:
    """Tell the words that a term joins from those that it passes behind."""
    size = (4.5 * canvas.scale) ** 2
    canvas.ax.scatter(ends[:, 0], ends[:, 1], size, style.colour(term.value), lw=0, zorder=6)


def _draw_rail(
    canvas: Canvas, term: Term, centres: Floats, drop: float, thickness: float
) -> Floats:
    """Draw a term of three or more, and return points that its number covers."""
    feet, colour = centres - [0, _BOX_HEIGHT / 2], style.colour(term.value)
    x, level = feet[:, 0], feet[-1, 1] - drop
    canvas.ax.vlines(x, level, feet[:, 1], color=style.NEUTRAL, lw=0.7 * canvas.scale, zorder=1)
    _draw_dots(canvas, feet[feet[:, 1] > feet[-1, 1]], term)
    shape = {"lw": thickness * canvas.scale, "ms": (5 + thickness) * canvas.scale, "mec": "white"}
    (rail,) = canvas.ax.plot(np.sort(x), np.full(len(x), level), "D-", color=colour, zorder=3)
    rail.update(shape)
    canvas.text(x.max() + 10, level, style.number(term.value), 8, bbox=style.BACKING)
    return np.column_stack([x.max() + np.linspace(10, _NUMBER_WIDTH, 4), np.full(4, level)])
