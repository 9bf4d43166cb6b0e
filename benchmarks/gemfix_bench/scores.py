"""Errors against the truth, and how they are pooled."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats

FLOOR = 1e-3


def relative_error(estimate: Floats, exact: Floats) -> float:
    """The L2 error as a share of the truth's length, and at least `FLOOR`."""
    error = np.linalg.norm(np.subtract(estimate, exact)) / (np.linalg.norm(exact) or 1)
    return float(np.maximum(error, FLOOR))


def geometric_mean(numbers: Iterable[float]) -> float:
    return float(np.exp(np.log(pd.Series(numbers, dtype=float)).mean()))
