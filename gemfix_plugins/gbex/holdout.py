"""Hold rows out, and measure how well a surrogate does on them."""

import warnings

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Masks

HELD_OUT_SHARE = 0.2
LOW_FIDELITY = 0.8
_FEW_DISTINCT_ROWS = 64
_ROUNDING = 1e-12


class LowFidelityWarning(UserWarning):
    """The surrogate leaves much of the model unexplained."""


def hold_out(positions: Floats, rng: np.random.Generator) -> Masks:
    """Choose about a fifth of the rows. Copies of a row stay together, so that none leaks.

    A table that only repeats a few rows lists all the cases there are, and is split row by row.
    """
    hashes = pd.util.hash_pandas_object(pd.DataFrame(positions.T, copy=False), index=False)
    groups, distinct = pd.factorize(hashes)
    if len(distinct) <= min(_FEW_DISTINCT_ROWS, len(groups) // 2):
        groups = np.arange(len(groups))
    count = groups.max() + 1
    return (rng.permutation(count) < round(HELD_OUT_SHARE * count))[groups]


def r_squared(actual: Floats, predicted: Floats) -> Floats:
    """R² of each column; 1 where a constant is matched, and NaN for fewer than two rows."""
    if len(actual) < 2:
        return np.full(actual.shape[1], np.nan)
    error, floor = np.mean((actual - predicted) ** 2, 0), (_ROUNDING * np.abs(actual).max(0)) ** 2
    spread = actual.var(0)
    unexplained = np.divide(error, spread, out=np.ones_like(error), where=spread > floor)
    return np.where(error <= floor, 1.0, 1 - unexplained)


def warn_if_low(fidelity: Floats) -> None:
    if np.isnan(fidelity).any():
        problem = "GBEx had too few evaluations to measure its fidelity. Raise the budget."
    elif fidelity.min() < LOW_FIDELITY:
        problem = (
            f"GBEx's fidelity (held-out R²) is only {fidelity.min():.2f}, so its graph leaves out "
            "much of what the model does. Give it more data, or use GEM-FIX, which also finds "
            "interactions of three features and more."
        )
    else:
        return
    warnings.warn(problem, LowFidelityWarning, stacklevel=4)
