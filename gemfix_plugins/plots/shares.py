"""The pie chart."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Wedge
from scipy.optimize import isotonic_regression

from gemfix_plugins.arrays import Floats
from gemfix_plugins.plots import style
from gemfix_plugins.plots.canvas import new_canvas
from gemfix_plugins.plots.cohorts import panel_per_cohort
from gemfix_plugins.plots.sources import summarise
from gemfix_plugins.plots.summary import Kind, display_limit, tally

_RADIUS = 105.0
_LINE = 12.5
_LABEL_X = _RADIUS + 30


@panel_per_cohort
def pie(
    source: Any,
    *,
    items: Kind = "features",
    index: str | None = None,
    max_order: int = 2,
    max_display: int | None = 9,
    ax: Axes | None = None,
) -> Axes:
    """Each item's share of the total absolute strength. The weakest share one slice.

    `source` is anything that `graph` takes. `items` is ``"features"``, ``"terms"`` or ``"all"``.

    Examples
    --------
    >>> import gemfix_plugins as gf
    >>> result = gf.GemFix().explain_game(lambda z: z.all(1), 2, names=["not", "bad"])
    >>> ax = gf.plots.pie(result)
    """
    summary = summarise(source, index, max_order)
    everything = [item for item in summary.items(items) if item.value]
    shown = everything[: display_limit(max_display)]
    slices = [(summary.label(item), item.strength, summary.colour(item)) for item in shown]
    if rest := everything[len(shown) :]:
        slices.append((tally(rest, "other"), sum(item.strength for item in rest), style.NEUTRAL))
    shares = np.array([strength for _, strength, _ in slices])
    shares /= shares.sum()
    labels = [f"{label}  {share:.1%}" for (label, _, _), share in zip(slices, shares, strict=True)]
    middles = 2 * np.pi * (np.cumsum(shares) - shares / 2)
    rims = np.column_stack([np.sin(middles), np.cos(middles)])
    sides = np.where(rims[:, 0] >= 0, 1, -1)
    spans = np.array([_LINE * (label.count("\n") + 1) + 3 for label in labels])
    heights = (_RADIUS + 14) * rims[:, 1]
    for side in (1, -1):
        heights[sides == side] = -side * _spread(
            -side * heights[sides == side], spans[sides == side]
        )

    reach = _LABEL_X + 6 + max(map(style.text_width, labels), default=0)
    tall = np.max(np.abs(heights) + spans, initial=_RADIUS + 8)
    subject = {"all": "feature and interaction", "features": "feature", "terms": "interaction"}
    title, note = (
        f"Share of strength by {subject[items]}",
        summary.index_note * (items != "features"),
    )
    canvas = new_canvas(ax, 2 * reach, 2 * tall, title, summary, note)
    for k, (_, _, fill) in enumerate(slices):
        start, end = 90 - np.degrees(middles[k]) + np.array([-180, 180]) * shares[k]
        ring = Wedge((0, 0), _RADIUS, start, end, width=0.45 * _RADIUS, fc=fill, ec="white", lw=1.5)
        canvas.ax.add_patch(ring)
        side, height = sides[k], heights[k]
        leader = [rims[k] * (_RADIUS + 2), rims[k] * (_RADIUS + 14), (side * _LABEL_X, height)]
        canvas.ax.plot(*np.transpose(leader), color=style.NEUTRAL, lw=0.7, zorder=0)
        align = "left" if side > 0 else "right"
        canvas.text(side * (_LABEL_X + 4), height, labels[k], ha=align, va="center")
    if not slices:
        canvas.ax.add_patch(Wedge((0, 0), _RADIUS, 0, 360, width=0.45 * _RADIUS, fc=style.FAINT))
    total = style.number(sum(item.strength for item in everything), signed=False)
    canvas.text(0, 0, f"total\n{total}", ha="center", va="center", color=style.MUTED)
    if summary.signed:
        canvas.legend([item for item in shown if summary.overlaps(item)])
    return canvas.ax


def _spread(wanted: Floats, spans: Floats) -> Floats:
    """The positions nearest to `wanted` at which boxes of these spans follow without overlap."""
    packed = np.cumsum(spans) - spans / 2
    return isotonic_regression(wanted - packed).x + packed if len(wanted) else wanted
