"""Backgrounds whose rows count unequally."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices


@dataclass(eq=False, init=False)
class Background:
    """Background rows with a weight each. A row of weight 3 counts as three copies of it.

    Parameters
    ----------
    data
        Any background that the host takes. A tuple holds one table for each input of the model.
    weights
        Only their ratios matter, and a row of weight zero never reaches the model. A Series is
        matched to a DataFrame by its index. Negative or missing weights are refused. The rows of
        a large background get coalitions in proportion to their weights.

    Examples
    --------
    >>> Background(np.eye(3), weights=[1, 0, 3]).weights
    array([0.25, 0.  , 0.75])
    """

    data: Any
    weights: Floats | None

    def __init__(self, data: Any, weights: Any = None) -> None:
        self.data, self.weights = data, None if weights is None else _shares(weights, data)

    @staticmethod
    def of(given: Any) -> "Background":
        """From a `Background`, a summary from ``shap.kmeans``, or rows that count equally."""
        if isinstance(given, Background):
            return given
        if not is_summary(given):
            return Background(given)
        cells, names = given.data.T if given.transposed else given.data, list(given.group_names)
        if len(names) != cells.shape[1]:
            raise ValueError("The summary groups its columns. Name the groups with groups=.")
        is_named = names != list(map(str, range(len(names))))
        return Background(pd.DataFrame(cells, columns=names) if is_named else cells, given.weights)

    def counted(self, n_rows: int) -> tuple[Indices | slice, Floats | None]:
        """Which of its `n_rows` rows count, and their shares unless all are the same."""
        if self.weights is None:
            return slice(None), None
        if len(self.weights) != n_rows:
            raise ValueError(f"Got {len(self.weights):,} weights for {n_rows:,} background rows.")
        rows = slice(None) if self.weights.all() else np.flatnonzero(self.weights)
        return rows, self.weights[rows] if np.ptp(self.weights[rows]) else None


def is_summary(given: Any) -> bool:
    """Whether this is what ``shap.kmeans`` returns."""
    return {"data", "weights", "group_names"} <= set(getattr(given, "__dict__", ()))


def _shares(weights: Any, data: Any) -> Floats:
    table = data[0] if isinstance(data, list | tuple) and data else data
    if isinstance(weights, pd.Series) and isinstance(table, pd.DataFrame):
        weights = _by_label(weights, table.index)
    try:
        cells = weights.tolist() if hasattr(weights, "detach") else weights  # a tensor
        numbers = pd.Series(np.ma.ravel(cells)).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise TypeError(f"The weights must be numbers, one for each row ({error}).") from error
    if len(bad := np.flatnonzero(~np.isfinite(numbers) | (numbers < 0))):
        raise ValueError(
            f"The weights must be finite and not negative, got {numbers[bad[0]]} at position "
            f"{bad[0]}. A weight of zero leaves a row out."
        )
    if not numbers.any():
        raise ValueError("No row has a weight above zero, so the background is empty.")
    numbers = numbers / numbers.max()  # their sum could overflow
    return numbers / numbers.sum()


def _by_label(weights: pd.Series, labels: pd.Index) -> pd.Series:
    if weights.index.equals(labels):
        return weights
    if not (weights.index.is_unique and labels.isin(weights.index).all()):
        raise ValueError(
            "The weights' index must hold each label of the background once. To match them by "
            "position, pass weights.to_numpy()."
        )
    return weights.reindex(labels)
