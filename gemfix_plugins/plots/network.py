"""The graph of features and their interactions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from gemfix_plugins.plots import style
from gemfix_plugins.plots.canvas import new_canvas
from gemfix_plugins.plots.cohorts import panel_per_cohort
from gemfix_plugins.plots.ring import lay_out
from gemfix_plugins.plots.sources import summarise
from gemfix_plugins.plots.summary import Summary

_DISC = 0.7 * np.array(
    [[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]]
)  # points that no number may cover


@panel_per_cohort
def graph(
    source: Any,
    *,
    index: str | None = None,
    max_order: int = 2,
    threshold: float = 0.01,
    max_display: int | None = 20,
    ax: Axes | None = None,
) -> Axes:
    """Features as discs, pairs as lines, and larger terms as diamonds joined to their members.

    Size is strength and colour is sign. Many rows give mean strengths, which have no sign. A
    disc is a Shapley value, which already holds its share of each term, or a surrogate's node
    effect. Features are seated so that few lines cross, always in the same way for one input.

    Parameters
    ----------
    source
        A result, many results, a fitted `GBEx`, the graph of any of these, or a host's explanation.
        Cohorts, as a dict of such sources or from shap, get a panel each.
    index, max_order
        ``"mobius"`` for the listed terms, or an interaction index. By default the listed terms
        where they describe the game, and else k-SII.
    threshold
        Cut the items below this share of the strongest.
    max_display
        The most features, and the most terms. ``threshold=0, max_display=None`` shows everything.
        They are chosen in turns, and a term brings all its members, so that large main effects
        do not crowd interactions out. An index gets half as many terms.

    Examples
    --------
    >>> import gemfix_plugins as gf
    >>> result = gf.GemFix().explain_game(lambda z: z.all(1), 2, names=["not", "bad"])
    >>> gf.plots.graph(result).get_title()
    'Shapley values and interactions'
    """
    summary = summarise(source, index, max_order).pruned(threshold, max_display)
    ring = lay_out(summary) if ax is None else lay_out(summary, style.size_in_points(ax))
    canvas = new_canvas(
        ax, ring.width, ring.height, graph_title(summary), summary, graph_note(summary)
    )
    canvas.ax.add_artist(Circle((0, 0), ring.radius, fill=False, ec=style.FAINT, zorder=0))
    canvas.links(ring.links)
    for node in ring.nodes:
        (x, y), align = node.centre, "left" if node.side > 0 else "right"
        fill = style.colour(node.feature.value, summary.signed)
        canvas.ax.add_artist(Circle((x, y), node.radius, fc=fill, ec="white", lw=0.8, zorder=5))
        canvas.text(node.number_x, y, node.number, style.SMALL_FONT, ha=align, color=style.MUTED)
        canvas.text(node.name_x, y, node.name, ha=align)
    canvas.numbers(
        ring.links, [node.centre + node.radius * step for node in ring.nodes for step in _DISC]
    )
    canvas.legend(summary.terms)
    return canvas.ax


def graph_title(summary: Summary) -> str:
    if not summary.signed:
        return "Mean strength of features and interactions"
    return f"{'Effects' if summary.is_surrogate else 'Shapley values'} and interactions"


def graph_note(summary: Summary) -> str:
    """What the picture leaves out."""
    notes = [summary.note]
    if not summary.names:
        notes.append("There are no features.")
    if residual := summary.facts.get("residual"):
        kind = "Residual" if summary.signed else "Mean |residual|"
        notes.append(f"{kind} of the surrogate: {style.number(residual, summary.signed)}.")
    return " ".join(filter(None, notes))
