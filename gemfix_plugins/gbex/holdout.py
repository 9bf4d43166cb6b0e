"""Hold rows out, and measure how well a surrogate does on them."""

import warnings

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices, Masks

HELD_OUT_SHARE = 0.2
LOW_FIDELITY = 0.8
_ROUNDING = 1e-12
_MIXER = np.uint64(1_000_003)


class LowFidelityWarning(UserWarning):
    """The surrogate leaves much of the model unexplained."""


def group_copies(codes: Floats) -> Indices:
    """A number for each row, which its copies share.

    A row that fills a twentieth of the table is sure to come again, so its copies stand alone.
    """
    hashes = np.zeros(codes.shape[1], np.uint64)
    for column in codes:
        hashes = hashes * _MIXER + pd.util.hash_array(column, categorize=False)
    groups = pd.factorize(hashes)[0]
    is_common = np.bincount(groups)[groups] >= max(len(groups) / 20, 4)
    return pd.factorize(np.where(is_common, -1 - np.arange(len(groups)), groups))[0]


def hold_out(groups: Indices, rng: np.random.Generator) -> Masks:
    """Choose about a fifth of the rows. A group stays together, so that no row leaks."""
    count = groups.max() + 1
    return (rng.permutation(count) < HELD_OUT_SHARE * count)[groups]


def r_squared(actual: Floats, predicted: Floats) -> Floats:
    """R² of each column; 1 where a constant is matched, and NaN for fewer than two rows."""
    if len(actual) < 2:
        return np.full(actual.shape[1], np.nan)
    error, floor = np.mean((actual - predicted) ** 2, 0), (_ROUNDING * np.abs(actual).max(0)) ** 2
    spread = actual.var(0)
    unexplained = np.divide(error, spread, out=np.ones_like(error), where=spread > floor)
    return np.where(error <= floor, 1.0, 1 - unexplained)


def warn_if_low(fidelity: Floats) -> None:
    # No figure in the text, so that Python shows one warning for many rows.
    if np.isnan(fidelity).any():
        problem = "GBEx had too little to measure its fidelity on. Give it more rows or budget."
    elif fidelity.min() < LOW_FIDELITY:
        problem = (
            f"GBEx's fidelity (held-out R²) is below {LOW_FIDELITY}, so its graph leaves out "
            "much of what the model does. Give it more data, or use GEM-FIX, which also finds "
            "interactions of three features and more."
        )
    else:
        return
    warnings.warn(problem, LowFidelityWarning, stacklevel=4)
