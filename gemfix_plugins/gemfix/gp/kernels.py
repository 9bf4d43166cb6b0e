"""The kernels of the prior. Each is a covariance between coalitions with closed-form indices.

A `paired` kernel is the odd part of the whole one, ``(k(s, t) - k(s, -t)) / 2``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import log
from typing import Protocol

import numpy as np
from scipy.special import comb

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.gp import tuning
from gemfix_plugins.gemfix.gp.observed import Points
from gemfix_plugins.results.closed_form import MobiusSum, Part, ProductSum, SizeSum
from gemfix_plugins.results.quadrature import coalition_weights, log_binomials, quadrature


class Kernel(Protocol):
    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        """The covariance of values. `linear` is the additive kernel's, which others build on."""

    def variance(self, points: Points) -> Floats | float:
        """The gram's diagonal."""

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
    near = np.exp(-np.abs(positions[:, None] - positions) / tuning.SIZE_LENGTH_SCALE)
    return (near + mirror * near[:, ::-1]) / 2 if mirror else near


@lru_cache(6)
def _slope_weights(n_players: int) -> Floats:
    """What a slope at each size adds to its own player's Shapley value, and to another's."""
    joined = np.r_[0, np.linspace(-1, 1, n_players)] / n_players
    return np.array([np.r_[1, np.full(n_players - 1, 2), 1] / n_players, joined + joined[::-1]])


def slopes_by_size(curves: Floats, loadings: Floats) -> SizeSum:
    """``curves[|S|] @ loadings @ signs`` as a part."""
    return SizeSum(-curves @ loadings.sum(1), 2 * curves, loadings)


@dataclass(frozen=True, eq=False)
class Product:
    """``Π_j (1 + θ_j s_j t_j) / (1 + θ_j)``; ``θ = tanh(strengths)`` is how much j interacts."""

    strengths: Floats
    paired: bool

    def _sides(self, left: Points, right: Points) -> tuple[Floats, Floats | float]:
        """The gram is the first less the second, which is the kernel at the complements."""
        strengths = left.like(self.strengths)
        same = (left.signs * strengths) @ right.signs.T
        same -= strengths.sum() + self.paired * log(2)
        np.exp(same, out=same)
        return same, np.exp(-2 * strengths.sum()) / 4 / same if self.paired else 0.0

    def gram_and_slope(self, points: Points) -> tuple[Floats, Floats]:
        """The gram's derivative by strength j is ``s_j t_j slope - gram``."""
        same, opposite = self._sides(points, points)
        return same - opposite, same + opposite

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        same, opposite = self._sides(left, right)
        same -= opposite
        return same

    def variance(self, points: Points) -> Floats | float:
        return -np.expm1(-2 * self.strengths.sum()) / 2 if self.paired else 1.0

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats, Floats]:
        nodes, weights = quadrature("shapley", min(len(self.strengths), tuning.QUADRATURE_PLAYERS))
        return 2 * nodes - 1, weights, np.tanh(self.strengths)

    def with_shapley(self, points: Points) -> Floats:
        means, weights, theta = map(points.like, self._nodes)
        agree, disagree = 1 + means[:, None] * theta, 1 - means[:, None] * theta
        offset = np.log(agree * disagree).sum(1) / 2 - np.log1p(theta).sum()
        products = weights * np.exp(points.signs @ np.log(agree / disagree).T / 2 + offset)
        inside, outside = theta / agree, theta / disagree
        covariance = products @ (inside + outside)
        covariance *= points.signs
        covariance += products @ (inside - outside)
        return covariance

    def shapley_variance(self) -> Floats:
        means, weights, theta = self._nodes
        factors = 1 + np.outer(np.outer(means, means), theta)
        products = np.outer(weights, weights).ravel() * (factors / (1 + theta)).prod(1)
        return 4 * theta * (products @ (1 / factors))

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        factors = np.exp(-2 * self.strengths[:, None, None] * (1 - np.eye(2)))
        return [ProductSum(points.members, factors, duals)]


@dataclass(frozen=True, eq=False)
class Additive:
    """Each player has a slope of its own, with these variances, which sum to one."""

    variances: Floats

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return linear

    def variance(self, points: Points) -> Floats | float:
        return 1.0

    def with_shapley(self, points: Points) -> Floats:
        return points.signs * points.like(2 * self.variances)

    def shapley_variance(self) -> Floats:
        return 4 * self.variances

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        slopes = self.variances * (duals @ points.signs)
        return [slopes_by_size(np.ones((len(slopes) + 1, 1)), slopes[None])]


