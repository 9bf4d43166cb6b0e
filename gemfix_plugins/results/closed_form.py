"""Fitted games as sums of simple parts, with every interaction index in closed form.

A part's `extend` takes ``(sets, order - 1)`` players, and gives ``(sets, all players)``: the index
of each set with each player added. It means nothing for a player who is in the set already.
Its `marginals` are ``(coalitions, players)``: the value with each player less that without.

Saved results hold these parts and no estimator, so a file outlives the way it was fitted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.results.quadrature import (
    Index,
    Rule,
    coalition_weights,
    quadrature,
    size_shares,
)
from gemfix_plugins.results.strata_sum import StrataSum

_CELLS_AT_ONCE = 2**21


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

    def marginals(self, coalitions: Masks) -> Floats:
        missing = (~coalitions).astype(float) @ self.terms.T
        inside, short = (((missing == count) * self.weights) @ self.terms for count in (0, 1))
        return np.where(coalitions, inside, short)

    def extend(self, sets: Indices, index: Index | Rule) -> Floats:
        nodes, weights = quadrature(index, self.terms.shape[1])
        extra = np.maximum(self.terms.sum(1) - sets.shape[1] - 1, 0)
        shares = nodes ** extra[:, None] @ weights
        return (self.terms.T[sets].all(1) * self.weights * shares) @ self.terms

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

    def at_nodes(self, index: Index | Rule) -> Iterator[tuple[Floats, Floats]]:
        """At each u: the weighted products, and the relative slopes by player and anchor."""
        anchors, slope = self.anchors.astype(float), self.factors[:, :, 1] - self.factors[:, :, 0]
        for u, weight in zip(*quadrature(index, len(self.factors)), strict=True):
            level = self.factors[:, :, 0] + u * slope
            outside, inside = np.log(level).T
            products = np.exp(anchors @ (inside - outside) + outside.sum())
            yield weight * self.weights * products, slope / level

    def _products(self, coalitions: Masks) -> Floats:
        (neither, present), (anchored, both) = np.log(self.factors).transpose(1, 2, 0)
        slopes = anchored - neither + coalitions * (both - anchored - present + neither)
        logs = slopes @ self.anchors.T
        logs += (coalitions @ (present - neither) + neither.sum())[:, None]
        return np.exp(logs, out=logs)

    def at(self, coalitions: Masks) -> Floats:
        return self._products(coalitions) @ self.weights

    def marginals(self, coalitions: Masks) -> Floats:
        products = self._products(coalitions) * self.weights
        anchored, (absent, present) = products @ self.anchors, self.factors.T
        others = products.sum(1, keepdims=True) - anchored
        (free, own), steps = (
            np.where(coalitions, present[:, None], absent[:, None]),
            present - absent,
        )
        return others * steps[0] / free + anchored * steps[1] / own

    def extend(self, sets: Indices, index: Index | Rule) -> Floats:
        total = np.zeros((len(sets), len(self.factors)))
        anchors, members = self.anchors.astype(float), self.anchors.T[sets]
        for products, slopes in self.at_nodes(index):
            outside, inside = slopes.T
            weighted = np.where(members, inside[sets, None], outside[sets, None]).prod(1) * products
            total += np.outer(weighted.sum(1), outside) + (weighted @ anchors) * (inside - outside)
        return total

    def shapley(self) -> Floats:
        total = np.zeros(len(self.factors))
        for products, slopes in self.at_nodes("shapley"):
            outside, step = slopes[:, 0], slopes[:, 1] - slopes[:, 0]
            total += products.sum() * outside + (products @ self.anchors) * step
        return total

    def pairs(self) -> Floats:
        total, anchors = np.zeros((len(self.factors),) * 2), self.anchors.astype(float)
        for products, slopes in self.at_nodes("shapley"):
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

    def _terms(self, index: Index | Rule) -> tuple[np.ndarray, np.ndarray]:
        products, levels, angles = wave_products(self.direction, self.frequencies, index)
        slopes = 2j * np.sin(angles) / levels
        return products * (self.cosines - 1j * self.sines), slopes

    def at(self, coalitions: Masks) -> Floats:
        angles = np.outer((2 * coalitions - 1) @ self.direction, self.frequencies)
        return np.cos(angles) @ self.cosines + np.sin(angles) @ self.sines

    def marginals(self, coalitions: Masks) -> Floats:
        scores, turns = (2 * coalitions - 1) @ self.direction, 1j * self.frequencies[:, None]
        waves = np.exp(turns * scores).T * (self.cosines - 1j * self.sines)
        joining = np.exp(2 * turns * self.direction)
        return np.where(coalitions, waves @ (1 - 1 / joining), waves @ (joining - 1)).real

    def extend(self, sets: Indices, index: Index | Rule) -> Floats:
        products, slopes = self._terms(index)
        slopes = slopes.reshape(products.size, -1)
        return ((slopes.T[sets].prod(1) * products.ravel()) @ slopes).real

    def shapley(self) -> Floats:
        return np.einsum("uk,ukj->j", *self._terms("shapley")).real

    def pairs(self) -> Floats:
        products, slopes = self._terms("shapley")
        slopes = slopes.reshape(products.size, -1)
        return ((slopes.T * products.ravel()) @ slopes).real


def wave_products(
    direction: Floats, frequencies: Floats, index: Index | Rule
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

    def _derivative(self, order: int, index: Index | Rule) -> tuple[float, Floats]:
        """The index of a set of this order: a constant, plus a share for each of its members."""
        others = len(self.levels) - 1 - order
        shares = size_shares(index, others)
        presence = shares * np.arange(others + 1) / max(others, 1)
        outside = presence @ np.diff(self.curves, order, axis=0) @ self.loadings
        inside = shares @ np.diff(self.curves, order - 1, axis=0)[1:] @ self.loadings
        return shares @ np.diff(self.levels, order) + outside.sum(), inside - outside

    def at(self, coalitions: Masks) -> Floats:
        sizes = coalitions.sum(1)
        return self.levels[sizes] + np.vecdot(self.curves[sizes], coalitions @ self.loadings.T)

    def marginals(self, coalitions: Masks) -> Floats:
        sizes, sums = coalitions.sum(1), coalitions @ self.loadings.T
        own, sides = self.at(coalitions)[:, None], []
        for step in (-1, 1):
            other = (sizes + step).clip(0, len(self.levels) - 1)
            level = self.levels[other] + np.vecdot(self.curves[other], sums)
            sides.append(step * (level[:, None] - own) + self.curves[other] @ self.loadings)
        return np.where(coalitions, *sides)

    def extend(self, sets: Indices, index: Index | Rule) -> Floats:
        constant, members = self._derivative(sets.shape[1] + 1, index)
        return constant + members[sets].sum(1, keepdims=True) + members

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

    def at(self, coalitions: Masks) -> Floats:
        packed = np.packbits(np.vstack([self.coalitions, coalitions]), axis=1)
        keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
        own, asked = np.split(np.unique(keys, return_inverse=True)[1], [len(self.values)])
        return np.bincount(own, self.values, len(keys))[asked].astype(float)

    def extend(self, sets: Indices, index: Index | Rule) -> Floats:
        inside, order = self.coalitions.T[sets].sum(1), sets.shape[1] + 1
        weights = np.r_[coalition_weights(index, self.coalitions.shape[1] - order), 0]
        signed = np.where((order - inside) % 2, self.values, -self.values)
        others = self.coalitions.sum(1) - inside
        joining, missing = signed * weights[others - 1], signed * weights[others]
        return (joining + missing) @ self.coalitions - missing.sum(1, keepdims=True)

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


Part = MobiusSum | ProductSum | WaveSum | SizeSum | PointSum | StrataSum


@dataclass(frozen=True, eq=False)
class ClosedForm:
    """A game, up to its base value, as a sum of parts."""

    n_players: int
    parts: tuple[Part, ...]

    def index(self, players: Sequence[int], index: Index) -> float:
        """One index of one non-empty set of players."""
        return float(self.extend(np.array([players[1:]], int), index)[0, players[0]])

    def indices(self, sets: Sequence[Sequence[int]], index: Index) -> Floats:
        """`index` of sets of any orders."""
        found, orders = np.zeros(len(sets)), np.array(list(map(len, sets)))
        for order in np.unique(orders):
            own = np.array([players for players in sets if len(players) == order])
            heads, places = np.unique(own[:, :-1], axis=0, return_inverse=True)
            found[orders == order] = self.extend(heads, index)[places.ravel(), own[:, -1]]
        return found

    def at(self, coalitions: Masks) -> Floats:
        values = np.zeros(len(coalitions))
        for part in self.parts:
            for rows in [slice(None)] if isinstance(part, PointSum) else _pieces(part, values):
                values[rows] += part.at(coalitions[rows])
        return values

    def extend(self, sets: Indices, index: Index | Rule) -> Floats:
        total = np.zeros((len(sets), self.n_players))
        for part in self.parts:
            for rows in _pieces(part, sets):
                total[rows] += part.extend(sets[rows], index)
        return total

    def pairs(self) -> Floats:
        """The Shapley interaction index of every pair, with zeros on the diagonal."""
        return self._pairs.copy()

    @cached_property
    def _pairs(self) -> Floats:
        total = np.zeros((self.n_players, self.n_players))
        if self.n_players > 1:
            total = np.triu(sum((part.pairs() for part in self.parts), total), 1)
        return total + total.T


def _pieces(part: Part, rows: np.ndarray) -> list[slice]:
    """So many of `rows` at a time that their product with the part's arrays stays small."""
    longest = max(len(array) for array in vars(part).values() if np.ndim(array))
    step = max(_CELLS_AT_ONCE // max(longest, 1), 1)
    return [slice(start, start + step) for start in range(0, len(rows), step)]
