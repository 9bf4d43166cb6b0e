"""The two charts with a row per item: ranked bars and the waterfall."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from gemfix_plugins.arrays import Floats
from gemfix_plugins.plots import style
from gemfix_plugins.plots.summary import (
    Kind,
    Summary,
    display_limit,
    summarise,
    summarise_row,
    tally,
)
from gemfix_plugins.results.interactions import Term, ranked

_ROW_INCHES = 0.29
_BAR_HEIGHT = 0.66
_INTERVAL = 1.96
_MOST_SINGLETONS = 100


class _Row(NamedTuple):
    label: str
    value: float
    fill: str
    edge: str


def bar(
    source: Any, *, items: Kind = "all", max_display: int | None = 15, ax: Axes | None = None
) -> Axes:
    """Features and terms ranked by strength, with 95% error bars where errors are known.

    `source` is anything that `graph` takes. `items` is ``"all"``, ``"features"`` or ``"terms"``.
    """
    summary = summarise(source)
    everything = summary.items(items)
    shown = everything[: display_limit(max_display)]
    values = np.array([item.value for item in shown])
    errors = _INTERVAL * np.nan_to_num([item.std for item in shown], posinf=0)
    rows = [_row(summary, item) for item in shown]
    ax, heights = _draw_rows(ax, rows, np.zeros(len(rows)), errors, summary.signed)
    ax.axvline(0, color=style.MUTED, lw=0.8)
    notes = []
    if errors.any():
        known = errors > 0
        ax.errorbar(
            values[known], heights[known], xerr=errors[known], fmt="none", c=style.INK, lw=1
        )
        notes.append("Lines are 95% intervals.")
    if cut := everything[len(shown) :]:
        notes.append(f"Not shown: {tally(cut, 'weaker')}.")
    _legend(ax, shown, summary.measure, summary)
    ax.set_xlabel(summary.facts["scale"], **style.PLAIN)
    subject = {"all": "effects", "terms": "interactions"}.get(items, items)
    title = f"Strongest {subject}" if shown else f"No {subject} to show"
    style.caption(ax, title, summary.facts, " ".join(notes))
    return ax


def waterfall(
    source: Any, *, interactions: bool = True, max_display: int | None = 12, ax: Axes | None = None
) -> Axes:
    """Steps from the base value to exactly the prediction, for one row.

    The steps are each feature's effect alone, the listed terms, one remainder for everything
    else, and a surrogate's residual. With ``interactions=False`` no term is a step: features show
    their Shapley values, or a surrogate's node effects.
    """
    summary = summarise_row(source, "waterfall")
    base, prediction = summary.facts["base_value"], summary.facts["prediction"]
    steps = ranked([*_main_effects(summary), *summary.terms] if interactions else summary.features)
    shown = [step for step in steps if step.value][: display_limit(max_display)]
    rows = [_row(summary, step) for step in shown]
    residual = summary.facts.get("residual", 0.0)
    # Hidden main effects and unlisted terms are often large and cancel, so they share one step.
    rest = prediction - base - residual - sum(row.value for row in rows)
    noise = 1e-9 * max((step.strength for step in shown), default=0) + 4 * np.spacing(abs(base))
    for label, value in (("remainder", rest), ("residual of the surrogate", residual)):
        if abs(value) > noise:
            rows.append(_Row(label, value, style.NEUTRAL, style.NEUTRAL))
    levels = base + np.cumsum([0, *(row.value for row in rows)])
    ax, heights = _draw_rows(ax, rows, levels[:-1], np.zeros(len(rows)), signed=True, margin=1.3)
    ax.vlines(levels[1:-1], heights[:-1], heights[1:], color=style.MUTED, lw=0.6, zorder=1)
    _mark_ends(ax, base, prediction, np.ptp(levels))
    alone = interactions or summary.is_surrogate
    _legend(ax, shown, "feature alone" if alone else summary.measure, summary)
    ax.set_xlabel(summary.facts["scale"], **style.PLAIN)
    others = [step for step in steps[len(shown) :] if step.value]
    held = [tally(others, "weaker")] if others else []
    if alone and abs(rest - sum(step.value for step in others)) > noise:
        held.append("the unlisted interactions" if interactions else "all interactions")
    note = f"The remainder holds {', plus '.join(held)}." if held and abs(rest) > noise else ""
    style.caption(ax, "Base value to prediction", summary.facts, note)
    return ax


def _main_effects(summary: Summary) -> Sequence[Term]:
    """Möbius singletons. A bare graph has only Shapley values less their shares of its terms."""
    if summary.is_surrogate:
        return summary.features
    values = np.array([feature.value for feature in summary.features])
    for term in summary.terms:
        values[list(term.players)] -= term.value / len(term.players)
    effects = ranked(Term((member,), value) for member, value in enumerate(values))
    if not summary.results or not summary.results[0].fits:
        return effects
    result = summary.results[0].single()
    noise = 1e-12 * max((item.strength for item in summary.items("all")), default=0)
    # Each singleton costs a pass over the fit, so very wide results get the likeliest only.
    for rank, effect in enumerate(effects[:_MOST_SINGLETONS]):
        alone = result.mobius([result.names[effect.players[0]]])
        effects[rank] = effect._replace(value=alone if abs(alone) > noise else 0.0)
    return effects


def _row(summary: Summary, item: Term) -> _Row:
    colour = style.colour(item.value, summary.signed)
    fill = style.tint(item.value, 0.3, summary.signed) if item.is_term else colour
    return _Row(summary.label(item), item.value, fill, colour)


def _draw_rows(
    ax: Axes | None,
    rows: Sequence[_Row],
    starts: Floats,
    errors: Floats,
    signed: bool,
    margin: float = 0.2,
) -> tuple[Axes, Floats]:
    """Labelled bars from the top down, and the height of each. Tall labels get more room."""
    labels, values = [row.label for row in rows], np.array([row.value for row in rows])
    spans = np.array([1 + 0.58 * label.count("\n") for label in labels])
    heights = np.cumsum(spans) - spans / 2
    widest = max(map(style.text_width, labels), default=0) / style.POINTS_PER_INCH
    ax = style.new_axes(ax, 5.9 + widest, 1.8 + _ROW_INCHES * (spans.sum() + 2 * margin))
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
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(style.NEUTRAL)
    ax.tick_params("y", length=0, labelcolor=style.INK)
    ax.tick_params("x", color=style.NEUTRAL, labelcolor=style.MUTED, labelsize=style.SMALL_FONT)
    ax.locator_params("x", nbins=6)
    ax.grid(axis="y", color=style.FAINT, lw=0.6)
    ax.set_axisbelow(True)
    return ax, heights


def _mark_ends(ax: Axes, base: float, prediction: float, span: float) -> None:
    bottom, top = ax.get_ylim()
    ends = (("base value", base, top + 0.6), ("prediction", prediction, bottom - 0.6))
    for name, level, height in ends:
        ax.axvline(level, color=style.NEUTRAL, lw=0.8, ls=(0, (3, 3)), zorder=1)
        side = 1 if level <= np.mean(ax.get_xlim()) else -1
        ax.annotate(
            f"{name} {style.number(level, False, min(span, abs(level)) if level else None)}",
            (level, height),
            (5 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center_baseline",
            size=9,
            weight="bold",
            color=style.INK,
        )


def _legend(ax: Axes, shown: Sequence[Term], feature_name: str, summary: Summary) -> None:
    """Tell solid from pale bars."""
    term_name = summary.term_measure
    keys = {
        term_name if item.is_term else feature_name: style.FAINT if item.is_term else style.MUTED
        for item in sorted(shown, key=lambda item: item.is_term)
    }
    if keys:
        below = ax.transAxes + ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)
        patches = {name: Patch(fc=fill, ec=style.MUTED) for name, fill in keys.items()}
        style.legend(ax, patches, bbox_transform=below)
