"""The edges of the default fit: a weight for each product of two columns' shapes.

With the shapes at each row as the columns of F, all edges together are ``diag(Fᵀ A F)``, and the
gradient is ``F diag(residual) Fᵀ``. So a step over every pair at once is two matrix products.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.blas import strmm

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gbex.smooth.bases import Basis
from gemfix_plugins.gbex.smooth.solver import Noise

MAX_EDGES = 1000
_SWEEPS = 3
# The strength of each factor's hyperprior, in observations. More holds it nearer to one.
_PRIOR_COUNTS = {"all": 1e-3, "frequency": 2.0, "column": 2.0, "pair": 3.0, "shape": 4.0}
_BAND_WIDTH = 1.5  # products this close in log expected share count as one frequency
_OUTLIER_PENALTY = 2.5  # times log(products): the squared z-score that overrides the factors


class Products:
    """Every product of two shapes that belong to different columns."""

    def __init__(self, bases: Sequence[Basis]) -> None:
        self.bases = bases
        self.column_of = np.repeat(np.arange(len(bases)), [len(basis.shares) for basis in bases])
        self.firsts, self.seconds = np.nonzero(self.column_of[:, None] < self.column_of)
        self._cells = self.firsts * len(self.column_of) + self.seconds
        self.pairs = self.column_of[self.firsts] * len(bases) + self.column_of[self.seconds]
        shares = np.concatenate([basis.shares for basis in bases])
        self.shares = shares[self.firsts] * shares[self.seconds]

    def observe(self, positions: Floats) -> None:
        self._shapes = np.vstack(list(map(Basis.at, self.bases, positions)))

    def forward(self, coefficients: Floats) -> Floats:
        weights = self.matrix(coefficients.astype(np.float32))
        mixed = strmm(1, weights.T, self._shapes.T, side=1, lower=1).T
        return np.einsum("ij,ij->j", mixed, self._shapes)

    def backward(self, residual: Floats) -> Floats:
        weighted = self._shapes * residual.astype(np.float32)
        return (weighted @ self._shapes.T).take(self._cells).astype(float)

    def squares(self, weights: Floats | float = 1.0) -> Floats:
        """Each product's sum of squares over the rows, with the rows' squared `weights`."""
        squared = self._shapes**2 * np.abs(weights, dtype=np.float32)
        return (squared @ squared.T).take(self._cells).astype(float) + 1e-12

    def matrix(self, by_product: Floats) -> Floats:
        """Upper triangular, with a row and a column per shape."""
        matrix = np.zeros((len(self.column_of),) * 2, by_product.dtype)
        matrix.ravel()[self._cells] = by_product
        return matrix


class Edges(Products):
    """A `Block` of products.

    A product's prior variance is its expected share times learned factors: one for all, one for
    its frequency, and one for each of its columns, its pair and each of its shapes. Each factor
    is shrunk towards one, so weak pairs borrow strength and idle ones fade (hierarchical ARD).
    """

    def __init__(self, bases: Sequence[Basis]) -> None:
        super().__init__(bases)
        self.coefficients = np.zeros(len(self.shares))
        self.kept = np.ones(len(self.shares), bool)
        self.dof = 0.0
        self._variances = self.shares
        self._expected: Floats | None = None
        groupings = {
            "all": [np.zeros_like(self.pairs)],
            "frequency": [(-np.log(self.shares) / _BAND_WIDTH).astype(np.intp)],
            "column": [self.column_of[self.firsts], self.column_of[self.seconds]],
            "pair": [np.unique(self.pairs, return_inverse=True)[1]],
            "shape": [self.firsts, self.seconds],
        }
        self._factors = [
            (groups, _PRIOR_COUNTS[name], np.ones(np.max(groups, initial=0) + 1))
            for name, groups in groupings.items()
        ]

    def observe(self, positions: Floats) -> None:
        super().observe(positions)
        self._information = self.squares()
        gram = (self._shapes @ self._shapes.T).astype(float)
        self._squared_correlations = gram**2 / (np.outer(gram.diagonal(), gram.diagonal()) + 1e-12)

    def warm_start(self, earlier: "Edges", masses: Sequence[Floats]) -> None:
        """Warm start: project an earlier fit, which had other shapes, onto these."""
        overlaps = block_diag(
            *(
                (new.by_bin * mass) @ old.by_bin.T
                for new, old, mass in zip(self.bases, earlier.bases, masses, strict=True)
            )
        )
        weights = overlaps @ earlier.matrix(earlier.coefficients) @ overlaps.T
        self.coefficients = weights.take(self._cells)

    def prepare(self, variance: float) -> None:
        self._precision = variance / self._variances
        self._step_sizes = self.kept / (self._information + self._precision)

    def penalty(self, coefficients: Floats) -> Floats:
        return self._precision * coefficients

    def precondition(self, gradient: Floats) -> Floats:
        return self._step_sizes * gradient

    def learn(self, residual: Floats, noise: Noise) -> None:
        """Update the prior variances from each product's unshrunk estimate and its variance."""
        corrections = noise.inflation * self.backward(residual) / self._information
        # A product that lives where the residual is large is measured less well.
        local_noise = self.squares(residual / (residual.std() or 1)) / self._information
        noise_ratio = np.maximum(local_noise, 1)
        alone = noise.held_out * noise_ratio / self._information
        if self._expected is None:
            signal = max(self.coefficients @ self.coefficients, noise.held_out / 2)
            self._expected = self.shares * signal / self.shares.sum()
        else:
            # Add back the part of each coefficient that correlated products absorbed.
            prior = self._variances * noise_ratio
            corrections += (
                self.coefficients * (self._with_collinearity(prior, alone) - alone) / prior
            )
        squared = (self.coefficients + corrections) ** 2
        for _ in range(_SWEEPS):
            errors = self._with_collinearity(self._expected, alone)
            self._expected = self._update_factors(self._expected, squared, errors)
        # A product far beyond chance counts even if the factors do not expect it.
        variances = np.maximum(
            self._expected, squared - _OUTLIER_PENALTY * np.log(len(errors) + 1) * errors
        )
        self._variances = variances / noise_ratio
        self.dof = float(
            self.kept @ (variances / (variances + self._with_collinearity(variances, alone)))
        )

    def _with_collinearity(self, variances: Floats, errors: Floats) -> Floats:
        """`errors` with variance inflation for correlated products. Exact for identical ones."""
        dof = self.kept * variances / (variances + errors)
        by_shapes = self.matrix(dof)
        alike = (
            self._squared_correlations @ (by_shapes + by_shapes.T) @ self._squared_correlations
        ).take(self._cells)
        return errors + (variances + errors) * np.maximum(alike - dof, 0)

    def _update_factors(self, variances: Floats, squared: Floats, errors: Floats) -> Floats:
        """MacKay's updates, one factor at a time. Returns the products' new variances."""
        for groups, prior_count, factors in self._factors:
            totals = variances + errors
            dof = variances / totals
            energy, used = (
                sum(np.bincount(group, amounts, len(factors)) for group in groups)
                for amounts in (dof * squared / totals, dof)
            )
            growth = ((energy + prior_count / factors) / (used + prior_count)) ** (1 / len(groups))
            factors *= growth
            for group in groups:
                variances = variances * growth[group]
        return variances

    def prune(self, allowance: float, least: float) -> Floats:
        """Drop pairs that explain under `least` each or `allowance` in all. Returns their sum."""
        parts = np.bincount(self.pairs, self._information * self.coefficients**2)
        # Pairs that resemble each other explain more together than the sum of their parts.
        together = float(np.sum(self.forward(self.coefficients) ** 2))
        explained = parts * max(together / (parts.sum() or 1), 1.0)
        order = np.argsort(explained, kind="stable")
        explained[order[:-MAX_EDGES]] = 0
        explained[order[explained[order].cumsum() <= allowance]] = 0
        self.kept &= explained[self.pairs] > least
        dropped = self.forward(self.coefficients * ~self.kept)
        self.coefficients *= self.kept
        return dropped

    def profiles(self) -> list[Floats]:
        """For each column, curves over its bins that span what its edges do along it."""
        weights = self.matrix(self.coefficients)
        weights += weights.T
        return [
            np.linalg.qr(weights[:, self.column_of == column], mode="r") @ basis.by_bin
            for column, basis in enumerate(self.bases)
        ]

    def tables(self) -> tuple[Indices, list[Floats]]:
        """The pairs of columns that are kept, and their effects on the grids."""
        pairs = np.column_stack(np.divmod(np.unique(self.pairs[self.kept]), len(self.bases)))
        weights, ends = self.matrix(self.coefficients), np.bincount(self.column_of).cumsum()
        spans = list(map(slice, np.r_[0, ends], ends))
        shapes = [basis.shapes for basis in self.bases]
        return pairs, [shapes[a].T @ weights[spans[a], spans[b]] @ shapes[b] for a, b in pairs]
