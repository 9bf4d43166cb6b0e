"""The report's numbers: bars with 95% intervals, for features, pairs, cohorts and single rows."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.plots import style
from gemfix_plugins.plots.sources import stands_out
from gemfix_plugins.results import Result, Results
from gemfix_plugins.results.frames import STANDARD_ERRORS, standard_errors_of_mean
from gemfix_plugins.results.means import feature_means
from gemfix_plugins.results.rows import cell_text

MOST_ROWS = 500
"""For what has to be worked out row by row. More rows are thinned evenly."""

_FEATURES, _PAIRS, _REASONS, _COMPARED = 12, 6, 6, 8


class Bar(NamedTuple):
    """The bounds are NaN where they are not known."""

    key: Hashable
    label: str
    value: float
    lower: float = np.nan
    upper: float = np.nan
    colour: str = style.UNSIGNED


class Pairs(NamedTuple):
    bars: list[Bar]
    rows: int
    additive: bool = False


class Group(NamedTuple):
    """Some rows of one output."""

    values: pd.DataFrame
    predictions: Floats
    results: Sequence[Result]

    @classmethod
    def of(cls, results: Results) -> "Group":
        values = results.to_frame()
        return cls(
            values, results.stacked("base_value").ravel() + values.sum(axis=1).to_numpy(), results
        )

    def take(self, positions: Indices) -> "Group":
        results = [self.results[position] for position in positions.tolist()]
        return Group(self.values.iloc[positions], self.predictions[positions], results)


class Cohort(NamedTuple):
    """`strengths` and `shifts` are the mean absolute and the mean values of the same features."""

    name: str
    rows: int
    colour: str
    prediction: Bar
    strengths: list[Bar]
    shifts: list[Bar]


class Case(NamedTuple):
    label: str
    base: float
    prediction: float
    reasons: list[Bar]
    residual: float | None


class Precision(NamedTuple):
    exact: bool
    typical_margin: float | None
    evaluations: int


def mean_bar(key: Hashable, label: str, numbers: Any) -> Bar:
    """With Student's interval, which counts the sampling of rows."""
    numbers = pd.Series(numbers)
    mean, margin = numbers.mean(), standard_errors_of_mean(len(numbers)) * numbers.sem()
    return Bar(key, label, mean, mean - margin, mean + margin, style.colour(mean))


def shift_bar(key: Hashable, label: str, means: pd.Series, n_rows: int) -> Bar:
    """A feature's signed mean, from its line of `feature_means`."""
    mean, margin = means["mean"], standard_errors_of_mean(n_rows) * means["mean_std"]
    return Bar(key, label, mean, mean - margin, mean + margin, style.colour(mean))


def drivers(results: Sequence[Result]) -> list[Bar]:
    means = feature_means(results).nlargest(_FEATURES, "mean_abs")
    return [_strength(name, own) for name, own in means.iterrows() if own["mean_abs"]]


def _strength(name: Hashable, means: pd.Series) -> Bar:
    return Bar(name, style.feature_name(name), *means[["mean_abs", "lower", "upper"]])


def pairs(results: Results) -> Pairs | None:
    """The strongest pairs by k-SII, or ``None`` if the back end gives no interactions."""
    if not results[0].fits:
        return None
    if len(results) == 1:
        table = results[0].interaction_index(min_order=2).to_frame()
        table = table[stands_out(table["value"], table["std"])]
        size, margin = table["value"].abs(), STANDARD_ERRORS * table["std"]
        table = table.assign(mean_abs=size, lower=(size - margin).clip(0), upper=size + margin)
    else:
        table = results.interaction_index(min_order=2, top=_PAIRS)
    shown = table[table["mean_abs"] > 0][["term", "mean_abs", "lower", "upper"]].head(_PAIRS)
    bars = [
        Bar(term, " with ".join(map(style.feature_name, term)), *numbers)
        for term, *numbers in shown.itertuples(index=False)
    ]
    additive = not bars and results[0].has_own_game and results.coverage.additive
    return Pairs(bars, len(results), additive)


def cohorts(groups: Mapping[Any, Group], strongest: Sequence[Bar]) -> list[Cohort]:
    names, found = [bar.key for bar in strongest[:_COMPARED]], []
    for at, (label, group) in enumerate(groups.items()):
        means, colour = feature_means(group.results).reindex(names, fill_value=0), style.cohort(at)
        count, lines = len(group.results), list(means.iterrows())
        strengths = [_strength(name, own) for name, own in lines]
        shifts = [shift_bar(name, style.feature_name(name), own, count) for name, own in lines]
        charts = ([bar._replace(colour=colour) for bar in bars] for bars in (strengths, shifts))
        prediction = mean_bar(label, _text(label), group.predictions)._replace(colour=colour)
        found.append(Cohort(_text(label), count, colour, prediction, *charts))
    return found


def case(result: Result, label: Hashable) -> Case:
    """One row's strongest reasons, and one bar for all the others, so that they add up."""
    result = result.single()
    table, reasons = Results([result]).reasons(_REASONS), []
    for line in table.to_dict("records"):
        name = style.feature_name(line["feature"])
        text = f"{name} = {cell_text(line['data'])}" if "data" in line else name
        lower, upper = (line["lower"], line["upper"]) if not result.exact else (np.nan, np.nan)
        reasons.append(Bar(name, text, line["value"], lower, upper, style.colour(line["value"])))
    if others := int(np.count_nonzero(result.values)) - len(table):
        rest, text = (
            result.values.sum() - table["value"].sum(),
            style.counted(others, "other factor"),
        )
        reasons.append(Bar(None, text, rest, colour=style.NEUTRAL))
    return Case(_text(label), result.base_value, result.prediction, reasons, result.residual)


def precision(results: Results) -> Precision:
    errors = np.concatenate(
        [row.std[row.values != 0] for row in results if row.std is not None] or [[]]
    )
    margin = STANDARD_ERRORS * float(np.median(errors)) if errors.size else None
    evaluations = int(np.median([row.evaluations for row in results]))
    return Precision(all(row.exact for row in results), margin, evaluations)


def _text(label: Hashable) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
