"""An image with its regions coloured, and links between the regions that interact."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from numpy.typing import ArrayLike
from scipy import ndimage

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.plots import style
from gemfix_plugins.plots.canvas import Canvas, Connector, along, link_widths
from gemfix_plugins.plots.sources import summarise_row
from gemfix_plugins.plots.summary import Summary, largest
from gemfix_plugins.results.interactions import Term

_LONGER_SIDE_INCHES = 5.2
_CHANNELS = (1, 3, 4)


def image(
    source: Any,
    image: ArrayLike,
    segments: ArrayLike,
    *,
    index: str | None = None,
    max_order: int = 2,
    threshold: float = 0.02,
    max_display: int | None = 6,
    ax: Axes | None = None,
) -> Axes:
    """One image in grey, each region coloured by its value, and the strongest terms as links.

    Parameters
    ----------
    image
        Height by width, with channels first, last or absent, on any scale.
    segments
        Each pixel's region. The distinct ids, in rising order, are the players.
    threshold, max_display
        Cut the terms below this share of the strongest item, and past this number.

    Examples
    --------
    >>> import gemfix_plugins as gf
    >>> result = gf.GemFix().explain_game(lambda z: z.all(1), 2)
    >>> ax = gf.plots.image(result, np.eye(4), segments=np.tri(4, dtype=int))
    """
    summary = summarise_row(source, "image", index, max_order).with_top_terms(
        threshold, max_display
    )
    grey, regions = _grey(image), _regions(segments, summary)
    if grey.shape != regions.shape:
        raise ValueError(f"The image is {grey.shape} pixels but its segments are {regions.shape}.")
    full = largest(summary.features)
    values = np.array([feature.value for feature in summary.features])
    inks = np.array([to_rgb(style.colour(value)) for value in values])
    cover = 0.62 * np.abs(values)[regions, None] / full
    picture = (1 - cover) * (0.25 + 0.75 * grey[..., None]) + cover * inks[regions]

    height, width = _LONGER_SIDE_INCHES * np.array(grey.shape) / max(grey.shape)
    ax = style.new_axes(ax, max(width, 4.6) + 1.2, height + 1.4)
    ax.imshow(picture, origin="upper")
    ax.plot(*_borders(regions), color="white", lw=0.5, alpha=0.6, scalex=False, scaley=False)
    ax.set_axis_off()
    linked = {member for term in summary.terms for member in term.players}
    anchors = {member: _deepest_point(regions == member) for member in sorted(linked)}
    unit = max(np.array(grey.shape[::-1]) / style.size_in_points(ax))
    canvas = Canvas(ax, summary, unit=unit)
    links: list[Connector] = []
    for term, thickness in zip(summary.terms, link_widths(summary, 5.5), strict=True):
        ends = np.array([anchors[member] for member in term.players])
        taken = [*anchors.values(), *(link.middle for link in links)]
        links.append(_link(term, ends, thickness, np.array(taken), unit, grey.shape))
    canvas.links(links, halo=True)
    dots = np.reshape(list(anchors.values()), (-1, 2))
    ax.scatter(dots[:, 0], dots[:, 1], 34, "white", edgecolors=style.INK, linewidths=1, zorder=5)
    canvas.numbers(links, list(dots))
    canvas.legend(summary.terms)
    style.colour_bar(ax, ScalarMappable(Normalize(-full, full), style.SIGNED_MAP), summary.measure)
    style.caption(ax, "Regions and their interactions", summary.facts, summary.note)
    return ax


def _channels_last(pixels: Any, what: str) -> np.ndarray:
    array = np.asarray(pixels.detach().cpu() if hasattr(pixels, "detach") else pixels)
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 2:
        return array[..., None]
    if array.ndim == 3 and array.shape[2] in _CHANNELS:
        return array
    if array.ndim == 3 and array.shape[0] in _CHANNELS:
        return np.moveaxis(array, 0, 2)
    raise ValueError(f"Expected the {what} of one picture, height by width, got {array.shape}.")


def _grey(image: ArrayLike) -> Floats:
    grey = np.nan_to_num(_channels_last(image, "pixels")[..., :3].mean(2, dtype=float))
    return (grey - grey.min()) / np.ptp(grey) if np.ptp(grey) else np.full(grey.shape, 0.8)


def _regions(segments: ArrayLike, summary: Summary) -> Indices:
    """Each pixel's player."""
    layers = _channels_last(segments, "segments")
    if (layers != layers[..., :1]).any():
        raise ValueError("The segments differ between channels. Give each pixel one region.")
    ids, regions = np.unique(layers[..., 0], return_inverse=True)
    if len(ids) != len(summary.names):
        raise ValueError(
            f"The segments have {len(ids)} regions but the result has {len(summary.names)} "
            "players. Pass the segments that were explained."
        )
    return regions.reshape(layers.shape[:2])


def _borders(regions: Indices) -> Floats:
    """The x and y of the pixel edges between regions, as one line broken by NaN."""
    beside = np.argwhere(np.diff(regions, axis=1))[:, None] + [
        [-0.5, 0.5],
        [0.5, 0.5],
        [np.nan] * 2,
    ]
    below = np.argwhere(np.diff(regions, axis=0))[:, None] + [[0.5, -0.5], [0.5, 0.5], [np.nan] * 2]
    return np.vstack([beside, below]).reshape(-1, 2).T[::-1]


def _deepest_point(inside: Any) -> Floats:
    """The x and y farthest from a region's edge. The centroid of a bent region lies outside it."""
    depth = ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
    deepest = np.argwhere(depth >= 0.8 * depth.max())
    return deepest[np.hypot(*(deepest - deepest.mean(0)).T).argmin()][::-1].astype(float)


def _link(
    term: Term, ends: Floats, width: float, taken: Floats, unit: float, shape: tuple[int, ...]
) -> Connector:
    """A link whose middle lies beside the members' centre, as clear of `taken` as it can."""
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    across = (ends[1] - ends[0])[::-1] * [1, -1]
    around = np.column_stack([np.cos(angles), np.sin(angles)])
    steps = np.outer([0.2, -0.2], across) if len(ends) == 2 else 22 * unit * around
    places = np.clip(ends.mean(0) + steps, 8 * unit, np.array(shape[::-1]) - 8 * unit)
    middle = places[np.linalg.norm(places[:, None] - taken, axis=2).min(1).argmax()]
    if len(ends) > 2:
        return Connector(
            term, np.array([[end, end, middle, middle] for end in ends]), middle, width
        )
    controls = np.array([[2, 1], [1, 2]]) @ ends / 3 + 4 / 3 * (middle - ends.mean(0))
    curves = np.array([[ends[0], *controls, ends[1]]])
    return Connector(term, curves, along(curves[0], 0.5), width)
