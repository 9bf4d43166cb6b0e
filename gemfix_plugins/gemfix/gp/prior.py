"""The prior over games: a weighted sum of kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.gp.algebra import diagonal, nugget
from gemfix_plugins.gemfix.gp.bends import Bend, Turn
from gemfix_plugins.gemfix.gp.kernels import (
    Additive,
    Drift,
    Kernel,
    Product,
    Rough,
    Size,
    size_positions,
    total,
)
from gemfix_plugins.gemfix.gp.observed import Points
from gemfix_plugins.results.closed_form import Part, PointSum

JITTER = 1e-10
# Where the weights start: rough, product, additive, drift and size; bend and turn.
_LOG_SCALES, _LOG_BENDS = (-3.0, 0.0, -1.0, -2.0, -3.0), (-2.0, -2.0)
_TILTS = (1.0, 0.0, 0.0)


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
    reach
        How much each player is thought to matter: its slope's standard deviation, on any scale.
        Players that matter most are taken to interact most.
    bend, extra
        The kernel along the game's ridge, if it has one, and any further kernels.
    log_boosts
        How much more each player interacts than its reach suggests.
    log_scales
        The weights of the rough part, of the product kernel, and of each `fixed` kernel.
    tilts
        How the rough part's log variance follows the `size_features`.
    """

    paired: bool
    reach: Floats
    bend: Bend | None
    extra: Sequence[Kernel]
    log_boosts: Floats
    log_scales: Floats
    tilts: Floats

    @classmethod
    def guess(
        cls, paired: bool, reach: Floats, bend: Bend | None = None, extra: Sequence[Kernel] = ()
    ) -> Self:
        scales = _LOG_SCALES + _LOG_BENDS * bool(bend) + (0.0,) * len(extra)
        boosts = np.zeros(reach.shape[-1])
        return cls(paired, reach, bend, extra, boosts, np.array(scales), np.array(_TILTS))

    @property
    def n_players(self) -> int:
        return self.reach.shape[-1]

    @cached_property
    def slope_variances(self) -> Floats:
        """The additive kernel's, summing to one."""
        return self.reach**2 / total(self.reach**2)

    @cached_property
    def product(self) -> Product:
        shares = self.reach**0.7
        strengths = np.minimum(1.5 * shares / total(shares) * np.exp(self.log_boosts), 2.7)
        # Past a total of 12, distinct coalitions are independent, which is the rough part's job.
        return Product(strengths * np.minimum(12 / total(strengths), 1), self.paired)

    @cached_property
    def fixed(self) -> list[Kernel]:
        """The kernels whose shape is not learned."""
        slopes, paired, bend = self.slope_variances, self.paired, self.bend
        bends: list[Kernel] = [bend, Turn(bend.ridge, slopes, paired)] if bend else []
        usual: list[Kernel] = [
            Additive(slopes),
            Drift(slopes, paired),
            Size(self.n_players, paired),
        ]
        return [*usual, *bends, *self.extra]

    @cached_property
    def rough(self) -> Rough:
        tilted = size_features(self.n_players, self.paired) @ self.tilts
        return Rough(np.exp(self.log_scales[0] + tilted) + JITTER, self.paired)

    @cached_property
    def _smooth(self) -> list[tuple[float, Kernel]]:
        kernels: list[Kernel] = [self.product, *self.fixed]
        return list(zip(np.exp(self.log_scales[1:]).tolist(), kernels, strict=True))

    def linear(self, left: Points, right: Points) -> Floats:
        return (left.signs * left.like(self.slope_variances)) @ right.signs.mT

    def between(self, left: Points, right: Points) -> Floats:
        """The covariance of two sets of points that share none."""
        linear = self.linear(left, right)
        gram = np.zeros_like(linear)
        for scale, kernel in self._smooth:
            gram += scale * kernel.gram(left, right, linear)
        return gram

    def within(self, points: Points) -> Floats:
        gram = self.between(points, points)
        own = diagonal(gram)
        own += self.rough.variances[points.sizes]
        own += nugget(own)
        return gram

    def variance(self, points: Points) -> Floats:
        smooth = sum(scale * kernel.variance(points) for scale, kernel in self._smooth)
        return smooth + self.rough.variances[points.sizes]

    def with_shapley(self, points: Points) -> Floats:
        # The nugget counts as roughness, so that a fit still passes through its points.
        steadied = self.rough.variances + nugget(points.like(self.variance(points)))
        covariance = Rough(steadied, self.paired).with_shapley(points)
        for scale, kernel in self._smooth:
            covariance += scale * kernel.with_shapley(points)
        return covariance

    @cached_property
    def shapley_variance(self) -> Floats:
        smooth = sum(scale * kernel.shapley_variance() for scale, kernel in self._smooth)
        return np.asarray(smooth + self.rough.shapley_variance())

    def parts(self, points: Points, duals: Floats) -> list[Part]:
        """The game ``gram(S, points) @ duals`` in closed form. Only for a whole prior."""
        parts = [part for scale, k in self._smooth for part in k.parts(points, scale * duals)]
        return [*parts, PointSum(points.members, duals * self.rough.variances[points.sizes])]
