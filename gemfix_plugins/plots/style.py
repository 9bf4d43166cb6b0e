"""What all plots share: colours, numbers, users' text, axes and the caption."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.textpath import text_to_path
from matplotlib.transforms import ScaledTranslation

from gemfix_plugins.results.graph import printable

POSITIVE = "#ff0051"
NEGATIVE = "#008bfb"
UNSIGNED = "#7a4fc9"
OVERLAP = "#159a80"
INK = "#222222"
MUTED = "#6b6b6b"
NEUTRAL = "#b4b4b4"
FAINT = "#ececec"

SIGNED_MAP = LinearSegmentedColormap.from_list("signed", [NEGATIVE, "white", POSITIVE], N=255)
UNSIGNED_MAP = LinearSegmentedColormap.from_list("unsigned", ["white", UNSIGNED])

FONT = 10.0
SMALL_FONT = 8.5
POINTS_PER_INCH = 72

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Options for any text that users wrote, so that ``$`` stays a dollar sign."""

BACKING = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.94}
"""The box that keeps lines from striking through a number."""

_COHORT_COLOURS = (UNSIGNED, "#e8a317", OVERLAP, "#8c564b", "#4b5d73", "#d98cc6")
_NAME_LENGTH = 48
_PASSAGE_LENGTH = 160
_MOST_WORDS = 3  # in one player, past which players are passages
_MOST_LINES = 4
_CAPTION_LENGTH = 84


def colour(value: float, signed: bool = True) -> str:
    """Red for a rise, blue for a fall, and purple for a strength that has no sign."""
    if value == 0:
        return NEUTRAL
    if not signed:
        return UNSIGNED
    return POSITIVE if value > 0 else NEGATIVE


def tint(value: float, depth: float) -> str:
    """`colour`, from white at depth 0 to its full strength at depth 1."""
    return to_hex(SIGNED_MAP(0.5 + math.copysign(depth, value) / 2))


def pale(colour: str) -> str:
    red, green, blue = 0.7 + 0.3 * np.array(to_rgb(colour))
    return to_hex((red, green, blue))


def cohort(position: int) -> str:
    return _COHORT_COLOURS[position % len(_COHORT_COLOURS)]


def is_passage(name: str) -> bool:
    name = re.sub(r" \[\d+\]$", "", name)  # the position of a repeated name
    return len(name) > _NAME_LENGTH or len(name.split()) > _MOST_WORDS


def feature_name(name: object) -> str:
    """A term of bare positions would read as arithmetic. A passage is cut to a line or two."""
    if isinstance(name, str) and is_passage(name):
        return short(" ".join(name.split()), _PASSAGE_LENGTH)
    return f"feature {name}" if isinstance(name, int) else printable(name)


def number(value: float, signed: bool = True, unit: float | None = None) -> str:
    """Three significant digits of `value`, or as many decimals as `unit` would get."""
    sign, size = "+" if signed else "", abs(unit or value)
    if value == 0 or not math.isfinite(size):
        return f"{value + 0:g}"
    if 1e-4 <= size < 1e7:
        text = f"{value:{sign}z,.{max(0, 2 - math.floor(math.log10(size) + 2e-4))}f}"
    else:
        text = f"{value:{sign}.{3 + max(0, round(math.log10(abs(value) / size)))}g}"
    return text.replace("-", "−")


def short(text: object, length: int = _NAME_LENGTH) -> str:
    """At most `length` printable characters. Both ends stay, as either may tell names apart."""
    shown = printable(text).strip() or "␣"
    if len(shown) <= length:
        return shown
    tail = (length - 1) // 2
    return f"{shown[: length - 1 - tail]}…{shown[-tail:]}"


def product(names: Sequence[str]) -> str:
    """``a × b × c``, in a few short lines."""
    lines = [short(names[0])]
    for done, name in enumerate(map(short, names[1:]), 1):
        if len(lines[-1]) + len(name) < _NAME_LENGTH:
            lines[-1] += f" × {name}"
        elif len(lines) < _MOST_LINES:
            lines.append(f"× {name}")
        else:
            lines[-1] += f" × {len(names) - done} more"
            break
    return "\n".join(lines)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def text_width(text: str, size: float = FONT) -> float:
    """The width in points of the longest line."""
    font = FontProperties(size=size)
    return max(
        text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]
        for line in text.split("\n")
    )


def new_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """`ax`, or the axes of a new figure of this size in inches."""
    if ax is not None:
        return ax
    layout = ConstrainedLayoutEngine(w_pad=0.14, h_pad=0.14)
    return pyplot.subplots(figsize=(width, height), layout=layout)[1]


