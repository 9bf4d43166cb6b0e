"""Cohorts side by side: one panel each, or bars in groups."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from gemfix_plugins.plots import style
from gemfix_plugins.plots.sources import cohorts_of, default_index, summarise
from gemfix_plugins.plots.summary import Kind, Summary, display_limit
from gemfix_plugins.results import Term

Plot = TypeVar("Plot", bound=Callable[..., Any])

_PANEL_INCHES = 7.5, 6.5
_VARYING = {
    "output": "each cohort's own output",
    "scale": "each cohort's own scale",
    "background": "each cohort's own background",
}


def panel_per_cohort(plot: Plot) -> Plot:
    """Given cohorts, `plot` draws each on axes of its own, and returns a list of them."""

    @wraps(plot)
    def draw(source: Any, *args: Any, **options: Any) -> Any:
        if (cohorts := cohorts_of(source)) is None:
            return plot(source, *args, **options)
        if (axes := options.pop("ax", None)) is None:
            size = np.multiply(_PANEL_INCHES, [len(cohorts), 1])
            axes = pyplot.subplots(1, len(cohorts), figsize=size, layout="constrained")[1]
        if len(axes := list(np.ravel(axes))) != len(cohorts):
            raise ValueError(f"Pass one of ax for each of the {len(cohorts)} cohorts.")
        options["index"] = options.get("index") or default_index(list(cohorts.values()))
        for ax, (name, cohort) in zip(axes, cohorts.items(), strict=True):
            plot(cohort, *args, **options, ax=ax)
            ax.title.set_text(f"{style.short(name)}: {ax.get_title()}")
        return axes

    return cast(Plot, draw)


def grouped_bars(
    cohorts: Mapping[Any, Any],
    items: Kind,
    max_display: int | None,
    index: str | None,
    max_order: int,
    ax: Axes | None,
) -> Axes:
    """For each item that is strong in any cohort, a bar per cohort."""
    if has_terms := items != "features":
        index = index or default_index(list(cohorts.values()))
    summaries = [
        summarise(cohort, index, max_order, has_terms=has_terms) for cohort in cohorts.values()
    ]
    signed = all(summary.signed for summary in summaries)
    found: dict[frozenset, dict[int, Term]] = {}
    labels = {}
    for at, summary in enumerate(summaries):
        for item in summary.items(items):
            names = [summary.names[player] for player in item.players]
            found.setdefault(key := frozenset(names), {})[at] = item
            labels[key] = style.product(list(map(style.feature_name, names)))
    strongest = sorted(found, key=lambda key: -max(item.strength for item in found[key].values()))
    shown, count = strongest[: display_limit(max_display)], len(summaries)
    widest = max((style.text_width(labels[key]) for key in shown), default=0)
    ax = style.new_axes(
        ax, 5.9 + widest / style.POINTS_PER_INCH, 2 + len(shown) * (0.1 + 0.16 * count)
    )
    keys, thickness = {}, 0.78 / count
    for at, (name, summary) in enumerate(zip(cohorts, summaries, strict=True)):
        own = [found[key].get(at, Term((), 0)) for key in shown]
        values = np.array([item.value for item in own])
        places, colour = (
            np.arange(len(shown)) + (at - (count - 1) / 2) * thickness,
            style.cohort(at),
        )
        lines: dict[str, Any] = {
            "xerr": summary.margins(own),
            "error_kw": {"lw": 0.8, "ecolor": style.INK},
        }
        ax.barh(places, values if signed else np.abs(values), thickness, color=colour, **lines)
        keys[f"{style.short(name)} ({style.counted(summary.facts.get('rows', 1), 'row')})"] = Patch(
            fc=colour
        )
    ax.set_yticks(range(len(shown)), [labels[key] for key in shown], **style.PLAIN)
    ax.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    ax.axvline(0, color=style.MUTED, lw=0.8)
    facts, first = _shared_facts(summaries), summaries[0]
    style.bar_axes(ax, facts["scale"], keys)
    measures = dict.fromkeys(first.term_measure if len(key) > 1 else first.measure for key in shown)
    note = f"Bars are {' and '.join(measures) or first.measure}. Lines are 95% intervals."
    if any(summaries[at].doubtful for key in shown for at in set(range(count)) - set(found[key])):
        note += " A missing bar could not be told from zero."
    style.caption(ax, "Strongest effects by cohort", facts, note)
    return ax


def _shared_facts(summaries: Sequence[Summary]) -> dict[str, Any]:
    """What a caption can say of all the cohorts."""
    first, *others = (summary.facts for summary in summaries)
    return _VARYING | {
        name: fact
        for name, fact in first.items()
        if name not in ("rows", "evaluations") and all(own.get(name) == fact for own in others)
    }
