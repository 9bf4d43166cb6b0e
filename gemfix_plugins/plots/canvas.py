"""Drawings whose text must fit their shapes: laid out in points, then scaled as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.text import Text

from gemfix_plugins.arrays import Floats
from gemfix_plugins.plots import style
from gemfix_plugins.plots.summary import OVERLAP_KEY, Summary, largest
from gemfix_plugins.results.interactions import Term

_MARGIN, _BELOW = 14, 30
LEAST_WIDTH = 440.0
_MOST_NUMBERS = 10
_MOST_AVOIDED = 40
_SHORT_LINK = 70


@dataclass(frozen=True)
class Connector:
    """A term as cubic Bézier curves, ``(curves, 4, 2)``, that pass through or meet at `middle`."""

    term: Term
    curves: Floats
    middle: Floats
    width: float

    @property
    def has_hub(self) -> bool:
        return len(self.term.players) > 2

    @property
    def hub_radius(self) -> float:
        return 4 + 0.9 * self.width


def along(curves: Floats, share: Any) -> Floats:
    """The points at a share of the way along cubic Bézier curves."""
    t = np.asarray(share)[..., None]
    return ((1 - t) ** [3, 2, 1, 0] * t ** [0, 1, 2, 3] * [1, 3, 3, 1]) @ curves


def link_widths(summary: Summary, widest: float) -> list[float]:
    """A line width for each term. Terms that are small beside the features stay thin."""
    full = max(largest(summary.terms), 0.3 * max((f.strength for f in summary.features), default=0))
    return [
        (0.7 + (widest - 0.7) * term.strength / full) * (0.7 if len(term.players) > 2 else 1)
        for term in summary.terms
    ]


class _ShrinkingText(Text):
    """Text that shrinks with its axes, so that a later layout cannot make labels collide."""

    def __init__(self, x: float, y: float, text: str, unit: float, **options: Any) -> None:
        super().__init__(x, y, text, clip_on=False, in_layout=False, **options)
        self._unit, self._full_size = unit, options["size"]

    def draw(self, renderer: RendererBase) -> None:
        pixels = self._unit * np.ptp(self.get_transform().transform([[0, 0], [1, 0]])[:, 0])
        scale = min(1, pixels / renderer.points_to_pixels(1))
        self.get_fontproperties().set_size(self._full_size * scale)
        super().draw(renderer)


@dataclass(frozen=True)
class Canvas:
    """Axes that show a drawing at `scale`. One point of the drawing is `unit` in coordinates."""

    ax: Axes
    summary: Summary
    scale: float = 1.0
    unit: float = 1.0

    def text(self, x: float, y: float, text: str, size: float = style.FONT, **options: Any) -> None:
        defaults = {"va": "center_baseline", "color": style.INK, "zorder": 6, **style.PLAIN}
        self.ax.add_artist(_ShrinkingText(x, y, text, self.unit, size=size, **defaults | options))

    def links(self, links: list[Connector], *, halo: bool = False) -> None:
        """Draw terms, the strongest on top. A halo lifts them off a busy background."""
        codes = [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]
        for link in reversed(links):
            colour, width = self.summary.colour(link.term), link.width * self.scale
            curve = PathPatch(
                Path(link.curves.reshape(-1, 2), codes * len(link.curves)),
                fill=False,
                edgecolor=colour,
                linewidth=width,
                alpha=1 if halo else 0.35 + 0.4 * link.term.strength / largest([links[0].term]),
                capstyle="round",
                path_effects=[withStroke(linewidth=width + 2, foreground="white")] if halo else [],
                zorder=2,
            )
            self.ax.add_artist(curve)
            if link.has_hub:
                size = 1.4 * link.hub_radius * self.scale
                self.ax.add_artist(_marker(link.middle, "D", colour, size))

    def numbers(self, links: list[Connector], taken: list[Floats]) -> None:
        """Print the strongest terms' values where they cover no hub and none of `taken`."""
        unit, taken = self.unit, taken + [link.middle for link in links if link.has_hub]
        for link in links[:_MOST_NUMBERS]:
            text = style.number(link.term.value, self.summary.signed)
            half = style.text_width(text, 8) / 2
            places = _places_for_number(link, half, unit)
            gaps = np.abs(places[:, None] - np.reshape(taken, (-1, 2))) / unit
            places = places[~np.any((gaps < [half + 7, 11.5]).all(2), axis=1)]
            if not len(places):
                continue
            others = [
                other for other in links[:_MOST_AVOIDED] if other.has_hub or other is not link
            ]
            ink = [along(other.curves, np.linspace(0, 1, 60)).reshape(-1, 2) for other in others]
            gaps = np.abs(places[:, None] - np.vstack([np.zeros((0, 2)), *ink])) / unit
            x, y = places[(gaps < [half + 2, 7]).all(2).sum(1).argmin()]
            self.text(x, y, text, 8, ha="center", bbox=style.BACKING)
            taken += [np.array([x + unit * dx, y]) for dx in (4 - half, 0, half - 4)]

    def legend(self, terms: Sequence[Term] = ()) -> None:
        if self.summary.signed:
            keys = {"raises": ("o", style.POSITIVE, 7), "lowers": ("o", style.NEGATIVE, 7)}
        else:
            keys = {"size is strength": ("o", style.UNSIGNED, 7)}
        if any(map(self.summary.overlaps, terms)):
            keys[OVERLAP_KEY] = ("_", style.OVERLAP, 10)
        if any(len(term.players) == 2 for term in terms):
            keys["pair"] = ("_", style.MUTED, 10)
        if any(len(term.players) > 2 for term in terms):
            keys["three or more"] = ("D", style.MUTED, 7)
        marks = {name: _marker(np.zeros(2), *key) for name, key in keys.items()}
        style.legend(self.ax, marks, handlelength=1.2, handletextpad=0.4, columnspacing=1.2)


