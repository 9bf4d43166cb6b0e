"""A text whose players are whole sentences: one below the other, joined in the margin."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from gemfix_plugins.plots import style
from gemfix_plugins.plots.canvas import Connector, along, link_widths, new_canvas
from gemfix_plugins.plots.summary import Summary, largest

_FONT, _LINE, _GAP, _PADDING = 11.0, 15.0, 5.0, 4.0
_LETTERS = 76
_NUMBER_WIDTH = 58.0
_LANE = 24.0
_HINTING = 1.05  # on few pixels, a long line is drawn wider than it measures


def draw_passages(
    summary: Summary, passages: Sequence[tuple[str, int]], note: str, ax: Axes | None
) -> Axes:
    """`passages` are texts with their players."""
    texts = [textwrap.fill(text, _LETTERS) for text, _ in passages]
    heights = np.array([_LINE * (text.count("\n") + 1) + _PADDING for text in texts])
    bottoms = np.cumsum(heights + _GAP)
    levels = (bottoms[-1] + _GAP + heights) / 2 - bottoms
    level_of = {player: level for (_, player), level in zip(passages, levels, strict=True)}
    margin = _LANE * (len(summary.terms) + 1.5) * bool(summary.terms)
    box = _HINTING * max(style.text_width(text, _FONT) for text in texts) + 3 * _PADDING
    width = margin + box + _NUMBER_WIDTH
    canvas = new_canvas(ax, width, bottoms[-1], "Passages and their interactions", summary, note)
    left, full = margin - width / 2, largest(summary.features)
    varied = set(summary.results[0].covered if summary.results else level_of)
    for text, (_, player), y, height in zip(texts, passages, levels, heights, strict=True):
        value = summary.features[player].value
        fill = style.tint(value, 0.6 * abs(value) / full)  # dark text stays readable
        canvas.ax.add_artist(Rectangle((left, y - height / 2), box, height, fc=fill, lw=0))
        ink, label = (
            (style.INK, style.number(value)) if player in varied else (style.MUTED, "fixed")
        )
        canvas.text(left + _PADDING, y, text, _FONT, va="center", color=ink)
        canvas.text(left + box + 8, y, label, style.SMALL_FONT, color=style.MUTED)

    ends = [np.array([[left, level_of[p]] for p in term.players]) for term in summary.terms]
    lanes = np.argsort(np.argsort([np.ptp(own[:, 1]) for own in ends], kind="stable"))
    links = []
    for term, own, lane, thickness in zip(
        summary.terms, ends, lanes, link_widths(summary, 4), strict=True
    ):
        out = np.array([_LANE * (lane + 1.5), 0])
        if len(own) == 2:
            curves = np.array([[own[0], *(own - out * 4 / 3), own[1]]])
            middle = along(curves[0], 0.5)
        else:
            middle = own.mean(0) - out
            curves = np.array([[end, end - out, middle, middle] for end in own])
        links.append(Connector(term, curves, middle, thickness))
    canvas.links(links)
    edge = np.linspace([left + 8, -bottoms[-1] / 2], [left + 8, bottoms[-1] / 2], 8 * len(texts))
    canvas.numbers(links, list(edge))
    canvas.legend(summary.terms)
    return canvas.ax
