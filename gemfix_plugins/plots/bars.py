"""Ranked bars, and the rows of bars that the waterfall shares."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from gemfix_plugins.arrays import Floats
from gemfix_plugins.plots import style
from gemfix_plugins.plots.cohorts import grouped_bars
from gemfix_plugins.plots.sources import cohorts_of, summarise
from gemfix_plugins.plots.summary import OVERLAP_KEY, Kind, Summary, display_limit, tally
from gemfix_plugins.results import Term

_ROW_INCHES = 0.29
_BAR_HEIGHT = 0.66


class Row(NamedTuple):
    label: str
    value: float
    fill: str
    edge: str


def bar(
    source: Any,
    *,
    items: Kind = "all",
    index: str | None = None,
    max_order: int = 2,
    max_display: int | None = 15,
    ax: Axes | None = None,
) -> Axes:
    """Features and terms ranked by strength, with 95% error bars where errors are known.

    `source` is anything that `graph` takes. `items` is ``"all"``, ``"features"`` or ``"terms"``.

    Examples
    --------
    >>> import gemfix_plugins as gf
    >>> result = gf.GemFix().explain_game(lambda z: z.all(1), 2, names=["not", "bad"])
    >>> ax = gf.plots.bar(result, items="features")
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['not', 'bad']
    """
    if cohorts := cohorts_of(source):
        return grouped_bars(cohorts, items, max_display, index, max_order, ax)
    summary = summarise(source, index, max_order, has_terms=items != "features")
    everything = summary.items(items)
    shown = everything[: display_limit(max_display)]
    values = np.array([item.value for item in shown])
    margins = summary.margins(shown)
    rows = [row_of(summary, item) for item in shown]
    ax, heights = draw_rows(ax, rows, np.zeros(len(rows)), margins[1], summary.signed)
    ax.axvline(0, color=style.MUTED, lw=0.8)
    notes = [] if items == "features" else [summary.index_note]
    if (known := margins[1] > 0).any():
        ax.errorbar(
            values[known], heights[known], xerr=margins[:, known], fmt="none", c=style.INK, lw=1
        )
        notes.append("Lines are 95% intervals.")
    if cut := everything[len(shown) :]:
        notes.append(f"Not shown: {tally(cut, 'weaker')}.")
    style.bar_axes(ax, summary.facts["scale"], legend_keys(shown, summary.measure, summary))
    subject = {"all": "effects", "terms": "interactions"}.get(items, items)
    title = f"Strongest {subject}" if shown else f"No {subject} to show"
    style.caption(ax, title, summary.facts, " ".join(notes))
    return ax


def row_of(summary: Summary, item: Term) -> Row:
    colour = summary.colour(item)
    return Row(
        summary.label(item), item.value, style.pale(colour) if item.is_term else colour, colour
    )


def draw_rows(
    ax: Axes | None,
    rows: Sequence[Row],
    starts: Floats,
    errors: Floats,
    signed: bool,
    margin: float = 0.2,
    lines_below: int = 0,
) -> tuple[Axes, Floats]:
    """Labelled bars from the top down, and the height of each. Tall labels get more room."""
    labels, values = [row.label for row in rows], np.array([row.value for row in rows])
    spans = np.array([1 + 0.58 * label.count("\n") for label in labels])
    heights = np.cumsum(spans) - spans / 2
    widest = max(map(style.text_width, labels), default=0) / style.POINTS_PER_INCH
    ax = style.new_axes(
        ax, 5.9 + widest, 1.8 + _ROW_INCHES * (spans.sum() + 2 * margin) + 0.18 * lines_below
    )
    fills, edges = [row.fill for row in rows], [row.edge for row in rows]
    ax.barh(heights, values, _BAR_HEIGHT, starts, color=fills, edgecolor=edges, lw=0.9, zorder=2)
    tips = starts + values + np.where(values < 0, -errors, errors)
    for tip, height, value in zip(tips, heights, values, strict=True):
        ax.annotate(
            style.number(value, signed),
            (tip, height),
            (-4 if value < 0 else 4, 0),
            textcoords="offset points",
            ha="right" if value < 0 else "left",
            va="center_baseline",
            size=style.SMALL_FONT,
            color=style.INK,
            bbox=style.BACKING,
        )
    reached = np.r_[starts, tips, starts + values - errors, starts + values + errors]
    if rows and (pad := 0.16 * np.ptp(reached)):
        ax.set_xlim(reached.min() - pad * (0.1 + (values < 0).any()), reached.max() + pad)
    pitch = style.size_in_points(ax)[1] / (spans.sum() + 2 * margin)
    ax.set_yticks(heights, labels, size=min(style.FONT, 0.7 * pitch), **style.PLAIN)
    ax.set_ylim(spans.sum() + margin, -margin)
    return ax, heights


def legend_keys(shown: Sequence[Term], feature_name: str, summary: Summary) -> dict[str, Patch]:
    """Tell solid from pale bars."""
    ink = style.MUTED if summary.signed else style.UNSIGNED
    kinds = {
        feature_name: (any(not item.is_term for item in shown), ink, ink),
        summary.term_measure: (any(item.is_term for item in shown), style.pale(ink), ink),
        OVERLAP_KEY: (any(map(summary.overlaps, shown)), style.pale(style.OVERLAP), style.OVERLAP),
    }
    return {name: Patch(fc=fill, ec=edge) for name, (used, fill, edge) in kinds.items() if used}
