"""A line for each background row, whose slopes follow that row's covariates."""

from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import CoarseFloats, Floats
from gemfix_plugins.games.sampler import standardised
from gemfix_plugins.gemfix.pooled.design import PooledDesign

_MOST_REGRESSORS, _MOST_CELLS = 2048, 2**25  # covariates are dropped to keep within these
_COVARIATE_PRIOR = 0.1  # the variance of a covariate's coefficient, beside that of a mean slope
_RELEVANCE_FLOOR = 0.02
_PENALTY_STEPS = 4
_LEAST_PENALTY = 1e-11


class Lines(NamedTuple):
    """For some games: `coefficients` by covariate and player, and the residuals of the fit.

    `totals` is the sum of each pair's slopes. `held_out` are the residuals that each pair would
    have, were it left out. `trends` is the part of the fit that follows the coalitions' size alone.
    """

    coefficients: Floats
    totals: Floats
    residuals: Floats
    held_out: Floats
    trends: Floats


class Regression:
    """Ridge regression under the Shapley kernel, diagonalised so that any penalty is cheap.

    Attributes
    ----------
    covariates
        ``(covariates, players, pairs)``. The first is one, and the others have a mean of zero over
        all the rows, visited or not. So the first coefficients are the mean slopes.
    tilts
        Each pair's odd part in the game that shares a total of one equally.
    """

    def __init__(
        self, design: PooledDesign, shares: Floats, scores: Floats, covariates: CoarseFloats
    ) -> None:
        (count, width), scores = design.present.shape, standardised(scores, shares)
        room = max(min(_MOST_REGRESSORS, _MOST_CELLS // count) // width, 1)
        chosen, relevance = _covariates(shares, scores, covariates, design.rows)
        chosen = [np.ones((width, count)), *chosen[: room - 1]]
        self.covariates = np.array(chosen, np.float32)
        priors = [np.ones(width)] + [_COVARIATE_PRIOR * relevance] * (len(chosen) - 1)
        self._scales = np.sqrt(priors)

        fractions = design.present.mean(1)
        self.tilts, self._weights = fractions - 0.5, design.weights / (fractions * (1 - fractions))
        bend, squares = self.tilts * (1 - 4 * self.tilts**2), 16 * self.tilts**2
        bends = np.array([bend, bend * squares, bend * squares**2])
        self._trends = np.r_[bends, bends * scores[design.rows]]
        self._roots = np.sqrt(self._weights)
        centred = (np.ascontiguousarray(design.present.T) - fractions) * self._roots
        weighted = np.empty((self._scales.size + len(self._trends), count))
        for at, (own, scale) in enumerate(zip(chosen, self._scales, strict=True)):
            np.multiply(centred * scale[:, None], own, out=weighted[at * width : (at + 1) * width])
        weighted[self._scales.size :] = self._trends * self._roots
        strengths, self._axes = np.linalg.eigh(weighted @ weighted.T)
        self._strengths = strengths.clip(0)
        self._basis = self._axes.T @ weighted
        self._leverages = np.square(self._basis, dtype=np.float32)

    def fit(self, odd: Floats) -> Lines:
        """From ``(games, pairs)``: the odd parts, less what an equal share of the totals gives."""
        (width, count), strengths = self.covariates.shape[1:], self._strengths
        moments, totals = (odd * self._roots) @ self._basis.T, odd**2 @ self._weights + 1e-300
        # Each game's penalty follows its generalised cross-validation error, so a line is exact.
        unexplained = np.ones(len(odd))
        for _ in range(_PENALTY_STEPS):
            inverses = 1 / (strengths + (unexplained * width / count + _LEAST_PENALTY)[:, None])
            kept = strengths * inverses
            left = 1 - np.sum((2 - kept) * inverses * moments**2, axis=1) / totals
            unexplained = np.clip(left / np.maximum(1 - kept.sum(1) / count, 1e-6) ** 2, 0, 1)
        solved = moments * inverses
        residuals = odd - solved @ self._basis / self._roots
        leverages = inverses @ self._leverages
        slopes, trends = np.split(solved @ self._axes.T, [self._scales.size], axis=1)
        slopes = slopes * self._scales.ravel()
        return Lines(
            slopes.reshape(len(odd), -1, width),
            slopes @ self.covariates.reshape(-1, count),
            residuals,
            residuals / np.maximum(1 - leverages, 1e-3),
            trends @ self._trends,
        )


def _covariates(
    shares: Floats, scores: Floats, given: CoarseFloats, rows: np.ndarray
) -> tuple[list[Floats], Floats]:
    """``(players, rows)`` each, the most telling first, and how much a player's slopes may vary.

    The model's own output on a row scales the row's slopes, as a probability's curve does.
    """
    width = given.shape[1]
    of_row = np.broadcast_to(scores[rows], (width, len(rows)))
    if not given.shape[2]:
        return [of_row], np.ones(width)
    variances = np.einsum("n,npk,npk->pk", shares, given, given)
    spreads = np.sqrt(np.where(variances > 0, variances, np.inf))
    number, *effects = np.ascontiguousarray(given[rows].T) / spreads.T[..., None]
    first = int(bool(effects))
    product_means = (shares * scores) @ given[..., first] / spreads[:, first]
    product = of_row * (effects or [number])[0] - product_means[:, None]
    relevance = variances[:, first:].sum(1)
    relevance = relevance / (relevance.mean() or 1) + _RELEVANCE_FLOOR
    return [*effects[:1], number, product, of_row, *effects[1:]], relevance
