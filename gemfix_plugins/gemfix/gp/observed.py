"""Evaluations in the form that the kernels read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logit

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.results.quadrature import log_binomials

_BELOW_ONE = 1 - np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Points:
    """Coalitions as signs, +1 for a present player and -1 for an absent one, and their sizes."""

    signs: Floats
    sizes: Indices

    @classmethod
    def of(cls, coalitions: Masks, dtype: type = float) -> Self:
        signs: Floats = 2 * coalitions.astype(dtype, order="C") - 1
        return cls(signs, coalitions.sum(1))

    @cached_property
    def members(self) -> Masks:
        return self.signs > 0

    @property
    def width(self) -> int:
        return self.signs.shape[1]

    def like(self, numbers: Floats) -> Floats:
        """In the precision of the signs, which kernels keep to."""
        return numbers.astype(self.signs.dtype, copy=False)

    def take(self, rows: Indices | slice) -> "Points":
        return Points(self.signs[rows], self.sizes[rows])


@dataclass(frozen=True, eq=False)
class Observed:
    """One output's values at distinct coalitions.

    Shapley values depend only on the odd part of a game, ``(v(S) - v(complement)) / 2``. If the
    rows are `paired`, each followed by its complement, only that part is fitted: half the rows
    and an eighth of the work. `neighbours` are as in `Game`.
    """

    coalitions: Masks
    values: Floats
    paired: bool
    precision: type = float
    neighbours: Indices | None = None

    @cached_property
    def points(self) -> Points:
        return Points.of(self.coalitions[:: 1 + self.paired], self.precision)

    @cached_property
    def centre(self) -> float:
        return 0.0 if self.paired else float(self.values[0] + np.mean(self.values - self.values[0]))

    @cached_property
    def unit(self) -> float:
        return float(np.ptp(self.values)) or 1.0

    @cached_property
    def targets(self) -> Floats:
        """What is fitted, less `centre` and divided by `unit`."""
        fitted = (self.values[::2] - self.values[1::2]) / 2 if self.paired else self.values
        return (fitted - self.centre) / self.unit

    @property
    def log_odds(self) -> Self | None:
        """The game as log-odds, if its values can be probabilities."""
        margins = np.minimum(self.values, 1 - self.values)
        if margins.min() < 0 or not margins.any():
            return None
        least = margins[margins > 0].min()
        return replace(self, values=logit(self.values.clip(least, min(1 - least, _BELOW_ONE))))

    @property
    def follows_size(self) -> bool:
        """Whether coalitions of one size all have one value, in a design that could tell."""
        _, firsts, groups = np.unique(self.coalitions.sum(1), True, True)
        ties = self.values == self.values[firsts][groups]
        return len(ties) >= 2 * len(firsts) and bool(ties.all())

    def unseen_shares(self) -> Floats:
        """For each size, the share of its coalitions that were not evaluated."""
        n_players = self.coalitions.shape[1]
        seen = np.bincount(self.coalitions.sum(1), minlength=n_players + 1)
        return np.maximum(1 - seen * np.exp(-log_binomials(n_players)), 0)

    def head(self, count: int) -> Self:
        """The rows behind the first `count` targets."""
        rows = slice(count * (1 + self.paired))
        return replace(self, coalitions=self.coalitions[rows], values=self.values[rows])

    def on_values(self, weights: Floats) -> Floats:
        """Weights on the targets, one row each, as weights on the values."""
        if not self.paired:
            return weights
        return np.stack([weights / 2, -weights / 2], axis=1).reshape(-1, weights.shape[1])
