"""The parts of the prior. Each is a covariance between coalitions with closed-form indices.

A `paired` kernel is the odd part of the whole one, ``(k(s, t) - k(s, -t)) / 2``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.process.observed import Points
from gemfix_plugins.gemfix.process.ridge import FREQUENCIES, SPECTRUM, Ridge, waves
from gemfix_plugins.results.closed_form import (
    MobiusSum,
    Part,
    ProductSum,
    SizeSum,
    WaveSum,
    coalition_weights,
    log_binomials,
    quadrature,
)


class Kernel(Protocol):
    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        """The covariance of values. `linear` is the additive kernel's, which others build on."""

    def with_shapley(self, points: Points) -> Floats:
        """The covariance of each point's value with each Shapley value, ``(points, players)``."""

    def shapley_variance(self) -> Floats: ...

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        """The game ``gram(S, points) @ duals`` in closed form. Only for a whole kernel."""


def size_positions(n_players: int) -> Floats:
    """Sizes from -1 to 1, stretched near the ends, where games change fastest."""
    return np.arcsin(np.linspace(-1, 1, n_players + 1)) / (np.pi / 2)


@lru_cache(6)
def _nearness(n_players: int, mirror: int) -> Floats:
    """The covariance of sizes; its even part if `mirror` is 1, and its odd part if -1."""
    positions = size_positions(n_players)
    near = np.exp(-np.abs(positions[:, None] - positions) / 0.5)
    return (near + mirror * near[:, ::-1]) / 2 if mirror else near


def _slopes_by_size(curves: Floats, loadings: Floats) -> SizeSum:
    """``curves[|S|] @ loadings @ signs`` as a part."""
    return SizeSum(-curves @ loadings.sum(1), 2 * curves, loadings)


@dataclass(frozen=True, eq=False)
class Product:
    """``Π_j (1 + θ_j s_j t_j) / (1 + θ_j)``; ``θ = tanh(strengths)`` is how much j interacts."""

    strengths: Floats
    paired: bool

    def gram_and_slope(self, left: Points, right: Points) -> tuple[Floats, Floats]:
        """The gram's derivative by strength j is ``s_j t_j slope - gram``."""
        total = self.strengths.sum()
        same = (left.signs * self.strengths) @ right.signs.T
        same -= total + self.paired * np.log(2)
        np.exp(same, out=same)
        if not self.paired:
            return same, same
        opposite = np.exp(-2 * total) / 4 / same
        return same - opposite, same + opposite

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return self.gram_and_slope(left, right)[0]

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats, Floats]:
        # Weak factors make a smooth integrand, which needs few nodes.
        nodes, weights = quadrature("shapley", min(len(self.strengths), 30))
        return 2 * nodes - 1, weights, np.tanh(self.strengths)

    def with_shapley(self, points: Points) -> Floats:
        means, weights, theta = self._nodes
        agree, disagree = 1 + np.outer(means, theta), 1 - np.outer(means, theta)
        offset = np.log(agree * disagree).sum(1) / 2 - np.log1p(theta).sum()
        products = 2 * weights * np.exp(points.signs @ np.log(agree / disagree).T / 2 + offset)
        inside, outside = products @ (theta / agree), products @ (theta / disagree)
        return np.where(points.signs > 0, inside, -outside)

    def shapley_variance(self) -> Floats:
        means, weights, theta = self._nodes
        factors = 1 + np.outer(np.outer(means, means), theta)
        products = np.outer(weights, weights).ravel() * (factors / (1 + theta)).prod(1)
        return 4 * theta * (products @ (1 / factors))

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        factors = np.exp(-2 * self.strengths[:, None, None] * (1 - np.eye(2)))
        return [ProductSum(points.signs > 0, factors, duals)]


@dataclass(frozen=True, eq=False)
class Additive:
    """Each player has a slope of its own, with these variances."""

    variances: Floats

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return linear

    def with_shapley(self, points: Points) -> Floats:
        return points.signs * (2 * self.variances)

    def shapley_variance(self) -> Floats:
        return 4 * self.variances

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        slopes = self.variances * (duals @ points.signs)
        return [_slopes_by_size(np.ones((len(slopes) + 1, 1)), slopes[None])]


@dataclass(frozen=True, eq=False)
class Drift:
    """The slopes wander with the coalition's size."""

    variances: Floats
    paired: bool

    @property
    def _near(self) -> Floats:
        return _nearness(len(self.variances), int(self.paired))

    @cached_property
    def _size_weights(self) -> tuple[Floats, Floats]:
        """What a slope at each size adds to its own player's Shapley value, and to another's."""
        count = len(self.variances)
        joined = np.r_[0, np.linspace(-1, 1, count)] / count
        own = np.r_[1, np.full(count - 1, 2), 1] / count
        return own, joined + joined[::-1]

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return linear * self._near[:, right.sizes][left.sizes]

    def with_shapley(self, points: Points) -> Floats:
        own, other = ((self._near @ weights)[points.sizes, None] for weights in self._size_weights)
        slopes = points.signs * self.variances
        return slopes * (own - other) + slopes.sum(1, keepdims=True) * other

    def shapley_variance(self) -> Floats:
        own, other = (weights @ self._near @ weights for weights in self._size_weights)
        return self.variances * (own - other) + self.variances.sum() * other

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        sizes = np.unique(points.sizes)
        loadings = ((points.sizes == sizes[:, None]) * duals) @ points.signs * self.variances
        return [_slopes_by_size(self._near[:, sizes], loadings)]


