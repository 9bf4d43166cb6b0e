"""The kernels for a game that bends along a `Ridge`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.gp.kernels import slopes_by_size
from gemfix_plugins.gemfix.gp.observed import Points
from gemfix_plugins.gemfix.gp.ridge import FREQUENCIES, SPECTRUM, Ridge
from gemfix_plugins.results.closed_form import Part, WaveSum


@dataclass(frozen=True, eq=False)
class Bend:
    """A smooth curve along the ridge, less its straight part.

    The ridge was fitted to the same values, so its straight part would seem to come for free
    and crowd out the additive kernel.
    """

    ridge: Ridge
    straight: Floats
    paired: bool

    @classmethod
    def along(cls, ridge: Ridge, points: Points, paired: bool) -> "Bend":
        scores = points.signs @ ridge.direction
        return cls(ridge, scores @ ridge.waves(points) / (scores @ scores), paired)

    @cached_property
    def _spectrum(self) -> Floats:
        return 2 * np.r_[SPECTRUM * (not self.paired), SPECTRUM]

    @cached_property
    def _shapley(self) -> Floats:
        of_sines = self.ridge.shapley[0]
        of_waves = np.vstack([np.zeros_like(of_sines), of_sines])
        return of_waves - 2 * np.outer(self.straight, self.ridge.direction)

    def _features(self, points: Points) -> Floats:
        scores = points.signs @ self.ridge.direction
        return self.ridge.waves(points) - np.outer(scores, self.straight)

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return (self._features(left) * self._spectrum) @ self._features(right).T

    def variance(self, points: Points) -> Floats:
        return self._features(points) ** 2 @ self._spectrum

    def with_shapley(self, points: Points) -> Floats:
        return (self._features(points) * self._spectrum) @ self._shapley

    def shapley_variance(self) -> Floats:
        return self._spectrum @ self._shapley**2

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        curve, direction = duals @ self._features(points) * self._spectrum, self.ridge.direction
        line = -(curve @ self.straight) * direction[None]
        return [
            WaveSum(direction, FREQUENCIES, *curve.reshape(2, -1)),
            slopes_by_size(np.ones((len(direction) + 1, 1)), line),
        ]


@dataclass(frozen=True, eq=False)
class Turn:
    """The ridge's direction is a little off: slopes in proportion to the curve's steepness."""

    ridge: Ridge
    variances: Floats
    paired: bool

    @cached_property
    def _unit(self) -> float:
        return 1 / np.linalg.norm(self.ridge.steepness)

    def _steepness(self, points: Points) -> Floats:
        kept = np.repeat([self._unit, self._unit * (not self.paired)], len(FREQUENCIES))
        return self.ridge.waves(points) @ (self.ridge.steepness * kept)

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return linear * np.outer(self._steepness(left), self._steepness(right))

    def variance(self, points: Points) -> Floats:
        return self._steepness(points) ** 2

    def with_shapley(self, points: Points) -> Floats:
        slopes = points.signs * np.outer(self._steepness(points), self.variances * self._unit)
        return slopes @ self.ridge.shapley[1]

    def shapley_variance(self) -> Floats:
        return self.variances @ (self._unit * self.ridge.shapley[1]) ** 2

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        # A central difference of the ridge, which is right to about 1e-10 at this step.
        turn = (duals * self._steepness(points)) @ points.signs * self.variances * self._unit
        step = 1e-6 / (np.abs(turn).sum() + 1e-100)
        cosines, sines = self.ridge.curve.reshape(2, -1) / (2 * step)
        return [
            WaveSum(
                self.ridge.direction + side * step * turn, FREQUENCIES, side * cosines, side * sines
            )
            for side in (1, -1)
        ]
