"""Interaction indices as weights on coalitions.

Each index of a set A is the mean of A's discrete derivative over coalitions of the other
players, who join independently with probability u: u = 0 gives the Möbius coefficient, u = 1/2
the Banzhaf index, and u uniform on [0, 1] the Shapley index. A `Rule` gives any other weights.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import isqrt
from typing import Literal

import numpy as np
from scipy.special import gammaln, roots_sh_legendre, xlog1py, xlogy

from gemfix_plugins.arrays import Floats

Index = Literal["mobius", "shapley", "banzhaf"]

_JOIN_PROBABILITY = {"mobius": 0.0, "banzhaf": 0.5}


@dataclass(frozen=True, eq=False)
class Rule:
    """An index as weights, which sum to one, on some values of u."""

    nodes: Floats
    weights: Floats


@lru_cache(256)
def quadrature(index: Index | Rule, n_players: int) -> tuple[Floats, Floats]:
    """The values of u at which an index looks, and their weights."""
    if isinstance(index, Rule):
        return index.nodes, index.weights
    if index != "shapley":
        return np.array([_JOIN_PROBABILITY[index]]), np.ones(1)
    # The first count is exact; the second reaches rounding error for a product of that degree.
    return roots_sh_legendre(min(n_players // 2 + 1, 3 * isqrt(n_players) + 8))


def log_binomials(n: int) -> Floats:
    """The logarithm of ``n choose k`` for k from 0 to n."""
    k = np.arange(n + 1)
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def size_shares(index: Index | Rule, others: int) -> Floats:
    """The weight that an index gives to all coalitions of each size among `others` players."""
    if index == "shapley":
        return np.full(others + 1, 1 / (others + 1))
    (nodes, weights), sizes = quadrature(index, others), np.arange(others + 1)
    chances = xlogy(sizes, nodes[:, None]) + xlog1py(others - sizes, -nodes[:, None])
    return weights @ np.exp(log_binomials(others) + chances)


def coalition_weights(index: Index | Rule, others: int) -> Floats:
    """The weight that an index gives to one coalition of each size among `others` players."""
    return size_shares(index, others) * np.exp(-log_binomials(others))
