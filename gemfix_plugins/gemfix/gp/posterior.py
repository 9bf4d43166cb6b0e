"""A prior, given the evaluations: the paper's dual solve, with error bars."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import subsets_of
from gemfix_plugins.gemfix.gp import tuning
from gemfix_plugins.gemfix.gp.algebra import cholesky, solve_factored, whitener
from gemfix_plugins.gemfix.gp.index_kernels import LinkKernel
from gemfix_plugins.gemfix.gp.observed import Observed, Points
from gemfix_plugins.gemfix.gp.prior import Prior
from gemfix_plugins.gemfix.gp.single_index import (
    IndexErrors,
    SingleIndex,
    held_out_errors,
    on_two_thirds,
    shrunken_slopes,
)
from gemfix_plugins.results.closed_form import Part


def capacity(n_players: int) -> int:
    """The most rows that go into one dense solve."""
    return max(tuning.DENSE_ROWS, 2 * n_players + tuning.SPARE_DENSE_ROWS)


class Contrasts:
    """The subsets of some sets of players, and the signs that sum them to Möbius coefficients."""

    def __init__(self, prior: Prior, sets: Sequence[Sequence[int]]) -> None:
        each = [subsets_of(players, prior.n_players) for players in sets]
        self.orders = np.array([len(players) for players in sets])
        self.variances = np.array([s @ prior.within(Points.of(rows)) @ s for rows, s in each])
        self.subsets = Points.of(np.vstack([rows for rows, _ in each]))
        self.signs = block_diag(*(signs for _, signs in each)).T


class Posterior:
    """Everything here is in the game's own units, except `duals` and `loo_residuals`."""

    def __init__(self, prior: Prior, observed: Observed) -> None:
        self.prior, self.observed, self.points = prior, observed, observed.points
        self._white = whitener(prior.within(self.points))
        whitened = self.points.like(observed.targets) @ self._white
        self.duals = (self._white @ whitened).astype(float)
        self._scale = np.mean(self.duals * observed.targets)

    @cached_property
    def _with_shapley(self) -> Floats:
        return self.prior.with_shapley(self.points)

    @cached_property
    def _precisions(self) -> Floats:
        """How closely the prior expects the other targets to predict each one."""
        return np.einsum("nm,nm->n", self._white, self._white)

    @cached_property
    def index_errors(self) -> IndexErrors:
        return held_out_errors(self.observed, *self._refit) if self.prior.link else IndexErrors()

    @cached_property
    def index_excess(self) -> float:
        """`index_errors.excess`, less what the other kernels make up for. Not if paired.

        Where rules explain the game, the index may be poor and yet do no harm.
        """
        if not (excess := self.index_errors.excess):
            return 0.0
        (held, index), targets = self._refit, self.observed.targets
        kept, others = (self.points.take(np.flatnonzero(rows)) for rows in (~held, held))
        prior = replace(self.prior, link=LinkKernel.along(index, kept, False))
        duals = solve_factored(cholesky(prior.within(kept)), targets[~held])
        residuals = targets[held] - prior.between(others, kept) @ duals
        return min(excess, float(np.mean(residuals**2)))

    @cached_property
    def _refit(self) -> tuple[Masks, SingleIndex]:
        return on_two_thirds(self.observed)

    @cached_property
    def shapley(self) -> Floats:
        return self.observed.unit * (self.duals @ self._with_shapley)

    @cached_property
    def shapley_weights(self) -> Floats:
        """The linear map from targets to Shapley values, ``(targets, players)``."""
        return (self._white @ (self._white.T @ self._with_shapley)).astype(float)

    @cached_property
    def shapley_std(self) -> Floats:
        """The posterior's own variance, with that of leave-one-out errors, which needs no prior."""
        weights, (count, n_players) = self.shapley_weights, self.points.signs.shape
        explained = np.einsum("nj,nj->j", self._with_shapley, weights)
        believed = self._scale * np.maximum(self.prior.shapley_variance - explained, 0)
        unseen = self.observed.unseen_shares()[self.points.sizes]
        left_out = self.loo_residuals**2 * (unseen + tuning.SEEN_SIZE_SHARE)
        variance = tuning.POSTERIOR_SHARE * believed + tuning.LOO_SHARE * left_out @ weights**2
        # Empirical Bayes understates the variance, the more so the fewer the rows, and may take a
        # large player for a small one.
        scarcity = n_players / count
        pooled = tuning.POOLED_SHARE + np.clip(scarcity - tuning.SCARCE, 0, tuning.MOST_SCARCITY)
        inflation = 1 + min(scarcity, tuning.MOST_SCARCITY) + tuning.OVERFIT_ROWS / count
        misdirected = tuning.INDEX_ERROR_SHARE * self.index_errors.excess * unseen.mean() / count
        variance = (variance + pooled * variance.mean()) * inflation + misdirected
        return self.observed.unit * np.sqrt(variance)

    @property
    def loo_residuals(self) -> Floats:
        """The leave-one-out residuals."""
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
        white_noise = same * self.prior.white_noise.variances[subsets.sizes]
        covariances = (self.prior.between(self.points, subsets) + white_noise) @ signs
        known = self._white.T @ covariances
        variances = np.maximum(contrasts.variances - np.sum(known**2, axis=0), 0)
        # A coefficient rests on small coalitions, which may surprise the prior more than the rest.
        small = sizes <= np.maximum(contrasts.orders, np.sort(sizes)[len(sizes) // 10])[:, None]
        surprise = small @ (self.duals**2 / self._precisions) / small.sum(1)
        variances *= tuning.MOBIUS_INFLATION * np.maximum(self._scale, surprise)
        std = self.observed.unit * np.sqrt(
            variances + self.index_excess * (~same.any(0) @ np.abs(signs))
        )
        return self.observed.unit * self.duals @ covariances, std, self._white @ known

    def parts(self) -> list[Part]:
        """The fitted game in closed form. Not if paired."""
        return self.prior.parts(self.points, self.observed.unit * self.duals)


def pilot_estimates(observed: Observed, warm_start: Prior | None = None) -> Floats:
    """Numbers in rough proportion to the Shapley values: under an earlier prior, or a line's."""
    if warm_start is None:
        return shrunken_slopes(observed)
    head = replace(
        observed.head(tuning.PILOT_ROWS + 2 * warm_start.n_players), precision=np.float32
    )
    duals = solve_factored(cholesky(warm_start.within(head.points)), head.targets)
    return duals @ warm_start.with_shapley(head.points)
