"""The nodes of the default fit: a curve over each column's bins, as rough as the model demands.

A curve is a straight line plus a random walk. The walk's variance is learned for each column, and
separately for each step, so that it can jump at a tree's threshold and lie flat elsewhere. Its
precision is tridiagonal, so one LAPACK call smooths all columns.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpttrf, dpttrs

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gbex.features.columns import Column, Ordered
from gemfix_plugins.gbex.features.interpolation import Interpolation
from gemfix_plugins.gbex.smooth.solver import Noise

JUMP_EVIDENCE = 8.0
"""A step keeps a variance of its own while its squared z-score stays above this."""
_SWEEPS = 5
_INITIAL_ROUGHNESS = 0.1  # the walks' share of the output's variance, before any is learned
_UPDATE_RANGE = 0.1, 100  # the factors by which one sweep may change a variance
_TINY = 1e-9


class Curves:
    """A `Block` whose coefficients are each bin's walk, then each column's slope.

    Attributes
    ----------
    line
        Each knot's standardised value, and zero at the other bins.
    lengths
        The length of the step to each knot: the geometric mean of its shares of rows and range.
    follows
        One at each bin whose step starts from the bin before it, else zero.
    """

    def __init__(self, columns: Sequence[Column], masses: Sequence[Floats]) -> None:
        sizes = [column.size for column in columns]
        self._starts = np.cumsum([0, *sizes[:-1]])
        self._column_of = np.repeat(np.arange(len(sizes)), sizes)
        self.line, self.lengths, self.follows = np.hstack(list(map(_geometry, columns, masses)))
        self._is_first = np.diff(np.r_[self.follows, 0]) > 0
        self._roughness = np.full(len(sizes), _INITIAL_ROUGHNESS / len(sizes))
        self._jumps = self._roughness[self._column_of] * self.lengths
        self._slope_variances = np.full(len(sizes), 1 / len(sizes))
        self.coefficients = np.zeros(sum(sizes) + len(sizes))
        self.dof = 0.0

    def observe(self, positions: Floats) -> None:
        (width, self._n_rows), size = positions.shape, len(self.line)
        bins, shares = Interpolation.at(np.ascontiguousarray(positions.T))
        bins += self._starts
        ends = np.stack([bins, np.minimum(bins + 1, size - 1)], axis=-1, dtype=np.int32)
        weights = np.stack([1 - shares, shares], axis=-1)
        row_starts = 2 * width * np.arange(self._n_rows + 1, dtype=np.int32)
        entries = weights.ravel(), ends.ravel(), row_starts
        self._design = sparse.csr_array(entries, shape=(self._n_rows, size))
        self._design.eliminate_zeros()
        self._transposed = self._design.T
        off_diagonal = np.bincount(bins.ravel(), (shares * (1 - shares)).ravel(), size)
        self._gram = (
            self._design.sum(0) - off_diagonal - np.roll(off_diagonal, 1),
            off_diagonal[:-1],
        )
        lines = Interpolation(bins, shares).apply(self.line)
        self._line_gram = lines.T @ lines

    def split(self, by_bin: Floats) -> list[Floats]:
        return np.split(by_bin, self._starts[1:], axis=-1)

    @property
    def effects(self) -> Floats:
        return self._effects(self.coefficients)

    def forward(self, coefficients: Floats) -> Floats:
        return self._design @ self._effects(coefficients)

    def backward(self, residual: Floats) -> Floats:
        by_bin = self._transposed @ residual
        return np.concatenate([by_bin, self._totals(by_bin * self.line)])

    def prepare(self, variance: float) -> None:
        self._factorise(variance)
        self._slope_penalties = variance / self._slope_variances
        ridge = self._slope_penalties + _TINY * self._n_rows
        self._line_inverse = np.linalg.inv(self._line_gram + np.diag(ridge))

    def penalty(self, coefficients: Floats) -> Floats:
        walk, slopes = self._parts(coefficients)
        gradient = self._steps(walk) * self._precision
        gradient[:-1] -= (self.follows * gradient)[1:]
        return np.concatenate([gradient, slopes * self._slope_penalties])

    def precondition(self, gradient: Floats) -> Floats:
        walk, slopes = self._parts(gradient)
        return np.concatenate([self._smooth(walk), self._line_inverse @ slopes])

    def learn(self, residual: Floats, noise: Noise) -> None:
        """MacKay's updates: a variance is a squared effect over its degrees of freedom."""
        sums = self._times_gram(self.effects) + noise.inflation * (self._transposed @ residual)
        line_sums, least = self._times_gram(self.line), 1e-3 * noise.held_out / self._n_rows
        for _ in range(_SWEEPS):
            self._factorise(noise.held_out)
            walk, line_walk = self._smooth(sums), self._smooth(line_sums)
            information = np.maximum(self._totals(line_sums * (self.line - line_walk)), _TINY)
            posterior = information + noise.held_out / self._slope_variances
            slopes = self._totals(self.line * sums - line_sums * walk) / posterior
            slope_dof = information / posterior
            self._slope_variances = (slopes**2 + least) / (slope_dof + 1e-3) + least

            steps = self._steps(walk - slopes[self._column_of] * line_walk)
            energy, dof = steps**2 * self._precision / noise.held_out, self._step_dof()
            diffuse = self._roughness[self._column_of] * self.lengths
            share = ~self._is_first * diffuse * self._precision / noise.held_out
            growth = (self._totals(energy * share) + _TINY) / (self._totals(dof * share) + _TINY)
            self._roughness *= np.clip(growth, *_UPDATE_RANGE)
            self._jumps *= np.clip(energy / dof / JUMP_EVIDENCE, *_UPDATE_RANGE)
            self._jumps = np.maximum(self._jumps, 1e-3 * diffuse)
        self.dof = float(dof @ ~self._is_first + slope_dof.sum())

    def _factorise(self, variance: float) -> None:
        floor = 1e-6 * variance / self._n_rows
        prior = self._roughness[self._column_of] * self.lengths + self._jumps + floor
        self._precision = variance / np.where(self._is_first, 1, prior)
        coupling = (self._precision * self.follows)[1:]
        diagonal = self._gram[0] + self._precision + np.r_[coupling, 0]
        self._system = diagonal * (1 + 1e-13), self._gram[1] - coupling
        self._factors = dpttrf(*self._system)[:2]

    def _step_dof(self) -> Floats:
        """Each step's effective degrees of freedom, from a forward and a backward factorisation."""
        (diagonal, off_diagonal), (pivots, multipliers) = self._system, self._factors
        own = 1 / (pivots + dpttrf(diagonal[::-1], off_diagonal[::-1])[0][::-1] - diagonal)
        posterior = own + self.follows * np.r_[0, own[:-1] + 2 * multipliers * own[1:]]
        return np.clip(1 - posterior * self._precision, 1e-12, 1)

    def _smooth(self, sums: Floats) -> Floats:
        return dpttrs(*self._factors, sums)[0]

    def _times_gram(self, effects: Floats) -> Floats:
        diagonal, off_diagonal = self._gram
        product = diagonal * effects
        product[:-1] += off_diagonal * effects[1:]
        product[1:] += off_diagonal * effects[:-1]
        return product

    def _steps(self, walk: Floats) -> Floats:
        steps = walk.copy()
        steps[1:] -= self.follows[1:] * walk[:-1]
        return steps

    def _totals(self, by_bin: Floats) -> Floats:
        return np.add.reduceat(by_bin, self._starts)

    def _parts(self, coefficients: Floats) -> tuple[Floats, Floats]:
        return coefficients[: len(self.line)], coefficients[len(self.line) :]

    def _effects(self, coefficients: Floats) -> Floats:
        walk, slopes = self._parts(coefficients)
        return walk + slopes[self._column_of] * self.line


def _geometry(column: Column, mass: Floats) -> Floats:
    """The `line`, `lengths` and `follows` of one column."""
    geometry = line, lengths, follows = np.outer([0.0, 1.0, 0.0], np.ones(column.size))
    if isinstance(column, Ordered) and (count := len(column.knots)) > 1:
        shares = mass[:count] / mass[:count].sum()
        met = np.flatnonzero(shares)
        places = (column.knots - column.knots[met[0]]) / np.ptp(column.knots[met])
        centred = places - shares @ places
        line[:count] = centred / np.sqrt(shares @ centred**2)
        by_rows = np.diff(np.interp(places, places[met], (np.cumsum(shares) - shares / 2)[met]))
        by_range = np.diff(places.clip(0, 1))
        both = np.sqrt(by_rows * by_range)
        lengths[1:count] = both / both.sum() + _TINY
        follows[1:count] = 1
    return np.asarray(geometry)
