"""Evaluations that a user already has."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from gemfix_plugins.arrays import Masks
from gemfix_plugins.games.base import Game
from gemfix_plugins.games.outputs import as_outputs, require_finite


class RecordedGame(Game):
    """Checked `coalitions` and `outputs`, with nothing more to evaluate.

    A DataFrame's columns name the players.
    """

    def __init__(
        self, coalitions: Any, values: ArrayLike, *, names: Iterable[object] | None = None
    ) -> None:
        given = np.asarray(coalitions.toarray() if sparse.issparse(coalitions) else coalitions)
        if (
            given.ndim != 2
            or not given.size
            or pd.isna(given).any()
            or not np.isin(given, (0, 1)).all()
        ):
            raise ValueError(
                "The coalitions must be a matrix with a row per evaluation and a column per "
                f"player, holding only booleans, or 0 and 1. Got shape {given.shape}."
            )
        names = getattr(coalitions, "columns", None) if names is None else names
        super().__init__(given.shape[1], names=names)
        self.coalitions: Masks = given.astype(bool)
        if len(np.atleast_1d(values)) != len(given):
            raise ValueError(
                f"Got {len(np.atleast_1d(values))} values for {len(given)} coalitions."
            )
        outputs = as_outputs(values, len(given))
        require_finite(outputs, lambda row: f"row {row}, {self.describe(self.coalitions[row])}")
        self.outputs, self._n_axes = outputs.reshape(len(given), -1), outputs.ndim

    def has_output_axis(self, n_outputs: int) -> bool:
        return self._n_axes == 2

    def evaluate(self, coalitions: Masks) -> ArrayLike:
        raise NotImplementedError("Recorded evaluations cannot be extended.")
