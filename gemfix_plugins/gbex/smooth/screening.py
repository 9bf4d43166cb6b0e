"""Look for pairs in a residual, before any is fitted."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logsumexp

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gbex.smooth.bases import Basis
from gemfix_plugins.gbex.smooth.edges import Products

MAX_ROWS = 20_000
_MAX_SHAPES = 1500
_SHAPES_PER_COLUMN = 3, 8
_STRENGTHS = (1, 8, 64, 1000)  # the signal-to-noise ratios that are tried
_DECAYS = (1, 0.3)  # and how fast a signal falls off over a pair's shapes


class Screen:
    """The squared z-score of each product of leading shapes, against a residual.

    Residuals are clipped and each z-score has its own standard error, so that a few badly fitted
    rows can neither raise a score nor hide one.
    """

    def __init__(self, bases: Sequence[Basis], positions: Floats, residual: Floats) -> None:
        self._bases = bases
        each = int(np.clip(_MAX_SHAPES // len(bases), *_SHAPES_PER_COLUMN))
        self._products = Products([basis.take(slice(each)) for basis in bases])
        stride = -(-len(residual) // MAX_ROWS)
        positions, residual = positions[:, ::stride], residual[::stride]
        self._products.observe(positions)
        scaled = np.clip(residual / (residual.std() or 1), -1, 1)
        scaled -= scaled.mean()
        self._scores = self._products.backward(scaled) ** 2 / self._products.squares(scaled)
        self._variance_per_score = residual.var() / len(residual)

        # Each pair's log Bayes factor, for weak to strong signals in its first or in all shapes.
        _, self._pairs = np.unique(self._products.pairs, return_inverse=True)
        shares = self._products.shares
        signals = [strength * shares**decay for strength in _STRENGTHS for decay in _DECAYS]
        self._log_factors = np.array(
            [
                np.bincount(self._pairs, self._scores * s / (1 + s) - np.log1p(s)) / 2
                for s in signals
            ]
        )

    def evidence(self) -> float:
        """The log Bayes factor for some pairs, few or many, against none."""
        rates = np.geomspace(1 / (self._log_factors.shape[1] + 2), 0.5, 4)[:, None, None]
        mixed = np.logaddexp(np.log1p(-rates), np.log(rates) + self._log_factors).sum(-1)
        return float(logsumexp(mixed) - np.log(mixed.size))

    def gains(self) -> list[Floats]:
        """For each column, the variance that each of its shapes stands to explain."""
        chances = expit(self._log_factors.max(0) - np.log(len(self._scores) + 1))
        excess = self._products.matrix(chances[self._pairs] * np.maximum(self._scores - 1, 0))
        totals = (excess.sum(0) + excess.sum(1)) * self._variance_per_score
        parts = (totals[self._products.column_of == column] for column in range(len(self._bases)))
        return [
            np.r_[part, np.zeros(len(basis.shares) - len(part))]
            for part, basis in zip(parts, self._bases, strict=True)
        ]