def _places_for_number(link: Connector, half_width: float, unit: float) -> Floats:
    """Where a term's value may go, best first: around its hub, or by its line."""
    clearance = np.array([half_width + 3, 7])
    if link.has_hub:
        steps = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])
        return link.middle + unit * steps * (link.hub_radius + clearance)
    places = along(link.curves[0], [0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.74])
    start, end = link.curves[0, [0, -1]]
    bow = link.middle - (start + end) / 2
    if np.hypot(*(end - start)) > _SHORT_LINK * unit or not bow.any():
        return places
    # On a short line, the number would hide most of it.
    beside = link.middle + unit * bow / np.hypot(*bow) * (link.width / 2 + clearance)
    return np.vstack([beside, places])


def _marker(place: Floats, shape: str, colour: str, size: float) -> Line2D:
    marker = Line2D(place[:1], place[1:], linestyle="", marker=shape, markersize=size, zorder=4)
    edge = {"mec": colour, "mew": 2.5} if shape == "_" else {"mec": "white", "mew": 0.8}
    marker.update({"mfc": colour, **edge})
    return marker


def new_canvas(
    ax: Axes | None, width: float, height: float, title: str, summary: Summary, note: str = ""
) -> Canvas:
    """A captioned canvas whose origin is the centre of a drawing of this size in points."""
    if ax is None:
        inner = np.array([max(width, LEAST_WIDTH), height])
        figure = pyplot.figure(figsize=tuple(inner / style.POINTS_PER_INCH), layout="none")
        ax = figure.add_axes((0, 0, 1, 1))
        above = style.caption(ax, title, summary.facts, note)
        outer = inner + np.array([2 * _MARGIN, _BELOW + above + _MARGIN])
        figure.set_size_inches(*outer / style.POINTS_PER_INCH)
        ax.set_position((*([_MARGIN, _BELOW] / outer), *(inner / outer)))
    else:
        style.caption(ax, title, summary.facts, note)
    room = np.array(style.size_in_points(ax))
    scale = min(1.0, *room / [width, height])
    half_width, half_height = room / scale / 2
    ax.set(xlim=(-half_width, half_width), ylim=(-half_height, half_height), aspect="equal")
    ax.set_axis_off()
    return Canvas(ax, summary, scale)
