"""What a user passes for conditional removal."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import Imputer
from gemfix_plugins.problem import Problem
from gemfix_plugins.tabular.alignment import align
from gemfix_plugins.tabular.conditional.games import SharedLaw, ShiftedRows, describe
from gemfix_plugins.tabular.conditional.laws import Copula, Law, Normal
from gemfix_plugins.tabular.problem import SharedTable
from gemfix_plugins.tabular.rows import Rows, SparseRows, as_rows
from gemfix_plugins.tabular.table import Table
from gemfix_plugins.tabular.weights import Background
from gemfix_plugins.threads import one_blas_thread

_GAUSSIAN_ROWS = 8192
_FEWEST_DRAWS = 16


@dataclass(eq=False, repr=False)
class Conditional(Imputer):
    """Absent features are drawn given the present ones, so a proxy shares the credit.

    Pass it as shap's masker, or as the background of Captum or of ``explain_loss``. In Captum it
    takes a tensor, an array or a tuple of them, and no ``perturb_func``. Once per explainer, the
    dependence is fitted to all of `data`, and all of it is predicted for the base value.

    Parameters
    ----------
    data
        The table to learn the dependence from, such as the training set, or a `Background`.
    sample_size
        The model rows that one evaluation pays for, if `data` has more.

    Notes
    -----
    Each column is mapped to latent terms, which are taken to be jointly Gaussian.

    - A number, date or duration has a normal score. It is shifted, and rounded at random to a
      neighbouring value of the column. Beyond the column's range, it implies what the nearest value
      does.
    - Categories, strings, booleans and numbers with up to 4 values have an indicator per level, and
      as few cells change as the shifted probabilities need. So do missing cells, and a number that
      fills half the column. A category or a gap that `data` lacks implies nothing.
    - One-hot columns in one of ``groups`` count as one column, so the code stays valid.
    - Categories of under 5 rows, or past the commonest 64, count as one in predicting other
      columns, with a note. There is also a note under ten rows per term.

    Examples
    --------
    >>> X = np.arange(100.0).repeat(2).reshape(100, 2)
    >>> Conditional(X).impute(np.array([7.0, 7.0]), np.array([[True, False]]), np.array([50]))
    array([[7., 7.]])
    """

    data: Any
    sample_size: int = field(default=256, kw_only=True)
    is_gaussian: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.sample_size, Integral) or self.sample_size < _FEWEST_DRAWS:
            raise ValueError(
                f"sample_size must be an integer from {_FEWEST_DRAWS}, got {self.sample_size!r}."
            )

    @classmethod
    def gaussian(cls, mean: ArrayLike, cov: ArrayLike, *, sample_size: int = 256) -> Self:
        """For features that are jointly normal. A Series as the `mean` names them."""
        names = mean.index if isinstance(mean, pd.Series) else getattr(cov, "columns", None)
        if isinstance(cov, pd.DataFrame):
            cov = cov.loc[names, names]
        centre, covariance = np.asarray(mean, float), np.asarray(cov, float)
        if centre.ndim != 1 or covariance.shape != 2 * centre.shape:
            raise ValueError(
                "mean and cov need the shapes (features,) and (features, features), got "
                f"{centre.shape} and {covariance.shape}."
            )
        cells = centre + _with_covariance(covariance)
        made = cls(
            cells if names is None else pd.DataFrame(cells, columns=names), sample_size=sample_size
        )
        made.is_gaussian = True
        return made

    def problem(self, marginal: SharedTable) -> Problem:
        """Of the same rows under conditional removal, if their background is `data`."""
        kind = "normal" if self.is_gaussian else "copula"
        shared = SharedLaw(marginal, self.fit, int(self.sample_size), kind)
        return Problem([shared.example(position) for position in range(len(marginal.rows))])

    def fit(self, table: Table) -> Law:
        return self._fit(table.background, table.shares, table.players)

    @one_blas_thread()
    def _fit(self, rows: Rows, weights: Floats, players: Indices) -> Law:
        if isinstance(rows, SparseRows):
            raise TypeError("Conditional needs dense tables. Convert them with toarray().")
        return Normal(rows, weights) if self.is_gaussian else Copula(rows, weights, players)

    @property
    def n_draws(self) -> int:  # type: ignore[override]
        return len(self._counted()[0])

    @property
    def weights(self) -> Floats | None:  # type: ignore[override]
        return self._counted()[1]

    @property
    def description(self) -> str:
        return describe(self.n_draws)

    def impute(self, example: Any, coalitions: Masks, draws: Indices) -> Any:
        """By itself it fits the law anew, and draws from every row. The hosts use `problem`."""
        rows, weights = self._counted()
        rows, row = align(rows, as_rows(np.asarray(example)[None]))
        shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights
        law = self._fit(rows, shares, np.arange(rows.n_columns))
        shifted = ShiftedRows(rows, law, law.encode(row), rows.constant_columns())
        return np.asarray(shifted.impute(row, coalitions.reshape(len(draws), -1), draws))

    def _counted(self) -> tuple[Rows, Floats | None]:
        given = Background.of(self.data)
        counted, weights = given.counted(len(rows := as_rows(given.data)))
        return rows.take(counted), weights


def _with_covariance(covariance: np.ndarray) -> np.ndarray:
    """Normal rows whose mean is exactly zero, and whose covariance is exactly this."""
    scales = np.sqrt(np.abs(covariance.diagonal()))
    correlation = np.nan_to_num(covariance / (np.outer(scales, scales) + 1e-300))
    variances, directions = np.linalg.eigh(correlation)
    is_symmetric = np.allclose(correlation, correlation.T, atol=1e-6)
    if not (np.isfinite(covariance).all() and is_symmetric and variances[0] > -1e-6):
        raise ValueError("cov must be finite, symmetric and positive semi-definite.")
    half = np.linalg.qr(np.random.default_rng(0).normal(size=(_GAUSSIAN_ROWS // 2, len(scales)))).Q
    root = directions * np.sqrt(variances.clip(0) * len(half)) @ directions.T
    return np.vstack([half, -half]) @ root * scales
