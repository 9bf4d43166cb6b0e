"""Marginal removal: an absent cell comes from each row of a background table in turn."""

from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.imputer import Imputer, rows_that_fit
from gemfix_plugins.tabular.rows import Picks, Rows, as_rows


class BackgroundRows(Imputer):
    """Its examples are single `Rows` with the same container, columns and dtypes as `rows`."""

    advice = "If the model reads the frame's index, pass keep_index=True to shap.Explainer."

    def __init__(self, rows: Rows, weights: Floats | None = None) -> None:
        self.rows, self.n_draws, self.weights = rows, len(rows), weights

    def impute(self, example: Rows, coalitions: Masks, draws: Indices) -> Any:
        return self.rows.mix(example, coalitions, Picks(None, draws, np.zeros_like(draws)))

    def differs(self, example: Rows, draws: Indices) -> Masks:
        return self._among(draws).differs(example)

    def gaps(self, example: Rows, draws: Indices, features: Indices) -> Floats:
        with np.errstate(all="ignore"):
            return self._among(draws).numbers(features) - example.numbers(features)

    def rows_per_call(self, example: Rows) -> int:
        return rows_that_fit(self.rows.cells_per_row)

    def describe(self, inputs: Any) -> str:
        return as_rows(inputs).show()

    def _among(self, draws: Indices) -> Rows:
        return (
            self.rows if np.array_equal(draws, np.arange(self.n_draws)) else self.rows.take(draws)
        )
