"""A few rows that stand for everything that lime's tabular sampler would draw.

lime's own samples are not values of a game, since it redraws even the features that it keeps. Here
a present feature has the row's value, and an absent one follows lime's distribution:

- a category by its training frequency;
- a discretised number by its bin's frequency, then the bin's truncated normal, or what a custom
  discretizer draws;
- any other number by a normal with the training mean and spread. With ``sample_around_instance`` it
  is centred on the row, so a linear effect averages to zero, and only curvature and interactions
  are left.

There are B rows, a fifth of ``num_samples``, and the rest pays for two pairs of coalitions on each.
They depend on no seed, and ``context.background`` gives B. They form a Latin hypercube: each
distribution is cut into B slices, and the columns are ordered to be as uncorrelated as they can be.

- Every category gets a row, and the rows are weighted so that it has its true frequency, however
  rare (raking). ``context.notes`` names a feature with more categories than half the rows.
- A number takes its mean over each slice, so a linear model's values are right for any B. Unlike in
  lime, a constant feature or a bin of one value keeps that value.

``std`` counts the distance of these rows from lime's distribution, so no result is ``exact``, and a
``tolerance`` below that error is not reached.

GBEx fits its surrogate once to 2,048 such rows, outside ``num_samples``. With a sparse row or
``sample_around_instance`` each row has its own background, and GBEx fits that row's coalitions.
"""

import copy
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.tabular.weights import Background
from gemfix_plugins.threads import one_blas_thread

_NO_SPREAD = 1e-10  # lime adds 1e-11 to the spread of every bin
_DECORRELATION_PASSES = 4
_OWN_DRAWS = 2**14
_RAKING_PASSES, _LEAST_WEIGHT = 50, 1e-9  # two rare categories in one row may want two weights


def category_names(explainer: Any) -> dict[int, dict[int, Any]]:
    """For each categorical column, the names that lime has for its codes, as a list or a dict."""
    binned = getattr(explainer.discretizer, "lambdas", {})  # which lime calls categorical too
    columns = (column for column in explainer.categorical_features if column not in binned)
    given = {column: explainer.categorical_names.get(column, ()) for column in columns}
    return {
        column: dict(names if isinstance(names, Mapping) else enumerate(names))
        for column, names in given.items()
    }


