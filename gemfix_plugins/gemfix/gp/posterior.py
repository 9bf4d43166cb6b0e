"""A prior, given the evaluations: the paper's dual solve, with error bars."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.coalitions import subsets_of
from gemfix_plugins.gemfix.gp.algebra import cholesky, solve_factored, whitener
from gemfix_plugins.gemfix.gp.observed import Observed, Points
from gemfix_plugins.gemfix.gp.prior import Prior
from gemfix_plugins.gemfix.gp.ridge import optimism, shrunken_slopes
from gemfix_plugins.results.closed_form import Part


def capacity(n_players: int) -> int:
    """The most rows that go into one dense solve."""
    return max(1536, 2 * n_players + 256)


class Contrasts:
    """The subsets of some sets of players, and the signs that sum them to Möbius coefficients."""

    def __init__(self, prior: Prior, sets: Sequence[Sequence[int]]) -> None:
        each = [subsets_of(players, prior.n_players) for players in sets]
        self.orders = np.array([len(players) for players in sets])
        self.variances = np.array([s @ prior.within(Points.of(rows)) @ s for rows, s in each])
        self.subsets = Points.of(np.vstack([rows for rows, _ in each]))
        self.signs = block_diag(*(signs for _, signs in each)).T


class Posterior:
    """Everything here is in the game's own units, except `duals` and `held_out`."""

    def __init__(self, prior: Prior, observed: Observed) -> None:
        self.prior, self.observed, self.points = prior, observed, observed.points
        self._white = whitener(prior.within(self.points))
        self.duals = (self._white @ (self.points.like(observed.targets) @ self._white)).astype(
            float
        )
        self._scale = np.mean(self.duals * observed.targets)

    @cached_property
    def _with_shapley(self) -> Floats:
        return self.prior.with_shapley(self.points)

    @cached_property
    def _precisions(self) -> Floats:
        """How closely the prior expects the other targets to predict each one."""
        return np.einsum("nm,nm->n", self._white, self._white)

    @cached_property
    def _optimism(self) -> float:
        return optimism(self.observed) if self.prior.bend else 0.0

    @cached_property
    def shapley(self) -> Floats:
        return self.observed.unit * (self.duals @ self._with_shapley)

    @cached_property
    def shapley_weights(self) -> Floats:
        """The linear map from targets to Shapley values, ``(targets, players)``."""
        return (self._white @ (self._white.T @ self._with_shapley)).astype(float)

    @cached_property
    def shapley_std(self) -> Floats:
        """The posterior's own variance, with that of leave-one-out errors, which needs no prior.

        The constants make 95% intervals cover that often; ``gemfix bench contest`` checks it.
        """
        weights, (count, n_players) = self.shapley_weights, self.points.signs.shape
        explained = np.einsum("nj,nj->j", self._with_shapley, weights)
        believed = self._scale * np.maximum(self.prior.shapley_variance - explained, 0)
        unseen = self.observed.unseen_shares()[self.points.sizes]
        left_out = self.held_out**2 * (unseen + 0.2)
        variance = 0.5 * believed + 0.12 * left_out @ weights**2
        # The prior was fitted to these same values. The fewer they are, the more it flatters them,
        # and the likelier it is to have taken a large player for a small one.
        scarcity = n_players / count
        misjudged = (0.15 + np.clip(scarcity - 0.5, 0, 1.5)) * variance.mean()
        flattery = 1 + min(scarcity, 1.5) + 60 / count
        wrong_ridge = 2.5 * self._optimism * unseen.mean() / count
        variance = (variance + misjudged) * flattery + wrong_ridge
        return self.observed.unit * np.sqrt(variance)

    @property
    def held_out(self) -> Floats:
        """The error in predicting each target from the others."""
        return self.duals / self._precisions

    @property
    def base_value(self) -> float:
        return self.observed.centre + self.mobius(Contrasts(self.prior, [()]))[0][0]

    def mean(self, points: Points) -> Floats:
        """The fitted targets at points that have not been evaluated."""
        fitted = self.prior.between(points, self.points) @ self.duals
        return self.observed.centre + self.observed.unit * fitted

    def mobius(self, contrasts: Contrasts) -> tuple[Floats, Floats, Floats]:
        """Möbius coefficients, their standard errors, and their weights on unpaired values."""
        subsets, signs, sizes = contrasts.subsets, contrasts.signs, self.points.sizes
        same = self.points.signs @ subsets.signs.T == subsets.width
        rough = same * self.prior.rough.variances[subsets.sizes]
        covariances = (self.prior.between(self.points, subsets) + rough) @ signs
        known = self._white.T @ covariances
        variances = np.maximum(contrasts.variances - np.sum(known**2, axis=0), 0)
        # A coefficient rests on small coalitions, which may surprise the prior more than the rest.
        small = sizes <= np.maximum(contrasts.orders, np.sort(sizes)[len(sizes) // 10])[:, None]
        surprise = small @ (self.duals**2 / self._precisions) / small.sum(1)
        variances *= 1.5 * np.maximum(self._scale, surprise)
        std = self.observed.unit * np.sqrt(
            variances + self._optimism * (~same.any(0) @ np.abs(signs))
        )
        return self.observed.unit * self.duals @ covariances, std, self._white @ known

    def parts(self) -> list[Part]:
        """The fitted game in closed form. Not if paired."""
        return self.prior.parts(self.points, self.observed.unit * self.duals)


def rough_slopes(observed: Observed, guide: Prior | None = None) -> Floats:
    """Numbers in rough proportion to the Shapley values: under an earlier prior, or a line's."""
    if guide is None:
        return shrunken_slopes(observed)
    head = replace(observed.head(512 + 2 * guide.n_players), precision=np.float32)
    duals = solve_factored(cholesky(guide.within(head.points)), head.targets)
    return duals @ guide.with_shapley(head.points)
