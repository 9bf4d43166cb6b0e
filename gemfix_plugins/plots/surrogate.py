"""Close-ups of a fitted GBEx: one feature, and one pair."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from gemfix_plugins.plots import style
from gemfix_plugins.results import Name

if TYPE_CHECKING:
    import pandas as pd

    from gemfix_plugins.gbex import GBEx

MAX_BARS = 30
MAX_CELLS_PER_SIDE = 15


def support(g: GBEx, feature: Name, *, ax: Axes | None = None) -> Axes:
    """How each range or category of one feature moves the output away from the base value."""
    ranges, note = _commonest(g, feature, MAX_BARS)
    effects, facts = ranges["effect"].to_numpy(), g.graph.graph
    ax = style.new_axes(ax, 7.5, 1.9 + 0.32 * len(ranges))
    reach = np.maximum([effects - ranges["lowest"], ranges["highest"] - effects], 0)
    lines: dict[str, Any] = {"xerr": reach, "error_kw": {"lw": 1, "ecolor": style.INK}}
    bars = ax.barh(
        range(len(ranges)), effects, 0.7, color=list(map(style.colour, effects)), **lines
    )
    largest = np.abs(effects).max()
    numbers = [style.number(effect, unit=largest) for effect in effects]
    ax.bar_label(bars, numbers, padding=4, size=style.SMALL_FONT)
    labels = [
        f"{style.short(label)}  ({style.counted(rows, 'row')})"
        for label, rows in ranges["rows"].items()
    ]
    ax.set_yticks(range(len(ranges)), labels, **style.PLAIN)
    ax.axvline(0, color=style.MUTED, linewidth=0.8)
    ax.use_sticky_edges = False
    ax.set_xmargin(0.16)
    ax.set_ylim(len(ranges) - 0.4, -0.6)
    base = style.number(facts["base_value"], signed=False)
    ax.set_xlabel(f"mean effect, from the base value {base}", color=style.MUTED)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(axis="y", length=0)
    title = f"Support of {style.short(ranges.index.name)}"
    spread = "A line runs from the lowest to the highest effect within its range. " * bool(
        reach.max() > 1e-9 * largest
    )
    style.caption(ax, title, facts, spread + note)
    return ax


def pair_table(g: GBEx, first: Name, second: Name, *, ax: Axes | None = None) -> Axes:
    """What two features add together, beyond their own effects, for each pair of their ranges."""
    (rows, above), (columns, beside) = (
        _commonest(g, feature, MAX_CELLS_PER_SIDE) for feature in (first, second)
    )
    effects = g.pair_table(first, second).loc[rows.index, columns.index].to_numpy()
    counts = g.pair_rows(first, second)
    held = None if counts is None else counts.loc[rows.index, columns.index].to_numpy()
    effects = np.ma.masked_array(effects, False if held is None else held == 0)
    largest = np.abs(effects.filled(0)).max() or 1.0
    ax = style.new_axes(ax, 4 + 0.8 * max(len(columns), 4), 3 + 0.5 * len(rows))
    colours = style.SIGNED_MAP.with_extremes(bad=style.FAINT)
    image = ax.imshow(effects, colours, vmin=-largest, vmax=largest, aspect="auto")
    for (row, column), effect in np.ma.ndenumerate(effects):
        ink = "white" if abs(effect) > 0.7 * largest else style.INK
        text = style.number(effect, unit=largest)
        text += "" if held is None else f"\n{style.counted(held[row, column], 'row')}"
        ax.text(column, row, text, ha="center", va="center", size=style.SMALL_FONT, color=ink)
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(columns)), map(style.short, columns.index), **slant, **style.PLAIN)
    ax.set_yticks(range(len(rows)), map(style.short, rows.index), **style.PLAIN)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    style.colour_bar(ax, image, "joint effect")
    empty = "Grey cells hold no rows. " * bool(np.ma.is_masked(effects))
    note = (
        f"Each number is a mean over its cell. {empty}{above} {beside}"
        if effects.any()
        else "The surrogate has no edge between these two."
    )
    title = style.product([rows.index.name, columns.index.name])
    style.caption(ax, title, g.graph.graph, note)
    return ax


def _commonest(g: GBEx, feature: Name, most: int) -> tuple[pd.DataFrame, str]:
    """The ranges that hold the most rows, in their own order, and a note if any are left out."""
    ranges = g.support(feature)
    shown = ranges[ranges["share"].rank(method="first", ascending=False) <= most]
    note = f"The {most} commonest of {len(ranges):,} values of {style.short(ranges.index.name)}."
    return shown, note * (len(ranges) > most)
