"""The prior over games: a weighted sum of kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.gp import tuning
from gemfix_plugins.gemfix.gp.algebra import diagonal, nugget
from gemfix_plugins.gemfix.gp.index_kernels import DirectionKernel, LinkKernel
from gemfix_plugins.gemfix.gp.kernels import (
    Additive,
    Drift,
    Kernel,
    Product,
    Size,
    WhiteNoise,
    size_positions,
)
from gemfix_plugins.gemfix.gp.observed import Points
from gemfix_plugins.results.closed_form import Part, PointSum

JITTER = 1e-10


@lru_cache(6)
def size_features(n_players: int, paired: bool) -> Floats:
    """Towards both ends, from end to end, and at the very ends, where many games jump."""
    positions = size_positions(n_players)
    return np.column_stack([positions**2, positions * (not paired), 2 * (np.abs(positions) == 1)])


@dataclass(frozen=True, eq=False)
class Prior:
    """A covariance up to one overall scale, which the posterior finds.

    Attributes
    ----------
    relevance
        Relevance (ARD) scales: the standard deviation of each player's slope, in any unit.
        Players that matter most are taken to interact most.
    link, extra
        The link kernel, if the game follows a single index, and any further kernels.
    log_interaction_scales
        How much more each player interacts than its relevance suggests.
    log_scales
        The weights of the white noise, of the product kernel, and of each `fixed` kernel.
    noise_weights
        How the white noise's log variance follows the `size_features`.
    """

    paired: bool
    relevance: Floats
    link: LinkKernel | None
    extra: Sequence[Kernel]
    log_interaction_scales: Floats
    log_scales: Floats
    noise_weights: Floats

    @classmethod
    def guess(
        cls,
        paired: bool,
        relevance: Floats,
        link: LinkKernel | None = None,
        extra: Sequence[Kernel] = (),
    ) -> Self:
        scales = tuning.LOG_SCALES + tuning.LOG_INDEX_SCALES * bool(link) + (0.0,) * len(extra)
        neutral, by_size = np.zeros(len(relevance)), np.array(tuning.NOISE_WEIGHTS)
        return cls(paired, relevance, link, extra, neutral, np.array(scales), by_size)

    @property
    def n_players(self) -> int:
        return len(self.relevance)

    @cached_property
    def slope_variances(self) -> Floats:
        """The additive kernel's, summing to one."""
        return self.relevance**2 / np.sum(self.relevance**2)

    @cached_property
    def product(self) -> Product:
        shares = self.relevance**tuning.RELEVANCE_POWER
        strengths = tuning.TOTAL_STRENGTH * shares / shares.sum()
        strengths *= np.exp(self.log_interaction_scales)
        strengths = np.minimum(strengths, tuning.MOST_STRENGTH)
        shrinkage = np.minimum(tuning.MOST_TOTAL_STRENGTH / strengths.sum(), 1)
        return Product(strengths * shrinkage, self.paired)

    @cached_property
    def fixed(self) -> list[Kernel]:
        """The kernels whose shape is not learned."""
        slopes, paired, link = self.slope_variances, self.paired, self.link
        indexed: list[Kernel] = [link, DirectionKernel(link.index, slopes, paired)] if link else []
        size = Size(self.n_players, paired)
        return [Additive(slopes), Drift(slopes, paired), size, *indexed, *self.extra]

    @cached_property
    def white_noise(self) -> WhiteNoise:
        by_size = size_features(self.n_players, self.paired) @ self.noise_weights
        return WhiteNoise(np.exp(self.log_scales[0] + by_size) + JITTER, self.paired)

    @cached_property
    def _smooth(self) -> list[tuple[float, Kernel]]:
        kernels: list[Kernel] = [self.product, *self.fixed]
        return list(zip(np.exp(self.log_scales[1:]).tolist(), kernels, strict=True))

    def linear(self, left: Points, right: Points) -> Floats:
        return (left.signs * left.like(self.slope_variances)) @ right.signs.T

    def between(self, left: Points, right: Points) -> Floats:
        """The covariance of two sets of points that share none."""
        linear = self.linear(left, right)
        grams = (scale * kernel.gram(left, right, linear) for scale, kernel in self._smooth)
        gram = next(grams)
        for other in grams:
            gram += other
        return gram

    def within(self, points: Points) -> Floats:
        gram = self.between(points, points)
        own = diagonal(gram)
        own += self.white_noise.variances[points.sizes]
        own += nugget(own)
        return gram

    def variance(self, points: Points) -> Floats:
        smooth = sum(scale * kernel.variance(points) for scale, kernel in self._smooth)
        return smooth + self.white_noise.variances[points.sizes]

    def with_shapley(self, points: Points) -> Floats:
        # The nugget counts as white noise, so that a fit still passes through its points.
        steadied = self.white_noise.variances + nugget(points.like(self.variance(points)))
        covariance = WhiteNoise(steadied, self.paired).with_shapley(points)
        for scale, kernel in self._smooth:
            covariance += scale * kernel.with_shapley(points)
        return covariance

    @cached_property
    def shapley_variance(self) -> Floats:
        smooth = sum(scale * kernel.shapley_variance() for scale, kernel in self._smooth)
        return np.asarray(smooth + self.white_noise.shapley_variance())

    def parts(self, points: Points, duals: Floats) -> list[Part]:
        """The game ``gram(S, points) @ duals`` in closed form. Only for a whole prior."""
        parts = [part for scale, k in self._smooth for part in k.parts(points, scale * duals)]
        return [*parts, PointSum(points.members, duals * self.white_noise.variances[points.sizes])]
