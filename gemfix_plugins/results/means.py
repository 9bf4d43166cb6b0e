"""Intervals for means over rows.

They count the sampling of the rows, and the error that rows share. Rows explained together have
the same background rows and coalitions, so part of their error does not average out.
"""

from collections.abc import Sequence
from itertools import groupby, islice

import numpy as np
import pandas as pd
from scipy.special import erf

from gemfix_plugins.arrays import Floats
from gemfix_plugins.results.context import Name
from gemfix_plugins.results.frames import standard_errors_of_mean
from gemfix_plugins.results.result import ERROR_DRAWS, Result

_CELLS_AT_ONCE = 2**13
_TINY = np.finfo(float).tiny


def moments(
    values: Floats, std: Floats, draws: Floats | None, noise: Floats | float = 0.0
) -> Floats:
    """What each estimate adds to `intervals`, on a new first axis. `draws` has a last axis more.

    Noise alone has a mean absolute value of ``noise * sqrt(2 / π)``. The correction has that mean
    where the true value is zero, and fades for estimates that stand out.
    """
    sizes, std = np.abs(values), np.nan_to_num(std)
    with np.errstate(over="ignore"):
        fading, scores = np.exp(-((sizes / (noise + _TINY)) ** 2) / 2), sizes / (std + _TINY)
        sureness = erf(scores / 2**0.5)
        folded = sizes * sureness + std * (2 / np.pi) ** 0.5 * np.exp(-(scores**2) / 2)
    debiased = sizes - 2 / np.pi**0.5 * noise * fading
    least = np.minimum(debiased, np.sqrt(np.maximum(sizes - std, 0)) * np.sqrt(sizes + std))
    # An error moves an absolute value by the value's sign. One that has no draws is all shared.
    shifts = np.broadcast_to(std * sureness, (ERROR_DRAWS, *std.shape))
    if draws is not None:
        shifts = np.moveaxis(draws, -1, 0) * np.sign(values) * sureness
    return np.array([debiased, debiased**2, least, folded, values, *shifts])


def intervals(means: Floats, n_rows: int) -> pd.DataFrame:
    """Of mean absolute values: Student's interval, widened by what each estimate leaves open."""
    mean_abs, squares, least, most, mean, *shifts = means
    std = np.sqrt(np.maximum(squares - mean_abs**2, 0) / (n_rows - 1 or np.nan))
    std = np.hypot(std, _root_mean_square(np.array(shifts)))
    margin = standard_errors_of_mean(n_rows) * std
    bounds = {"lower": np.maximum(least - margin, 0), "upper": most + margin}
    return pd.DataFrame({"mean_abs": np.maximum(mean_abs, 0), "std": std, **bounds, "mean": mean})


def feature_means(results: Sequence[Result]) -> pd.DataFrame:
    """A line per feature: the columns of `intervals`, and the signed mean's ``mean_std``.

    Rows are matched by name, and a feature that a row lacks counts as zero.
    """
    places: dict[Name, int] = {}
    sums = np.zeros((5 + 2 * ERROR_DRAWS, 0))
    rows = map(Result.single, results)
    for (names, _), alike in groupby(rows, lambda row: (row.names, row.error_draws is None)):
        columns = [places.setdefault(name, len(places)) for name in names]
        sums = np.pad(sums, [(0, 0), (0, len(places) - sums.shape[1])])
        while some := list(islice(alike, max(_CELLS_AT_ONCE // max(len(names), 1), 1))):
            sums[:, columns] += _sums(some)
    means, shifts = np.split(sums / len(results), [-ERROR_DRAWS])
    table = intervals(means, len(results)).set_axis(pd.Index(places, name="feature"))
    scatter = np.maximum(means[1] - means[4] ** 2, 0) / (len(results) - 1 or np.nan)
    return table.assign(mean_std=np.hypot(np.sqrt(scatter), _root_mean_square(shifts)))


def _sums(rows: list[Result]) -> Floats:
    """Of the `moments`, and then of the signed draws."""
    values = np.array([row.values for row in rows])
    std = np.array([0 * row.values if row.std is None else row.std for row in rows])
    draws = None if rows[0].error_draws is None else np.array([row.error_draws for row in rows])
    signed = np.nan_to_num(std)[..., None].repeat(ERROR_DRAWS, -1) if draws is None else draws
    return np.r_[moments(values, std, draws).sum(1), signed.sum(0).T]


def _root_mean_square(draws: Floats) -> Floats:
    return np.hypot.reduce(np.abs(draws)) / np.sqrt(len(draws))
