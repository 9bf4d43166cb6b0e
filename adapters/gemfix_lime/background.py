"""A few rows that stand for everything that lime's tabular sampler would draw.

lime draws each feature on its own. Here each feature's distribution is cut into equally likely
slices, one per row, and the columns are shuffled against each other: a Latin hypercube.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.threads import one_blas_thread

_NO_SPREAD = 1e-10  # lime adds 1e-11 to the spread of every bin
_DECORRELATION_PASSES = 4


def category_names(explainer: Any) -> dict[int, dict[int, Any]]:
    """For each categorical column, the names that lime has for its codes, as a list or a dict."""
    binned = getattr(explainer.discretizer, "lambdas", {})  # which lime calls categorical too
    columns = (column for column in explainer.categorical_features if column not in binned)
    given = {column: explainer.categorical_names.get(column, ()) for column in columns}
    return {
        column: dict(names if isinstance(names, Mapping) else enumerate(names))
        for column, names in given.items()
    }


def stratified_rows(explainer: Any, row: Floats, columns: Indices, count: int) -> Floats:
    """``(count, len(columns))``, or one row if no column varies. `row` holds the same columns."""
    edges, categorical = np.linspace(0, 1, count + 1), category_names(explainer)
    slices = np.empty((count, len(columns)))
    for at, column in enumerate(columns):
        slices[:, at] = slice_values(explainer, column, row[at], edges)
        if column not in categorical and not np.isfinite(slices[:, at]).all():
            raise ValueError(
                f"lime has no distribution for the feature {explainer.feature_names[column]!r}, "
                "since its training data has missing values. Fill them in, or build the lime "
                "explainer with discretize_continuous=False."
            )
    if (slices == slices[0]).all():
        return slices[:1]
    return np.take_along_axis(slices, latin_hypercube(count, len(columns)), axis=0)


def slice_values(explainer: Any, column: int, own_value: float, edges: Floats) -> Floats:
    """A category's code at the middle of each slice, or a number's mean over each slice."""
    if column not in explainer.feature_values:
        around_row = explainer.sample_around_instance and np.isfinite(own_value)
        centre = own_value if around_row else explainer.scaler.mean_[column]
        offsets = _normal_means(edges[:-1], edges[1:])
        return centre + np.sqrt(explainer.scaler.var_[column]) * offsets
    codes = np.asarray(explainer.feature_values[column], float)
    bounds = np.r_[0, np.cumsum(explainer.feature_frequencies[column])]
    binning = explainer.discretizer
    if binning is None or column not in binning.means:
        return codes[np.searchsorted(bounds, (edges[:-1] + edges[1:]) / 2) - 1]
    stats = binning.mins, binning.maxs, binning.means, binning.stds
    return _bin_means(edges, bounds, *(np.array(s[column])[codes.astype(int)] for s in stats))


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
