"""The standard error of any index of a fitted game.

What a fit has not seen is a Gaussian process that is pinned at the evaluated coalitions. Its
kernel is simple enough to keep in a file, and its scale comes from the fit's held-out errors.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.results.closed_form import ProductSum
from gemfix_plugins.results.quadrature import Rule, coalition_weights, log_binomials, size_shares

MOST_SETS = 2**13
"""Of one order. Past this, error bars are interpolated between those of some of the sets."""

_SIZE_SHARE = 0.15  # of an estimate's square: a large index is off by more than a typical one
_JITTER = 1e-9
_CELLS_AT_ONCE = 2**21
_INTERPOLATED_FROM = 512

_empty = partial(np.zeros, (0, 0))


class Variances(NamedTuple):
    """By set: from coalitions that were not evaluated, and from errors in those that were."""

    unseen: Floats
    noise: Floats


@dataclass(frozen=True, eq=False)
class Kernel:
    """The covariance of two coalitions: a product kernel, slopes, and white noise by size.

    The product is ``exp(-2 Σ strengths)`` over the players in whom the two differ.
    """

    strengths: Floats
    slopes: Floats
    white: Floats

    def gram(self, coalitions: Masks) -> Floats:
        signs = 2.0 * coalitions - 1
        gram = np.exp((signs * self.strengths) @ signs.T - self.strengths.sum())
        gram += (signs * self.slopes) @ signs.T
        return gram + np.diag(self.white[coalitions.sum(1)] + _JITTER * gram.diagonal())

    def with_index(self, coalitions: Masks, sets: Indices, rule: Rule) -> Floats:
        """The covariance of each set's index with each coalition's value."""
        factors = np.exp(-2 * self.strengths[:, None, None] * (1 - np.eye(2)))
        covariance = definition(coalitions, sets, rule) * self.white[coalitions.sum(1)]
        for products, slopes in ProductSum(coalitions, factors, np.ones(1)).at_nodes(rule):
            by_coalition = np.where(coalitions.T, slopes[:, 1:], slopes[:, :1])
            term = (by_coalition * products)[sets[:, 0]]
            for players in sets.T[1:]:
                term *= by_coalition[players]
            covariance += term
        if sets.shape[1] == 1:
            covariance += (4 * coalitions - 2).T[sets[:, 0]] * self.slopes[sets]
        return covariance

    def variance(self, sets: Indices, rule: Rule) -> Floats:
        """Of each set's index, before any evaluation."""
        theta, means, order = np.tanh(self.strengths), 2 * rule.nodes - 1, sets.shape[1]
        variance = np.zeros(len(sets))
        for mean, weight in zip(means, rule.weights, strict=True):
            levels = 1 + np.outer(theta, mean * means)
            products = weight * rule.weights * (levels / (1 + theta[:, None])).prod(0)
            variance += (4 * theta[:, None] / levels)[sets].prod(1) @ products
        others = len(theta) - order
        squares = size_shares(rule, others) ** 2 * np.exp(-log_binomials(others))
        variance += np.convolve(squares, np.exp(log_binomials(order))) @ self.white
        return variance + 4 * self.slopes[sets[:, 0]] * (order == 1)


def definition(coalitions: Masks, sets: Indices, rule: Rule) -> Floats:
    """The weight that each set's index gives to each coalition, ``(sets, coalitions)``."""
    inside, order = coalitions.T[sets].sum(1), sets.shape[1]
    weights = coalition_weights(rule, coalitions.shape[1] - order)[coalitions.sum(1) - inside]
    return np.where((order - inside) % 2, -weights, weights)


@dataclass(frozen=True, eq=False)
class FitErrors:
    """How far a fitted game may be from the true one. Numbers are multiples of `unit`.

    Attributes
    ----------
    coalitions, strengths, slopes, white
        What was evaluated, and the `Kernel`. With no coalitions there is just the `floor`.
    scale, importance
        The process's variance, and each player's factor in the variance of an index.
    floor
        A standard error that no index is without, such as rounding.
    residual
        The standard deviation of what the fit misses at a coalition that it has not seen.
    noise, draws
        By coalition: the standard deviation of its value, and draws of its sampling error.
    pairs
        The standard error of each pair's Shapley interaction index, if the fit knows better.
    shrunk_by, unshrunk
        If it shrank those pairs: what it took off each, and the standard error before that.
    """

    unit: float
    coalitions: Masks
    strengths: Floats
    slopes: Floats
    white: Floats
    importance: Floats
    scale: float = 0.0
    floor: float = 0.0
    residual: float = 0.0
    noise: Floats = field(default_factory=partial(np.zeros, 0))
    draws: Floats = field(default_factory=_empty)
    pairs: Floats = field(default_factory=_empty)
    shrunk_by: Floats = field(default_factory=_empty)
    unshrunk: Floats = field(default_factory=_empty)

    @classmethod
    def of_exact_fit(cls, n_players: int, std: float = 0.0) -> "FitErrors":
        ones, nothing = np.ones(n_players), np.zeros((0, n_players), bool)
        return cls(
            std, nothing, ones / max(n_players, 1), ones, np.zeros(n_players + 1), ones, floor=1.0
        )

    def variances(self, sets: Indices, rule: Rule, estimates: Floats) -> Variances:
        """Of `estimates`, the fit's indices of sets of one order, in multiples of `unit`²."""
        importance = self.importance[sets].prod(1)
        if not len(self.coalitions):
            return Variances(self.floor**2 * importance, np.zeros(len(sets)))
        if len(sets) <= MOST_SETS:
            left, share, noise = self.posterior(sets, rule)
        else:
            # They follow the product of the members' strengths closely.
            keys = np.log(self.strengths)[sets].sum(1)
            ranks = np.linspace(0, len(sets) - 1, _INTERPOLATED_FROM, dtype=int)
            some = np.argsort(keys)[ranks]
            found = self.posterior(sets[some], rule)
            left, share, noise = (np.interp(keys, keys[some], each) for each in found)
        unseen = (self.scale * left + self.floor**2) * importance
        if self.scale:
            unseen += _SIZE_SHARE * share * (estimates / self.unit) ** 2
        return Variances(unseen, noise)

    def posterior(self, sets: Indices, rule: Rule) -> Floats:
        """By set: the variance that is left, its share of the prior's, and the noise passed on."""
        kernel, coalitions = Kernel(self.strengths, self.slopes, self.white), self.coalitions
        complete = len(coalitions) == 2 ** coalitions.shape[1]
        factor = None if complete else cho_factor(kernel.gram(coalitions), check_finite=False)
        found, step = np.zeros((3, len(sets))), max(_CELLS_AT_ONCE // len(coalitions), 1)
        for start in range(0, len(sets), step):
            some, (left, share, noise) = sets[start : start + step], found[:, start : start + step]
            if complete:
                weights = definition(coalitions, some, rule)
            else:
                covariance = kernel.with_index(coalitions, some, rule)
                weights = cho_solve(factor, covariance.T, check_finite=False).T
                prior = kernel.variance(some, rule)
                left += np.maximum(prior - np.vecdot(weights, covariance), 0)
                share += left / (prior + np.finfo(float).tiny)
            if self.noise.size:
                noise += weights**2 @ self.noise**2
            if self.draws.size:
                noise += np.mean((weights @ self.draws) ** 2, axis=1)
        return found
