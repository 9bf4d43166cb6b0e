"""The kernels for a game that follows a `SingleIndex`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.gp.kernels import slopes_by_size
from gemfix_plugins.gemfix.gp.observed import Points
from gemfix_plugins.gemfix.gp.single_index import FREQUENCIES, SPECTRUM, SingleIndex
from gemfix_plugins.results.closed_form import Part, WaveSum


@dataclass(frozen=True, eq=False)
class LinkKernel:
    """A smooth link function of the index, less its straight part.

    The index was fitted to the same values, so its straight part would seem to come for free
    and crowd out the additive kernel.
    """

    index: SingleIndex
    straight: Floats
    paired: bool

    @classmethod
    def along(cls, index: SingleIndex, points: Points, paired: bool) -> "LinkKernel":
        scores = points.signs @ index.direction
        return cls(index, scores @ index.waves(points) / (scores @ scores), paired)

    @cached_property
    def _spectrum(self) -> Floats:
        return 2 * np.r_[SPECTRUM * (not self.paired), SPECTRUM]

    @cached_property
    def _shapley(self) -> Floats:
        of_sines = self.index.shapley[0]
        of_waves = np.vstack([np.zeros_like(of_sines), of_sines])
        return of_waves - 2 * np.outer(self.straight, self.index.direction)

    def _features(self, points: Points) -> Floats:
        scores = points.signs @ self.index.direction
        return self.index.waves(points) - np.outer(scores, self.straight)

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return (self._features(left) * self._spectrum) @ self._features(right).T

    def variance(self, points: Points) -> Floats:
        return self._features(points) ** 2 @ self._spectrum

    def with_shapley(self, points: Points) -> Floats:
        return (self._features(points) * self._spectrum) @ self._shapley

    def shapley_variance(self) -> Floats:
        return self._spectrum @ self._shapley**2

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        curve, direction = duals @ self._features(points) * self._spectrum, self.index.direction
        line = -(curve @ self.straight) * direction[None]
        return [
            WaveSum(direction, FREQUENCIES, *curve.reshape(2, -1)),
            slopes_by_size(np.ones((len(direction) + 1, 1)), line),
        ]


@dataclass(frozen=True, eq=False)
class DirectionKernel:
    """Error in the index's direction: slopes in proportion to the link's derivative."""

    index: SingleIndex
    variances: Floats
    paired: bool

    @cached_property
    def _unit(self) -> float:
        return 1 / np.linalg.norm(self.index.steepness)

    def _steepness(self, points: Points) -> Floats:
        kept = np.repeat([self._unit, self._unit * (not self.paired)], len(FREQUENCIES))
        return self.index.waves(points) @ (self.index.steepness * kept)

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return linear * np.outer(self._steepness(left), self._steepness(right))

    def variance(self, points: Points) -> Floats:
        return self._steepness(points) ** 2

    def with_shapley(self, points: Points) -> Floats:
        slopes = points.signs * np.outer(self._steepness(points), self.variances * self._unit)
        return slopes @ self.index.shapley[1]

    def shapley_variance(self) -> Floats:
        return self.variances @ (self._unit * self.index.shapley[1]) ** 2

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        # A central difference of the model, which is right to about 1e-10 at this step.
        turn = (duals * self._steepness(points)) @ points.signs * self.variances * self._unit
        step = 1e-6 / (np.abs(turn).sum() + 1e-100)
        cosines, sines = self.index.curve.reshape(2, -1) / (2 * step)
        return [
            WaveSum(
                self.index.direction + side * step * turn, FREQUENCIES, side * cosines, side * sines
            )
            for side in (1, -1)
        ]
