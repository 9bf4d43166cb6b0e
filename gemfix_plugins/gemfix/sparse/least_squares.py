"""Ordinary least squares on a fixed list of rules."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gemfix.sparse.rules import Literals, Rule

DEPENDENT = 1e-6
"""A row of zeros and ones is in a span if its squared distance from it is below this."""


def orthonormalise(rows: Floats) -> tuple[Indices, Floats]:
    """A largest set of independent rows, and the matrix that makes them orthonormal."""
    factor, pivots, rank, _ = dpstrf(rows @ rows.T, tol=DEPENDENT, lower=True)
    return pivots[:rank] - 1, dtrtri(np.tril(factor[:rank, :rank]), lower=True)[0]


class LeastSquares:
    """The fit of the empty rule, which comes first, and of those `rules` that are independent."""

    def __init__(self, literals: Literals, rules: Sequence[Rule], values: Floats) -> None:
        given = [(), *rules]
        rows = literals.rows(given).astype(float)
        means = rows.mean(1)
        means[0] = 0
        # Centring makes the empty rule orthogonal to the rest, and being longest, the first pivot.
        kept, whitener = orthonormalise(rows - means[:, None])
        self.rules, self.rows = [given[position] for position in kept], rows[kept]
        whitener[:, 0] -= whitener @ means[kept]
        self._whitener, self.basis = whitener, whitener @ self.rows

        middle = np.median(values)
        self.weights = self.solve(values - middle)
        self.weights += self.solve(values - middle - self.weights @ self.rows)
        self.residual = values - middle - self.weights @ self.rows
        self.weights[0] += middle
        spare = max(len(values) - len(kept), 1)
        self.residual_std = float(np.linalg.norm(self.residual) / spare**0.5)
        self.std = self.residual_std * np.linalg.norm(whitener, axis=0)

    def solve(self, targets: Floats) -> Floats:
        """The weights that best give each row of `targets`."""
        return targets @ self.basis.T @ self._whitener

    def leverages(self) -> Floats:
        """The share of each row's fitted value that comes from that row."""
        return np.square(self.basis).sum(0)

    def robust_std(self) -> Floats:
        """Standard errors from leave-one-out residuals, which hold for noise of any size."""
        left_out = self.residual / np.maximum(1 - self.leverages(), DEPENDENT)
        return np.linalg.norm(self._whitener.T @ self.basis * left_out, axis=1)
