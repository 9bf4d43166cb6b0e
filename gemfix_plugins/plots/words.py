"""A text with its words coloured, and arcs between the words that interact."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.plots import style
from gemfix_plugins.plots.canvas import LEAST_WIDTH, Link, along, link_widths, new_canvas
from gemfix_plugins.plots.summary import Summary, largest, summarise_row

_FONT = 12.0
_WIDTH = 620.0
_BOX_HEIGHT = 20.0
_PADDING, _SPACE, _LINE_GAP = 4.0, 3.0, 6.0
_LOWEST_ARC, _ARC_STEP = 22.0, 19.0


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
    """One text, each word coloured by its value, with arcs for the `max_display` strongest terms.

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
    width = _WIDTH if ax is None else max(style.size_in_points(ax)[0], _WIDTH / 2)
    x, lines = _wrap(widths, width - 2 * _PADDING)
    first_use = {word.player: place for place, word in reversed(list(enumerate(shown)))}
    spans = [sorted(first_use[member] for member in term.members) for term in summary.terms]
    rises = _arc_rises(spans, x, lines)
    headroom = np.full(lines.max(initial=0) + 1, _LINE_GAP)
    for span, rise in zip(spans, rises, strict=True):
        headroom[lines[span[-1]]] = max(headroom[lines[span[-1]]], rise + 20)
    depths = np.cumsum(headroom + _BOX_HEIGHT)
    width = min(width, max(LEAST_WIDTH, (x + widths / 2).max(initial=0) + 2 * _PADDING))
    height = depths[-1] + _LINE_GAP
    strongest = max((feature.strength for feature in summary.features), default=0)
    note = f"Full colour is {style.number(strongest, False)}." if strongest else "No word matters."
    title = "Words and their interactions"
    canvas = new_canvas(ax, width, height, title, summary, f"{note} {summary.note}")
    centres = np.column_stack([x + 1 - width / 2, (height + _BOX_HEIGHT) / 2 - depths[lines]])

    full = largest(summary.features)
    for word, (middle, level), room in zip(shown, centres, widths, strict=True):
        value = 0.0 if word.player is None else summary.features[word.player].value
        depth = abs(value) / full
        corner = (middle - room / 2 + 3, level - _BOX_HEIGHT / 2 + 3)
        fill: dict[str, Any] = {
            "fc": style.tint(value, depth),
            "ec": "none",
            "alpha": 0.92,
            "zorder": 5,
        }
        canvas.ax.add_artist(
            FancyBboxPatch(corner, room - 6, _BOX_HEIGHT - 6, "round,pad=3", **fill)
        )
        ink = "white" if depth > 0.7 else style.INK
        canvas.text(middle, level - 4, word.text, _FONT, ha="center", va="baseline", color=ink)
    arcs = zip(summary.terms, spans, rises, link_widths(summary, 5), strict=True)
    links = [Link(term, *_arc(centres[span], rise), thick) for term, span, rise, thick in arcs]
    canvas.links(links, signed=True)
    # Dots tell the words that a link joins from those that it passes behind.
    for link in links:
        ends = link.curves[:, 0] if link.has_hub else link.curves[0, [0, -1]]
        size = (canvas.scale * (3.5 + link.width / 2)) ** 2
        canvas.ax.scatter(
            ends[:, 0], ends[:, 1], size, style.colour(link.term.value), lw=0, zorder=6
        )
    edges = [centres + np.outer(widths, [side, 0]) for side in np.linspace(-0.5, 0.5, 15)]
    canvas.numbers(links, True, list(np.vstack(edges)))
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
    linked = {member for term in summary.terms for member in term.members}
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


def _arc_rises(spans: list[list[int]], x: Floats, lines: Indices) -> list[float]:
    """How far each term rises above the last of its lines. Wider arcs pass over narrower ones."""
    rises = [_LOWEST_ARC] * len(spans)
    done: list[int] = []
    for term in sorted(range(len(spans)), key=lambda term: np.ptp(x[spans[term]])):
        span = spans[term]
        taken = {
            rises[other]
            for other in done
            if lines[spans[other][-1]] == lines[span[-1]]
            and x[spans[other]].min() < x[span].max() + 15
            and x[span].min() < x[spans[other]].max() + 15
        }
        while rises[term] in taken:
            rises[term] += _ARC_STEP
        done.append(term)
    return rises


def _arc(centres: Floats, rise: float) -> tuple[Floats, Floats]:
    """Curves from the words' edges to a point above the last line, and that point."""
    edge = np.array([0, _BOX_HEIGHT / 2])
    top = np.array([centres[:, 0].mean(), centres[-1, 1] + edge[1] + rise])
    below = centres[:, 1] < top[1]
    ends = centres + np.where(below[:, None], edge, -edge)
    if len(ends) == 2:
        lift = np.outer(np.where(below, 1, -1), [0, rise * 4 / 3])
        curves = np.array([[ends[0], *(ends + lift), ends[1]]])
        return curves, along(curves[0], 0.5)
    curves = np.array(
        [[end, [end[0], top[1]], [(end[0] + top[0]) / 2, top[1]], top] for end in ends]
    )
    return curves, top
