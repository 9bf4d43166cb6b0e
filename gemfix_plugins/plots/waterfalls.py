"""The waterfall: steps from the base value to the prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gemfix_plugins.plots import style
from gemfix_plugins.plots.bars import Row, draw_rows, legend_keys, row_of
from gemfix_plugins.plots.cohorts import panel_per_cohort
from gemfix_plugins.plots.sources import LISTED, summarise_row
from gemfix_plugins.plots.summary import Summary, display_limit, tally
from gemfix_plugins.results.interactions import Term, ranked

_MOST_NAMED_TERMS = 3
_NAMED_SHARE = 0.02  # of the strongest feature, below which a term is not worth a line


@panel_per_cohort
def waterfall(
    source: Any,
    *,
    interactions: bool = True,
    index: str | None = None,
    max_order: int = 2,
    max_display: int | None = 12,
    ax: Axes | None = None,
) -> Axes:
    """Steps from the base value to exactly the prediction, for one row.

    The steps are Shapley values, as in every other plot, and the strongest interactions are named
    below. With an `index`, they are each feature alone and each interaction, as they always are
    for a surrogate. ``interactions=False`` leaves the interactions out.

    A solid bar is then a feature alone, and a pale one an interaction. A remainder holds the weaker
    items, and GBEx's residual has a step of its own. When a model saturates, such steps are large
    and cancel each other. A bare graph holds no effects alone, so its solid bars are Shapley values
    less their shares of the listed terms.

    Examples
    --------
    >>> import gemfix_plugins as gf
    >>> result = gf.GemFix().explain_game(lambda z: z.all(1), 2, names=["not", "bad"])
    >>> ax = gf.plots.waterfall(result, index="mobius")
    """
    summary = summarise_row(source, "waterfall", index if interactions else LISTED, max_order)
    base, prediction = summary.facts["base_value"], summary.facts["prediction"]
    apart = interactions and (index is not None or summary.is_surrogate)
    steps = ranked(
        [*_main_effects(summary, max_order), *summary.terms] if apart else summary.features
    )
    steps = [step for step in steps if step.value]
    shown = steps[: display_limit(max_display)]
    rows, others = [row_of(summary, step) for step in shown], steps[len(shown) :]
    residual = summary.facts.get("residual", 0.0)
    # Hidden main effects and unlisted terms are often large and cancel, so they share one step.
    rest = prediction - base - residual - sum(row.value for row in rows)
    noise = 1e-9 * max((step.strength for step in shown), default=0) + 4 * np.spacing(abs(base))
    alone = apart or summary.is_surrogate
    remainder = "remainder" if alone else tally(others, "other")
    for label, value in ((remainder, rest), ("residual of the surrogate", residual)):
        if abs(value) > noise:
            rows.append(Row(label, value, style.NEUTRAL, style.NEUTRAL))
    levels = base + np.cumsum([0, *(row.value for row in rows)])
    inside = _inside_steps(summary) if interactions and not apart else []
    ax, heights = draw_rows(ax, rows, levels[:-1], np.zeros(len(rows)), True, 1.3, len(inside))
    ax.vlines(levels[1:-1], heights[:-1], heights[1:], color=style.MUTED, lw=0.6, zorder=1)
    _mark_ends(ax, base, prediction, np.ptp(levels))
    keys = legend_keys(shown, "feature alone", summary) if alone else {}
    style.bar_axes(ax, summary.facts["scale"], keys)
    style.footnote(ax, inside)
    held = [tally(others, "weaker")] if others else []
    if abs(rest - sum(step.value for step in others)) > noise:
        held.append("the other interactions" if interactions else "all interactions")
    note = f"The remainder holds {', plus '.join(held)}." if held and abs(rest) > noise else ""
    notes = [note if alone else "Each step is a Shapley value.", summary.index_note * interactions]
    style.caption(ax, "Base value to prediction", summary.facts, " ".join(notes))
    return ax


def _inside_steps(summary: Summary) -> list[str]:
    """Lines that name the strongest terms, which the steps hold already."""
    terms = summary.with_top_terms(_NAMED_SHARE, _MOST_NAMED_TERMS).terms
    lines = [
        f"{style.number(term.value)}  "
        + " × ".join(style.short(summary.labels[player], 40) for player in term.players[:4])
        + " × …" * (len(term.players) > 4)
        + " (overlap)" * summary.overlaps(term)
        for term in terms
    ]
    return ["Strongest interactions, already counted in the steps:", *lines] if lines else []


def _main_effects(summary: Summary, max_order: int) -> Sequence[Term]:
    """Each feature alone. A bare graph has only Shapley values less their shares of its terms."""
    if summary.is_surrogate and summary.index == LISTED:
        return summary.features
    values = np.array([feature.value for feature in summary.features])
    if summary.results and summary.results[0].fits:
        result = summary.results[0].single()
        # Below its top order, STII is the Möbius coefficient.
        index = ("STII", 2) if summary.index == LISTED else (summary.index, max_order)
        if covered := list(result.covered):
            values[covered] = result.fit_index(*index).values_of(np.arange(len(covered))[:, None])
    else:
        for term in summary.terms:
            values[list(term.players)] -= term.value / len(term.players)
    return [Term((player,), value) for player, value in enumerate(values)]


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