def size_in_points(ax: Axes) -> tuple[float, float]:
    width, height = np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size)
    return width * POINTS_PER_INCH / ax.figure.dpi, height * POINTS_PER_INCH / ax.figure.dpi


def describe(facts: Mapping[str, Any]) -> list[str]:
    """What a graph's attributes say about it, as phrases."""
    named = facts["output"] != "output"
    phrases = [f"{short(facts['output'])} ({facts['scale']})" if named else facts["scale"]]
    if "fidelity" in facts:
        known = not math.isnan(facts["fidelity"])
        measured = f"R² = {facts['fidelity']:.3f}" if known else "unknown"
        phrases.append(f"surrogate fidelity {measured}")
    phrases.append(f"against {short(facts['background'], 60)}")
    if "rows" not in facts and facts.get("evaluations", 0) > 1:
        phrases.append(counted(facts["evaluations"], "evaluation"))
    if "rows" in facts and f" {counted(facts['rows'], 'row')}" not in facts["background"]:
        phrases.append(f"{counted(facts['rows'], 'row')} explained")
    if facts.get("exact") and "fidelity" not in facts:
        phrases.append("exact")
    return phrases + ([short(facts["notes"], 160)] if "notes" in facts else [])


def caption(ax: Axes, title: str, facts: Mapping[str, Any], note: str = "") -> float:
    """Put `title` above the axes, with the output, scale and fidelity from a graph's attributes.

    Returns the height that this takes, in points.
    """
    length = int(min(_CAPTION_LENGTH, max(24, size_in_points(ax)[0] / (0.55 * SMALL_FONT))))
    lines: list[str] = []
    for phrase in describe(facts):
        if lines and len(lines[-1]) + len(phrase) + 3 <= length:
            lines[-1] += f" · {phrase}"
        else:
            lines += textwrap.wrap(phrase, length)
    lines += textwrap.wrap(note.strip(), length)
    ax.annotate(
        "\n".join(lines),
        (0, 1),
        (0, 7),
        xycoords="axes fraction",
        textcoords="offset points",
        va="bottom",
        size=SMALL_FONT,
        color=MUTED,
        linespacing=1.3,
        **PLAIN,
    )
    above = 13 + 1.3 * SMALL_FONT * len(lines)
    ax.set_title(title, x=0, y=1, ha="left", pad=above, size=12, weight="bold", color=INK, **PLAIN)
    return above + 12


def legend(ax: Axes, keys: Mapping[str, Artist], **options: Any) -> None:
    """One line of keys below the axes, so that it covers nothing."""
    options |= {"loc": "upper left", "bbox_to_anchor": (0, 0), "borderpad": 0, "frameon": False}
    options.setdefault("ncols", len(keys))
    drawn = ax.legend(keys.values(), keys, fontsize=SMALL_FONT, labelcolor=MUTED, **options)
    pyplot.setp(drawn.get_texts(), **PLAIN)


def bar_axes(ax: Axes, scale: str, keys: Mapping[str, Artist]) -> None:
    """Dress the axes of horizontal bars."""
    ax.set_xlabel(scale, **PLAIN)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(NEUTRAL)
    ax.tick_params("y", length=0, labelcolor=INK)
    ax.tick_params("x", color=NEUTRAL, labelcolor=MUTED, labelsize=SMALL_FONT)
    ax.locator_params("x", nbins=6)
    ax.grid(axis="y", color=FAINT, lw=0.6)
    ax.set_axisbelow(True)
    if keys:
        below = ax.transAxes + ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)
        legend(ax, keys, bbox_transform=below, ncols=3)


def footnote(ax: Axes, lines: Sequence[str]) -> None:
    """Lines below the axis, which start where the labels of its rows do."""
    if lines:
        indent = max((text_width(label.get_text()) for label in ax.get_yticklabels()), default=0)
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        look: dict[str, Any] = {"size": SMALL_FONT, "color": INK, "linespacing": 1.5, **PLAIN}
        ax.annotate("\n".join(lines), (0, 0), (-indent, -40), va="top", **place, **look)


def colour_bar(ax: Axes, colours: ScalarMappable, label: str) -> None:
    """A slim colour scale beside the axes, as tall as they are."""
    scale = ax.figure.colorbar(colours, cax=ax.inset_axes((1.03, 0, 0.03, 1)))
    scale.set_label(label, size=SMALL_FONT, color=MUTED)
    scale.ax.tick_params(length=0, labelsize=SMALL_FONT, labelcolor=MUTED)
    scale.ax.locator_params(nbins=5)
    scale.ax.spines[:].set_visible(False)