@dataclass(frozen=True, eq=False)
class Drift:
    """Varying coefficients: the slopes are functions of the coalition's size."""

    variances: Floats
    paired: bool

    @property
    def _near(self) -> Floats:
        return _nearness(len(self.variances), int(self.paired))

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return linear * left.like(self._near[left.sizes]).take(right.sizes, 1)

    def variance(self, points: Points) -> Floats | float:
        return self._near.diagonal()[points.sizes]

    def with_shapley(self, points: Points) -> Floats:
        own, other = points.like(_slope_weights(points.width) @ self._near)[:, points.sizes, None]
        slopes = points.signs * points.like(self.variances)
        common = slopes.sum(1, keepdims=True) * other
        slopes *= own - other
        slopes += common
        return slopes

    def shapley_variance(self) -> Floats:
        own, other = (w @ self._near @ w for w in _slope_weights(len(self.variances)))
        return self.variances * (own - other) + self.variances.sum() * other

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        sizes = np.unique(points.sizes)
        loadings = ((points.sizes == sizes[:, None]) * duals) @ points.signs * self.variances
        return [slopes_by_size(self._near[:, sizes], loadings)]


@dataclass(frozen=True, eq=False)
class Size:
    """The value follows the coalition's size alone."""

    n_players: int
    paired: bool

    @property
    def _near(self) -> Floats:
        return _nearness(self.n_players, -int(self.paired))

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return left.like(self._near[left.sizes]).take(right.sizes, 1)

    def variance(self, points: Points) -> Floats | float:
        return self._near.diagonal()[points.sizes]

    def with_shapley(self, points: Points) -> Floats:
        return points.like(self._near[-1] - self._near[0])[points.sizes, None] / self.n_players

    def shapley_variance(self) -> Floats:
        return 2 * (self._near[0, :1] - self._near[0, -1]) / self.n_players**2

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        levels = self._near @ np.bincount(points.sizes, duals, self.n_players + 1)
        return [SizeSum(levels, np.zeros((len(levels), 0)), np.zeros((0, self.n_players)))]


@dataclass(frozen=True, eq=False)
class Rules:
    """Chosen rules have weights of their own, with these variances.

    A rule's row of `literals` is 1 for each player it needs present, and -1 for each absent. Only
    rules without absences, which are Möbius terms, have `parts`.
    """

    literals: Floats
    variances: Floats
    paired: bool = False

    def _inside(self, points: Points) -> Floats:
        agreement, orders = points.signs @ points.like(self.literals.T), self._orders.T
        holds = points.like(agreement == orders)
        return (holds - (agreement == -orders)) / 2 if self.paired else holds

    @cached_property
    def _orders(self) -> Floats:
        return np.abs(self.literals).sum(1, keepdims=True)

    @cached_property
    def _shares(self) -> Floats:
        """The Shapley values of each rule."""
        present = np.maximum(self.literals, 0)
        ways = self._orders * comb(self._orders - 1, present.sum(1, keepdims=True) - present)
        return self.literals / np.maximum(ways, 1)

    def gram(self, left: Points, right: Points, linear: Floats) -> Floats:
        return (self._inside(left) * left.like(self.variances)) @ self._inside(right).T

    def variance(self, points: Points) -> Floats | float:
        return self._inside(points) ** 2 @ self.variances

    def with_shapley(self, points: Points) -> Floats:
        return (self._inside(points) * self.variances) @ self._shares

    def shapley_variance(self) -> Floats:
        return self.variances @ self._shares**2

    def parts(self, points: Points, duals: Floats) -> Sequence[Part]:
        return [MobiusSum(self.literals > 0, duals @ self._inside(points) * self.variances)]


@dataclass(frozen=True, eq=False)
class WhiteNoise:
    """What no other kernel explains: independent at each coalition, with a variance by size.

    It belongs to the game and is not noise, so the fit passes through every evaluation.
    """

    variances: Floats
    paired: bool

    @cached_property
    def _weights(self) -> Floats:
        """The Shapley weight of a coalition of each size; index -1 and the last give zero."""
        return np.append(coalition_weights("shapley", len(self.variances) - 2), 0)

    def with_shapley(self, points: Points) -> Floats:
        variances = (1 + self.paired) * self.variances[points.sizes]
        inside, outside = (points.like(variances * self._weights[points.sizes - k]) for k in (1, 0))
        covariance = points.signs * ((inside + outside) / 2)[:, None]
        covariance += ((inside - outside) / 2)[:, None]
        return covariance

    def shapley_variance(self) -> Floats:
        count = len(self.variances) - 1
        squares = np.exp(-log_binomials(count - 1)) / count**2
        return (1 + self.paired) * squares @ (self.variances[1:] + self.variances[:-1])
