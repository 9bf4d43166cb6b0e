"""The prior over games: a weighted sum of kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.process.kernels import Bend, Kernel, Product, Rough, size_positions
from gemfix_plugins.gemfix.process.observed import Points
from gemfix_plugins.results.closed_form import Part, PointSum

JITTER = 1e-10


@dataclass(frozen=True, eq=False)
class Prior:
    """A covariance up to one overall scale, which the posterior finds.

    Attributes
    ----------
    slopes
        The additive kernel's variance for each player, summing to one.
    fixed
        The kernels whose shape is not learned.
    log_scales
        The weights of the rough part, of the product kernel, and of each fixed kernel.
    tilts
        How the rough part's log variance changes with size: towards both ends, from end to end,
        and at the empty and the full coalition, where many games jump.
    """

    paired: bool
    slopes: Floats
    fixed: Sequence[Kernel]
    log_strengths: Floats
    log_scales: Floats
    tilts: Floats

    @cached_property
    def product(self) -> Product:
        return Product(np.exp(self.log_strengths), self.paired)

    @cached_property
    def size_features(self) -> Floats:
        positions = size_positions(len(self.slopes))
        ends = 2.0 * (np.abs(positions) == 1)
        return np.column_stack([positions**2, positions * (not self.paired), ends])

    @cached_property
    def rough(self) -> Rough:
        variances = np.exp(self.log_scales[0] + self.size_features @ self.tilts)
        return Rough(variances + JITTER, self.paired)

    @property
    def has_ridge(self) -> bool:
        return any(isinstance(kernel, Bend) for kernel in self.fixed)

    @property
    def _smooth(self) -> list[tuple[float, Kernel]]:
        kernels: list[Kernel] = [self.product, *self.fixed]
        return list(zip(np.exp(self.log_scales[1:]), kernels, strict=True))

    def linear(self, left: Points, right: Points) -> Floats:
        return (left.signs * self.slopes) @ right.signs.T

    def between(self, left: Points, right: Points) -> Floats:
        """The covariance of two sets of points that share none."""
        linear = self.linear(left, right)
        total = np.zeros_like(linear)
        for scale, kernel in self._smooth:
            total += scale * kernel.gram(left, right, linear)
        return total

    def within(self, points: Points) -> Floats:
        gram = self.between(points, points)
        gram.flat[:: len(gram) + 1] += self.rough.variances[points.sizes]
        return gram

    def with_shapley(self, points: Points) -> Floats:
        total = self.rough.with_shapley(points)
        for scale, kernel in self._smooth:
            total += scale * kernel.with_shapley(points)
        return total

    @cached_property
    def shapley_variance(self) -> Floats:
        smooth = sum(scale * kernel.shapley_variance() for scale, kernel in self._smooth)
        return np.asarray(smooth + self.rough.shapley_variance())

    def parts(self, points: Points, duals: Floats) -> list[Part]:
        """The game ``gram(S, points) @ duals`` in closed form. Only for a whole prior."""
        parts = [part for scale, k in self._smooth for part in k.parts(points, scale * duals)]
        return [*parts, PointSum(points.signs > 0, duals * self.rough.variances[points.sizes])]