@dataclass(frozen=True, eq=False)
class Size:
    """The value follows the coalition's size alone."""

    n_players: int
    paired: bool

    @property
    def _near(self) -> Floats:
        return _nearness(self.n_players, -int(self.paired))

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return self._near[:, right.sizes][left.sizes]

    def with_shapley(self, points: Points) -> Floats:
        return (self._near[-1] - self._near[0])[points.sizes, None] / self.n_players

    def shapley_variance(self) -> Floats:
        return 2 * (self._near[0, :1] - self._near[0, -1]) / self.n_players**2

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        levels = self._near[:, points.sizes] @ duals
        return [SizeSum(levels, np.zeros((len(levels), 0)), np.zeros((0, self.n_players)))]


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
        return cls(ridge, scores @ waves(scores) / (scores @ scores), paired)

    @property
    def _spectrum(self) -> Floats:
        return 2 * np.r_[SPECTRUM * (not self.paired), SPECTRUM]

    @property
    def _shapley(self) -> Floats:
        of_sines = self.ridge.shapley[0]
        of_waves = np.vstack([np.zeros_like(of_sines), of_sines])
        return of_waves - 2 * np.outer(self.straight, self.ridge.direction)

    def _features(self, points: Points) -> Floats:
        scores = points.signs @ self.ridge.direction
        return waves(scores) - np.outer(scores, self.straight)

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return (self._features(left) * self._spectrum) @ self._features(right).T

    def with_shapley(self, points: Points) -> Floats:
        return (self._features(points) * self._spectrum) @ self._shapley

    def shapley_variance(self) -> Floats:
        return self._spectrum @ self._shapley**2

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        curve, direction = duals @ self._features(points) * self._spectrum, self.ridge.direction
        line = -(curve @ self.straight) * direction[None]
        return [
            WaveSum(direction, FREQUENCIES, *curve.reshape(2, -1)),
            _slopes_by_size(np.ones((len(direction) + 1, 1)), line),
        ]


@dataclass(frozen=True, eq=False)
class Turn:
    """The ridge's direction is a little off: slopes in proportion to the curve's steepness."""

    ridge: Ridge
    variances: Floats
    paired: bool

    @property
    def _unit(self) -> float:
        return 1 / np.linalg.norm(self.ridge.steepness)

    def _steepness(self, points: Points) -> Floats:
        kept = np.repeat([self._unit, self._unit * (not self.paired)], len(FREQUENCIES))
        return waves(points.signs @ self.ridge.direction) @ (self.ridge.steepness * kept)

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return linear * np.outer(self._steepness(left), self._steepness(right))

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


@dataclass(frozen=True, eq=False)
class Terms:
    """Chosen Möbius terms have weights of their own, with these variances. Never paired."""

    terms: Masks
    variances: Floats

    def _inside(self, points: Points) -> Floats:
        return 1.0 * (points.signs @ self.terms.T == self.terms.sum(1))

    @property
    def _shares(self) -> Floats:
        return self.terms / np.maximum(self.terms.sum(1, keepdims=True), 1)

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return (self._inside(left) * self.variances) @ self._inside(right).T

    def with_shapley(self, points: Points) -> Floats:
        return (self._inside(points) * self.variances) @ self._shares

    def shapley_variance(self) -> Floats:
        return self.variances @ self._shares**2

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        return [MobiusSum(self.terms, duals @ self._inside(points) * self.variances)]


@dataclass(frozen=True, eq=False)
class Rough:
    """What no other part explains: independent at each coalition, with a variance by size.

    It belongs to the game and is not noise, so the fit passes through every evaluation.
    """

    variances: Floats
    paired: bool

    @cached_property
    def _weights(self) -> Floats:
        """The Shapley weight of a coalition of each size; index -1 and the last give zero."""
        return np.r_[coalition_weights("shapley", len(self.variances) - 2), 0]

    def with_shapley(self, points: Points) -> Floats:
        variances = (1 + self.paired) * self.variances[points.sizes]
        inside, outside = (variances * self._weights[points.sizes - k] for k in (1, 0))
        return np.where(points.signs > 0, inside[:, None], -outside[:, None])

    def shapley_variance(self) -> Floats:
        count = len(self.variances) - 1
        squares = np.exp(-log_binomials(count - 1)) / count**2
        return (1 + self.paired) * squares @ (self.variances[1:] + self.variances[:-1])
