"""A prior, given the evaluations: the paper's dual solve, with error bars."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.coalitions import subsets_of
from gemfix_plugins.gemfix.process.algebra import cholesky, solve_factored, whitener
from gemfix_plugins.gemfix.process.observed import Observed, Points
from gemfix_plugins.gemfix.process.prior import Prior
from gemfix_plugins.gemfix.process.ridge import optimism
from gemfix_plugins.results.closed_form import Part


def capacity(n_players: int) -> int:
    """The most rows that go into one dense solve."""
    return max(1536, 2 * n_players + 256)


def explained(with_shapley: Floats, weights: Floats) -> Floats:
    """How much of each Shapley value's prior variance the evaluations account for."""
    return np.einsum("nj,nj->j", with_shapley, weights)


def standard_errors(
    blocks: Sequence[Observed], prior: Prior, believed: Floats, left_out: Floats, weights: Floats
) -> Floats:
    """The posterior's own variance, with that of leave-one-out errors, which needs no prior.

    The prior was fitted to these same values, and flatters them the more, the fewer they are.
    The constants were calibrated for 95% coverage.
    """
    unseen = np.concatenate([block.unseen_shares()[block.points.sizes] for block in blocks])
    variance = 0.5 * np.maximum(believed, 0) + 0.12 * (left_out**2 * (unseen + 0.2)) @ weights**2
    variance += 0.15 * variance.mean()
    count, n_players = blocks[0].points.signs.shape
    variance *= 1 + min(n_players / count, 1.5) + 60 / count
    if prior.has_ridge:
        variance += 2.5 * optimism(blocks[0]) * unseen.mean() / len(unseen)
    return np.sqrt(variance)


class Posterior:
    """Everything here is in the game's own units, except `duals`."""

    def __init__(self, prior: Prior, observed: Observed) -> None:
        self.prior, self.observed, self.points = prior, observed, observed.points
        self._factor = cholesky(prior.within(self.points))
        self.duals = solve_factored(self._factor, observed.targets)
        self._scale = np.mean(self.duals * observed.targets)

    @cached_property
    def _white(self) -> Floats:
        return whitener(self._factor)

    @cached_property
    def _with_shapley(self) -> Floats:
        return self.prior.with_shapley(self.points)

    @cached_property
    def _precisions(self) -> Floats:
        """How closely the prior expects the other targets to predict each one."""
        return np.einsum("mn,mn->n", self._white, self._white)

    @cached_property
    def _optimism(self) -> float:
        return optimism(self.observed) if self.prior.has_ridge else 0.0

    @cached_property
    def shapley(self) -> Floats:
        return self.observed.unit * (self.duals @ self._with_shapley)

    @cached_property
    def shapley_weights(self) -> Floats:
        """The linear map from targets to Shapley values, ``(targets, players)``."""
        return solve_factored(self._factor, self._with_shapley)

    @cached_property
    def shapley_std(self) -> Floats:
        return self.observed.unit * standard_errors(
            [self.observed],
            self.prior,
            self._scale
            * (self.prior.shapley_variance - explained(self._with_shapley, self.shapley_weights)),
            self.duals / self._precisions,
            self.shapley_weights,
        )

    @property
    def held_out_error(self) -> float:
        """The root-mean-square error in predicting each target from the others."""
        return float(self.observed.unit * np.std(self.duals / self._precisions))

    @property
    def base_value(self) -> float:
        return self.observed.centre + self.mobius(())[0]

    def mean(self, points: Points) -> Floats:
        """The fitted targets at points that have not been evaluated."""
        fitted = self.prior.between(points, self.points) @ self.duals
        return self.observed.centre + self.observed.unit * fitted

    def mobius(self, players: Sequence[int]) -> tuple[float, float, Floats]:
        """A Möbius coefficient, its standard error, and its weights on unpaired values."""
        coalitions, contrast = subsets_of(players, self.points.signs.shape[1])
        subsets = Points.of(coalitions)
        same = subsets.signs @ self.points.signs.T == coalitions.shape[1]
        rough = same * self.prior.rough.variances[subsets.sizes, None]
        covariance = contrast @ (self.prior.between(subsets, self.points) + rough)
        known = self._white @ covariance
        variance = max(contrast @ self.prior.within(subsets) @ contrast - known @ known, 0)
        unit = self.observed.unit
        # A coefficient rests on small coalitions, which may surprise the prior more than the rest.
        small = self.points.sizes <= max(len(players), np.quantile(self.points.sizes, 0.1))
        surprise = np.mean(self.duals[small] ** 2 / self._precisions[small])
        variance *= 1.5 * max(self._scale, surprise)
        std = unit * np.sqrt(variance + self._optimism * np.sum(~same.any(1)))
        return float(unit * covariance @ self.duals), float(std), known @ self._white

    def parts(self, weight: float) -> list[Part]:
        """The fitted game times `weight`, in closed form. Not if paired."""
        return self.prior.parts(self.points, weight * self.observed.unit * self.duals)
