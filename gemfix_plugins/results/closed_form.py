"""Fitted games as sums of simple parts, with every interaction index in closed form.

Each index of a set A is the mean of A's discrete derivative over coalitions of the other
players, who join independently with probability u: u = 0 gives the Möbius coefficient, u = 1/2
the Banzhaf index, and u uniform on [0, 1] the Shapley index.

Saved results hold these parts and no estimator, so a file outlives the way it was fitted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import isqrt
from typing import Literal

import numpy as np
from scipy.special import gammaln, roots_sh_legendre

from gemfix_plugins.arrays import Floats, Masks

Index = Literal["mobius", "shapley", "banzhaf"]

_JOIN_PROBABILITY = {"mobius": 0.0, "banzhaf": 0.5}


@cache
def quadrature(index: Index, n_players: int) -> tuple[Floats, Floats]:
    """The values of u at which an index looks, and their weights."""
    if index != "shapley":
        return np.array([_JOIN_PROBABILITY[index]]), np.ones(1)
    # The first count is exact; the second reaches rounding error for a product of that degree.
    return roots_sh_legendre(min(n_players // 2 + 1, 3 * isqrt(n_players) + 8))


def log_binomials(n: int) -> Floats:
    """The logarithm of ``n choose k`` for k from 0 to n."""
    k = np.arange(n + 1)
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def size_shares(index: Index, others: int) -> Floats:
    """The weight that an index gives to all coalitions of each size among `others` players."""
    if index == "shapley":
        return np.full(others + 1, 1 / (others + 1))
    if index == "banzhaf":
        return np.exp(log_binomials(others) - others * np.log(2))
    return np.eye(1, others + 1)[0]


def coalition_weights(index: Index, others: int) -> Floats:
    """The weight that an index gives to one coalition of each size among `others` players."""
    return size_shares(index, others) * np.exp(-log_binomials(others))


@dataclass(frozen=True, eq=False)
class MobiusSum:
    """``v(S)`` is the sum of the weights of the terms inside S. `terms` has one row per term."""

    terms: Masks
    weights: Floats

    def inside(self, coalitions: Masks) -> Masks:
        """Whether each term lies inside each coalition, ``(coalitions, terms)``."""
        return (~coalitions).astype(np.float32) @ self.terms.T.astype(np.float32) == 0

    def at(self, coalitions: Masks) -> Floats:
        return self.inside(coalitions) @ self.weights

    def index(self, players: list[int], index: Index) -> float:
        above = self.terms[:, players].all(1)
        extra = self.terms[above].sum(1) - len(players)
        share = 1 / (extra + 1) if index == "shapley" else _JOIN_PROBABILITY[index] ** extra
        return float(self.weights[above] @ share)

    def shapley(self) -> Floats:
        return (self.weights / np.maximum(self.terms.sum(1), 1)) @ self.terms

    def pairs(self) -> Floats:
        return (self.terms.T * (self.weights / np.maximum(self.terms.sum(1) - 1, 1))) @ self.terms


@dataclass(frozen=True, eq=False)
class ProductSum:
    """``v(S) = Σ_n weights[n] Π_j factors[j, anchors[n, j], j in S]``, with positive factors."""

    anchors: Masks
    factors: Floats
    weights: Floats

    def _nodes(self, index: Index) -> Iterator[tuple[Floats, Floats]]:
        """At each u: the weighted products, and the relative slopes by player and anchor."""
        anchors, slope = self.anchors.astype(float), self.factors[:, :, 1] - self.factors[:, :, 0]
        for u, weight in zip(*quadrature(index, len(self.factors)), strict=True):
            level = self.factors[:, :, 0] + u * slope
            outside, inside = np.log(level).T
            products = np.exp(anchors @ (inside - outside) + outside.sum())
            yield weight * self.weights * products, slope / level

    def index(self, players: list[int], index: Index) -> float:
        sides = self.anchors[:, players].astype(np.intp)
        at_nodes = self._nodes(index)
        return float(
            sum(products @ slopes[players, sides].prod(1) for products, slopes in at_nodes)
        )

    def shapley(self) -> Floats:
        total = np.zeros(len(self.factors))
        for products, slopes in self._nodes("shapley"):
            outside, step = slopes[:, 0], slopes[:, 1] - slopes[:, 0]
            total += products.sum() * outside + (products @ self.anchors) * step
        return total

    def pairs(self) -> Floats:
        total, anchors = np.zeros((len(self.factors),) * 2), self.anchors.astype(float)
        for products, slopes in self._nodes("shapley"):
            # A slope is the outside one, plus a step where the player is in the anchor.
            outside, step = slopes[:, 0], slopes[:, 1] - slopes[:, 0]
            both = (anchors.T * products) @ anchors
            mixed = np.outer(outside, step * both.diagonal() + outside * products.sum() / 2)
            total += both * np.outer(step, step) + mixed + mixed.T
        return total


@dataclass(frozen=True, eq=False)
class WaveSum:
    """``v(S) = Σ_k cosines[k] cos(frequencies[k] t) + sines[k] sin(frequencies[k] t)``.

    The score t adds `direction` for each present player and subtracts it for each absent one.
    """

    direction: Floats
    frequencies: Floats
    cosines: Floats
    sines: Floats

    def _terms(self, index: Index) -> tuple[np.ndarray, np.ndarray]:
        products, levels, angles = wave_products(self.direction, self.frequencies, index)
        slopes = 2j * np.sin(angles) / levels
        return products * (self.cosines - 1j * self.sines), slopes

    def index(self, players: list[int], index: Index) -> float:
        products, slopes = self._terms(index)
        return float((products * slopes[..., players].prod(-1)).sum().real)

    def shapley(self) -> Floats:
        return np.einsum("uk,ukj->j", *self._terms("shapley")).real

    def pairs(self) -> Floats:
        products, slopes = self._terms("shapley")
        slopes = slopes.reshape(products.size, -1)
        return ((slopes.T * products.ravel()) @ slopes).real


def wave_products(
    direction: Floats, frequencies: Floats, index: Index
) -> tuple[np.ndarray, np.ndarray, Floats]:
    """A wave ``exp(i frequency t)`` is a product game.

    Returns its mean at each of the index's nodes times the node's weight ``(nodes, waves)``,
    each player's mean factor ``(nodes, waves, players)``, and its angle ``(waves, players)``.
    """
    nodes, weights = quadrature(index, len(direction))
    angles = np.outer(frequencies, direction)
    levels = np.cos(angles) + 1j * (2 * nodes[:, None, None] - 1) * np.sin(angles)
    return weights[:, None] * levels.prod(-1), levels, angles


@dataclass(frozen=True, eq=False)
class SizeSum:
    """``v(S) = levels[|S|] + Σ_{j in S} curves[|S|] @ loadings[:, j]``: slopes that follow size."""

    levels: Floats
    curves: Floats
    loadings: Floats

    def _derivative(self, order: int, index: Index) -> tuple[float, Floats]:
        """The index of a set of this order: a constant, plus a share for each of its members."""
        others = len(self.levels) - 1 - order
        shares = size_shares(index, others)
        presence = shares * np.arange(others + 1) / max(others, 1)
        outside = presence @ np.diff(self.curves, order, axis=0) @ self.loadings
        inside = shares @ np.diff(self.curves, order - 1, axis=0)[1:] @ self.loadings
        return shares @ np.diff(self.levels, order) + outside.sum(), inside - outside

    def index(self, players: list[int], index: Index) -> float:
        constant, members = self._derivative(len(players), index)
        return float(constant + members[players].sum())

    def shapley(self) -> Floats:
        return np.add(*self._derivative(1, "shapley"))

    def pairs(self) -> Floats:
        constant, members = self._derivative(2, "shapley")
        return constant + members[:, None] + members


@dataclass(frozen=True, eq=False)
class PointSum:
    """``v(S)`` is `values` at the listed coalitions and zero elsewhere; a full table is one."""

    coalitions: Masks
    values: Floats

    def index(self, players: list[int], index: Index) -> float:
        inside = self.coalitions[:, players].sum(1)
        weights = coalition_weights(index, self.coalitions.shape[1] - len(players))
        signed = np.where((len(players) - inside) % 2, -self.values, self.values)
        return float(signed @ weights[self.coalitions.sum(1) - inside])

    def shapley(self) -> Floats:
        sizes = self.coalitions.sum(1)
        weights = np.r_[coalition_weights("shapley", self.coalitions.shape[1] - 1), 0]
        joining, missing = self.values * weights[sizes - 1], self.values * weights[sizes]
        return (joining + missing) @ self.coalitions - missing.sum()

    def pairs(self) -> Floats:
        sizes = self.coalitions.sum(1)
        weights = np.r_[coalition_weights("shapley", self.coalitions.shape[1] - 2), 0, 0]
        neither, one, both = (self.values * weights[sizes - inside] for inside in range(3))
        single = (neither + one) @ self.coalitions
        joint = (self.coalitions.T * (neither + 2 * one + both)) @ self.coalitions
        return joint - single[:, None] - single + neither.sum()


Part = MobiusSum | ProductSum | WaveSum | SizeSum | PointSum


@dataclass(frozen=True, eq=False)
class ClosedForm:
    """A game, up to its base value, as a sum of parts."""

    n_players: int
    parts: tuple[Part, ...]

    def index(self, players: Sequence[int], index: Index) -> float:
        """One index of one non-empty set of players."""
        return sum((part.index(list(players), index) for part in self.parts), 0.0)

    def pairs(self) -> Floats:
        """The Shapley interaction index of every pair, with zeros on the diagonal."""
        return self._pairs.copy()

    @cached_property
    def _pairs(self) -> Floats:
        total = np.zeros((self.n_players, self.n_players))
        if self.n_players > 1:
            total = np.triu(sum((part.pairs() for part in self.parts), total), 1)
        return total + total.T
