"""The heat map of pairs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gemfix_plugins.arrays import Floats
from gemfix_plugins.plots import style
from gemfix_plugins.plots.cohorts import panel_per_cohort
from gemfix_plugins.plots.sources import LISTED, results_of, summarise
from gemfix_plugins.plots.summary import Summary, display_limit, largest

_MOST_NUMBERED = 10


@panel_per_cohort
def heatmap(
    source: Any,
    *,
    index: str | None = None,
    max_order: int = 2,
    max_display: int | None = 20,
    ax: Axes | None = None,
) -> Axes:
    """The interaction of every pair, among the `max_display` features that interact most.

    A cell is the pair's k-SII, which is twice its cell of ``pairwise``, and is blank if it cannot
    be told from zero. Graphs and surrogates show that index of their listed terms. `source` and
    `index` are as for `graph`.

    Examples
    --------
    >>> import gemfix_plugins as gf
    >>> result = gf.GemFix().explain_game(lambda z: z.all(1), 2, names=["not", "bad"])
    >>> ax = gf.plots.heatmap(result)
    """
    results = results_of(source)
    fitted = results is not None and len(results) > 0 and results[0].has_own_game
    summary = summarise(source, index or ("k-SII" if fitted else LISTED), max_order)
    table = _pairs(summary)
    np.fill_diagonal(table, 0)
    # The floor keeps an additive model's rounding errors white.
    limit = max(np.abs(table).max(initial=0), 0.01 * largest(summary.features))
    involvement = np.round(np.abs(table).max(1, initial=0) / limit, 6)
    order = np.lexsort(([-feature.strength for feature in summary.features], -involvement))
    order = order[: display_limit(max_display)]
    table, count = table[np.ix_(order, order)], len(order)
    labels = [style.short(summary.labels[member]) for member in order]

    side = max(4.3, 0.2 * count)
    widest = max(map(style.text_width, labels), default=0) / style.POINTS_PER_INCH
    ax = style.new_axes(ax, side + widest + 1.7, side + 0.7 * widest + 1.3)
    colours = style.SIGNED_MAP if summary.signed else style.UNSIGNED_MAP
    edges = np.arange(max(count, 1) + 1) - 0.5
    cells = ax.imshow(
        np.ma.masked_array(table, np.eye(count, dtype=bool)) if count else np.ma.masked_all((1, 1)),
        cmap=colours.with_extremes(bad=style.FAINT),
        vmin=-limit * summary.signed,
        vmax=limit,
        interpolation="nearest",
    )
    ax.hlines(edges, edges[0], edges[-1], color=style.FAINT, lw=0.6)
    ax.vlines(edges, edges[0], edges[-1], color=style.FAINT, lw=0.6)
    pitch = min(style.size_in_points(ax)) / max(count, 1)
    font = {"size": min(style.FONT, 0.6 * pitch), "color": style.INK, **style.PLAIN}
    ax.set_yticks(range(count), labels, **font)
    ax.set_xticks(range(count), labels, rotation=45, ha="right", rotation_mode="anchor", **font)
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_color(style.FAINT)
    if count <= _MOST_NUMBERED:
        _print_cells(ax, table, limit, min(style.SMALL_FONT, pitch / 4.2), summary.signed)
    measure = "pair effect" if summary.is_surrogate else "Shapley interaction index"
    measure = measure if summary.index == LISTED else summary.index
    style.colour_bar(ax, cells, measure if summary.signed else f"mean |{measure}|")
    hidden = len(summary.features) - count
    notes = [summary.index_note]
    if any(map(summary.overlaps, summary.terms)):
        notes.append("A pair against the sign of both its features is overlap: either would do.")
    if hidden:
        notes.append(f"Not shown: {style.counted(hidden, 'more feature')}.")
    style.caption(ax, "Interactions of pairs", summary.facts, " ".join(notes))
    return ax


def _pairs(summary: Summary) -> Floats:
    """A listed term also counts for each pair inside it."""
    table = np.zeros((len(summary.names),) * 2)
    for term in summary.terms:
        if summary.index == LISTED or len(term.players) == 2:
            table[np.ix_(term.players, term.players)] += term.value / (len(term.players) - 1)
    return table


def _print_cells(ax: Axes, table: Floats, limit: float, size: float, signed: bool) -> None:
    for row, column in np.argwhere(np.abs(table) >= 0.05 * limit):
        value = table[row, column]
        ink = "white" if abs(value) > 0.65 * limit else style.INK
        text = style.number(value, signed, unit=10 * limit)
        ax.text(column, row, text, size=size, color=ink, ha="center", va="center_baseline")
