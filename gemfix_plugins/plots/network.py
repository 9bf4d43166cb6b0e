"""The graph of features and their interactions."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import Circle

from gemfix_plugins.plots import style
from gemfix_plugins.plots.canvas import new_canvas
from gemfix_plugins.plots.ring import lay_out
from gemfix_plugins.plots.summary import Summary, summarise


def graph(
    source: Any, *, threshold: float = 0.01, max_display: int | None = 20, ax: Axes | None = None
) -> Axes:
    """Features as discs, pairs as lines, and larger terms as diamonds joined to their members.

    Size is strength and colour is sign. Many rows give mean strengths, which have no sign.

    Parameters
    ----------
    source
        A result, many results, a fitted `GBEx`, the graph of any of these, or a host's explanation.
    threshold
        Cut the items below this share of the strongest.
    max_display
        The most features, and the most terms. ``threshold=0, max_display=None`` shows everything.
    """
    summary = summarise(source).pruned(threshold, max_display)
    ring = lay_out(summary) if ax is None else lay_out(summary, style.size_in_points(ax))
    canvas = new_canvas(
        ax, ring.width, ring.height, graph_title(summary), summary, graph_note(summary)
    )
    canvas.ax.add_artist(Circle((0, 0), ring.radius, fill=False, ec=style.FAINT, zorder=0))
    canvas.links(ring.links, summary.signed)
    for node in ring.nodes:
        (x, y), align = node.centre, "left" if node.side > 0 else "right"
        fill = style.colour(node.feature.value, summary.signed)
        canvas.ax.add_artist(Circle((x, y), node.radius, fc=fill, ec="white", lw=0.8, zorder=5))
        canvas.text(node.number_x, y, node.number, style.SMALL_FONT, ha=align, color=style.MUTED)
        canvas.text(node.name_x, y, node.name, ha=align)
    canvas.numbers(ring.links, summary.signed, [node.centre for node in ring.nodes])
    canvas.legend(summary.signed, summary.terms)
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
    elif not any(item.is_term for item in (*summary.terms, *summary.cut)):
        notes.append("No interactions stand out.")
    if residual := summary.facts.get("residual"):
        kind = "Residual" if summary.signed else "Mean |residual|"
        notes.append(f"{kind} of the surrogate: {style.number(residual, summary.signed)}.")
    return " ".join(filter(None, notes))
