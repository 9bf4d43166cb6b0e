"""Charts as SVG images, with their legends and captions left to the page."""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from gemfix_bench.scores import geometric_mean
from gemfix_plugins.plots.style import FAINT, PLAIN
from gemfix_plugins.results.graph import printable

_COLOURS = "#0072b2 #e69f00 #009e73 #7a4fc9 #222222 #56b4e9 #8c564b #999933".split()  # noqa: SIM905
_MOST_TICKS = 8


class Stroke(NamedTuple):
    """How a line looks, in words that matplotlib and CSS share."""

    colour: str
    style: str
    width: float


_LEAD = Stroke("#e0004d", "solid", 3)
_OTHERS = [
    Stroke(colour, style, 1.5) for style, colour in product(("solid", "dashed", "dotted"), _COLOURS)
]


@dataclass(frozen=True, eq=False)
class Curves:
    """A line per value of the column `by`, through the mean of `y` at each `x`.

    Attributes
    ----------
    spread
        The column, such as the seed, between whose lowest and highest mean a band is drawn.
    panels
        The column with a panel for each of its values.
    along
        The column whose values are the points, if `x` is itself measured and so averaged too.
    log
        The logarithmic axes. Their means are geometric.
    """

    frame: pd.DataFrame
    x: str
    y: str
    by: str = "method"
    spread: str | None = None
    panels: str | None = None
    along: str | None = None
    log: str = "xy"


def legend(curves: Curves, known: dict[str, Stroke]) -> dict[str, Stroke]:
    """Each line's stroke, highest line first. `known` keeps a method's the same in every chart."""
    lines = _drawn(curves).groupby(curves.by, sort=False)[curves.y]
    heights = lines.agg(_mean(curves, "y")).rename(str)
    for name in heights.index:
        known.setdefault(name, _OTHERS[(len(known) - 1) % len(_OTHERS)] if known else _LEAD)
    return {name: known[name] for name in heights.sort_values(ascending=False).index}


def panels(curves: Curves, strokes: dict[str, Stroke]) -> dict[str, str]:
    """Each panel's caption and image."""
    frame = _drawn(curves)
    groups = frame.groupby(curves.panels or (lambda _: ""), sort=False)
    return {str(caption): image(_panel(curves, part, strokes)) for caption, part in groups}


def image(figure: Figure) -> str:
    """A data address. A browser runs nothing that an image holds."""
    svg = BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"


def _drawn(curves: Curves) -> pd.DataFrame:
    columns = curves.frame.columns.union([curves.x, curves.y, curves.by], sort=False)
    return curves.frame.reindex(columns=columns).dropna(subset=[curves.x, curves.y])


def _mean(curves: Curves, axis: str) -> Callable[[pd.Series], float] | str:
    return geometric_mean if axis in curves.log else "mean"


def _panel(curves: Curves, frame: pd.DataFrame, strokes: dict[str, Stroke]) -> Figure:
    figure = Figure(figsize=(4.6, 3.5))
    axes = figure.add_subplot()
    x_mean, y_mean = _mean(curves, "x"), _mean(curves, "y")
    along = curves.along or curves.x
    for name, runs in frame.groupby(curves.by, sort=False):
        colour, style, width = strokes[str(name)]
        points = runs.groupby(along)
        xs, ys = points[curves.x].agg(x_mean), points[curves.y].agg(y_mean)
        axes.plot(xs, ys, "o", color=colour, ls=style, lw=width, ms=2 + width, zorder=2 + width)
        if curves.spread:
            means = runs.groupby([along, curves.spread])[curves.y].agg(y_mean).groupby(along)
            axes.fill_between(xs, means.min(), means.max(), color=colour, alpha=0.13, lw=0)
            axes.vlines(xs, means.min(), means.max(), color=colour, lw=0.8)
    axes.set(**{f"{axis}scale": "log" for axis in curves.log})
    for name in curves.log:
        _plain_numbers(axes.xaxis if name == "x" else axes.yaxis)
    if "x" in curves.log and len(steps := np.unique(frame[curves.x])) <= _MOST_TICKS:
        axes.set_xticks(steps)
        axes.set_xticks([], minor=True)
    axes.set_xlabel(printable(curves.x), **PLAIN)
    axes.set_ylabel(printable(curves.y), **PLAIN)
    axes.grid(color=FAINT)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _plain_numbers(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axis.set_major_formatter(lambda tick, _: f"{tick:,.0f}" if tick >= 100 else f"{tick:.3g}")
    axis.set_minor_formatter(NullFormatter())
