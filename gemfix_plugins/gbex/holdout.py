"""Hold rows out, and measure how well a surrogate does on them."""

import warnings

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit

from gemfix_plugins.arrays import Floats, Indices, Masks

HELD_OUT_SHARE = 0.2
LOW_FIDELITY = 0.8
_ROUNDING = 1e-12
_COMMON_SHARE, _COMMON_COUNT = 0.05, 4


class LowFidelityWarning(UserWarning):
    """The surrogate leaves much of the model unexplained."""


def group_copies(codes: Floats) -> Indices:
    """A number for each row, which its copies share.

    A row that fills a twentieth of the table is sure to come again, so its copies stand alone.
    """
    groups = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(codes.T), index=False))[0]
    is_common = np.bincount(groups)[groups] >= max(_COMMON_SHARE * len(groups), _COMMON_COUNT)
    return pd.factorize(np.where(is_common, -1 - np.arange(len(groups)), groups))[0]


def hold_out(groups: Indices, rng: np.random.Generator) -> Masks:
    """Choose about a fifth of the rows. A group stays together, so that no row leaks."""
    splitter = GroupShuffleSplit(1, test_size=HELD_OUT_SHARE, random_state=rng.integers(2**32))
    _, held = next(splitter.split(groups, groups=groups))
    return np.isin(np.arange(len(groups)), held)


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