class Sampler:
    """The distribution that a lime explainer draws each feature from."""

    def __init__(self, explainer: Any) -> None:
        self.explainer, self._draws = explainer, _own_draws(explainer)

    def stratified_rows(self, row: Floats, columns: list[int], count: int) -> Background:
        """`count` rows, or one if no column varies. `row` holds the same `columns`."""
        ranks, categorical = latin_hypercube(count, len(columns)), category_names(self.explainer)
        cells, margins = np.empty((count, len(columns))), []
        for at, column in enumerate(columns):
            if column in categorical:
                codes, shares = self._categories(column, count)
                cells[:, at] = np.asarray(self.explainer.feature_values[column])[
                    codes[ranks[:, at]]
                ]
                margins.append((codes[ranks[:, at]], shares))
        weights = _raked(margins, count)
        for at, column in enumerate(columns):
            if column not in categorical:
                edges = np.r_[0, weights[np.argsort(ranks[:, at])].cumsum()[:-1], 1]
                cells[:, at] = self._slice_means(column, row[at], edges)[ranks[:, at]]
                if not np.isfinite(cells[:, at]).all():
                    raise ValueError(
                        "lime has no distribution for the feature "
                        f"{self.explainer.feature_names[column]!r}, since its training data has "
                        "missing values. Fill them in, or build the lime explainer with "
                        "discretize_continuous=False."
                    )
        return Background(cells[:1]) if (cells == cells[0]).all() else Background(cells, weights)

    def is_coarse(self, column: int, count: int) -> bool:
        """Whether so many rows are too few to give each of its categories its true frequency."""
        frequencies = self.explainer.feature_frequencies.get(column, ())
        return column in category_names(self.explainer) and len(frequencies) > max(count // 2, 1)

    def _categories(self, column: int, count: int) -> tuple[Indices, Floats]:
        """The category of each slice, by its position, and the share that each should have."""
        frequencies = np.asarray(self.explainer.feature_frequencies[column], float)
        sure = np.arange(0 if self.is_coarse(column, count) else len(frequencies))
        middles = (np.arange(count - len(sure)) + 0.5) / (count - len(sure))
        codes = np.sort(np.r_[sure, frequencies.cumsum()[:-1].searchsorted(middles)])
        return codes, frequencies if len(sure) else np.bincount(codes) / count

    def _slice_means(self, column: int, own_value: float, edges: Floats) -> Floats:
        explainer = self.explainer
        if column not in explainer.feature_values:
            around_row = explainer.sample_around_instance and np.isfinite(own_value)
            centre = own_value if around_row else explainer.scaler.mean_[column]
            offsets = _normal_means(edges[:-1], edges[1:])
            return centre + np.sqrt(explainer.scaler.var_[column]) * offsets
        binning = explainer.discretizer
        if self._draws is not None:
            sums = np.r_[0, np.sort(self._draws[:, column]).cumsum()] / _OWN_DRAWS
            return np.diff(np.interp(edges, np.linspace(0, 1, len(sums)), sums)) / np.diff(edges)
        bins = np.asarray(explainer.feature_values[column], int)
        bounds = np.r_[0, np.cumsum(explainer.feature_frequencies[column])]
        stats = binning.mins, binning.maxs, binning.means, binning.stds
        return _bin_means(edges, bounds, *(np.array(s[column])[bins] for s in stats))


def _raked(margins: list[tuple[Indices, Floats]], count: int) -> Floats:
    """Weights under which each column's codes have their shares: iterative proportional fitting."""
    weights = np.full(count, 1 / count)
    for _ in range(_RAKING_PASSES):
        for codes, shares in margins:
            weights *= shares[codes] / np.bincount(codes, weights)[codes]
            weights = np.maximum(weights, _LEAST_WEIGHT)
    return weights / weights.sum()


def _codes(explainer: Any, column: int, edges: Floats) -> Floats:
    """The bin at the middle of each slice."""
    codes = np.asarray(explainer.feature_values[column], float)
    bounds = np.r_[0, np.cumsum(explainer.feature_frequencies[column])]
    return codes[np.searchsorted(bounds, (edges[:-1] + edges[1:]) / 2) - 1]


def _own_draws(explainer: Any) -> Floats | None:
    """Rows from a discretizer that turns bins into numbers in a way of its own."""
    binning = copy.copy(explainer.discretizer)
    methods = (getattr(binning, name, None) for name in ("undiscretize", "get_undiscretize_values"))
    if all(getattr(method, "__module__", None) in ("lime.discretize", None) for method in methods):
        return None
    binning.random_state, edges = np.random.RandomState(0), np.linspace(0, 1, _OWN_DRAWS + 1)
    bins = [_codes(explainer, column, edges) for column in sorted(explainer.feature_values)]
    return binning.undiscretize(np.column_stack(bins))


def _bin_means(
    edges: Floats, bounds: Floats, lows: Floats, highs: Floats, means: Floats, spreads: Floats
) -> Floats:
    """Each slice's mean, where bin k holds a truncated normal between two `bounds`."""
    cuts = np.clip(edges[:, None], bounds[:-1], bounds[1:])
    shares = np.diff(cuts, axis=0)
    shares[shares < 1e-12] = 0
    bottom, top = ndtr((lows - means) / spreads), ndtr((highs - means) / spreads)
    with np.errstate(divide="ignore", invalid="ignore"):
        levels = bottom + (top - bottom) * (cuts - bounds[:-1]) / np.diff(bounds)
        offsets = spreads * _normal_means(levels[:-1], levels[1:])
    varies = (shares > 0) & (spreads > _NO_SPREAD) & (top > bottom)
    values = np.clip(means + np.where(varies, offsets, 0), lows, highs)
    return (shares / shares.sum(1, keepdims=True) * values).sum(1)


def _normal_means(low: Floats, high: Floats) -> Floats:
    """The mean of a standard normal between two of its quantiles."""
    below, above = (np.exp(-(ndtri(np.clip(q, 0, 1)) ** 2) / 2) for q in (low, high))
    return (below - above) / (np.sqrt(2 * np.pi) * (high - low))


@lru_cache(maxsize=8)
@one_blas_thread()
def latin_hypercube(count: int, width: int) -> Indices:
    """Each column's order of slices, with little correlation between columns."""
    ranks = np.random.default_rng(0).random((count, width)).argsort(0)
    for _ in range(_DECORRELATION_PASSES):
        left, strengths, right = np.linalg.svd(ranks - (count - 1) / 2, full_matrices=False)
        ranks = ((left * (strengths > 1e-9)) @ right).round(9).argsort(0, kind="stable").argsort(0)
    return ranks
