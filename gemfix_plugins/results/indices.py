"""The six interaction indices as rules over u, the chance that each other player is present.

With g(u) the mean discrete derivative of a set, a polynomial in u, every index is a linear
functional of g. A `Rule` gives it as a weighted sum of g at a few nodes.
"""

from functools import lru_cache
from math import factorial
from numbers import Integral
from typing import Literal, get_args

import numpy as np
from numpy.polynomial import legendre
from scipy.special import bernoulli, eval_jacobi, roots_sh_legendre

from gemfix_plugins.arrays import Floats
from gemfix_plugins.results.quadrature import Rule, quadrature

IndexName = Literal["SII", "k-SII", "STII", "FSII", "BII", "FBII"]


def require_index(index: str, max_order: int, min_order: int = 1) -> None:
    if index not in get_args(IndexName):
        raise ValueError(f"index must be one of {list(get_args(IndexName))}, got {index!r}.")
    orders = (min_order, max_order)
    if not all(isinstance(order, Integral) for order in orders) or not 1 <= min_order <= max_order:
        raise ValueError(
            f"Orders are whole numbers with 1 <= min_order <= max_order, got {min_order!r} and "
            f"{max_order!r}."
        )


def is_shapley(index: str, order: int, max_order: int) -> bool:
    """Whether the index of a set of this order is its Shapley interaction index."""
    return (
        index == "SII"
        or (index == "k-SII" and order == max_order)
        or (index in ("STII", "FSII") and max_order == 1)
    )


@lru_cache(256)
def rule_for(index: str, order: int, max_order: int, n_players: int) -> Rule:
    """How `index`, cut at `max_order`, weighs the derivative of a set of `order` players."""
    max_order = min(max_order, n_players)
    above = max_order - order
    if is_shapley(index, order, max_order):
        return Rule(*quadrature("shapley", n_players))
    if index == "BII" or (index == "FBII" and not above):
        return Rule(*quadrature("banzhaf", n_players))
    if index == "STII" and above:
        return Rule(*quadrature("mobius", n_players))
    if index == "FBII":
        return _by_derivatives(n_players, _faithful_banzhaf(_n_nodes(n_players), above))
    if index == "k-SII":
        return _by_derivatives(n_players, _bernoulli_sum(_n_nodes(n_players), above))
    u, weights = quadrature("shapley", n_players + 2 * max_order)
    density = (1 - u) ** (order - 1)  # Shapley-Taylor: Sundararajan et al. (2020)
    if index == "FSII":  # Tsai et al. (2023): its weights on Möbius terms are these moments
        density *= u ** (order - 1) * eval_jacobi(above, order - 1, order, 2 * u - 1)
    return Rule(u, weights * density / (weights @ density))


def _n_nodes(n_players: int) -> int:
    """Interpolation needs twice the nodes of integration."""
    return 2 * len(quadrature("shapley", n_players)[0])


def _by_derivatives(n_players: int, of_basis: Floats) -> Rule:
    """The rule with these values on the Legendre polynomials, by interpolation."""
    nodes, weights = roots_sh_legendre(_n_nodes(n_players))
    norms = 2 * np.arange(len(nodes)) + 1
    return Rule(nodes, weights * legendre.legval(2 * nodes - 1, norms * of_basis))


def _derivatives(count: int, times: int, u: float) -> Floats:
    """Of the first `count` Legendre polynomials on [0, 1]."""
    return np.asarray(legendre.legval(2 * u - 1, legendre.legder(np.eye(count), times, scl=2)))


def _faithful_banzhaf(count: int, above: int) -> Floats:
    """The Taylor polynomial of g around 1/2, read at 0."""
    total = np.zeros(count)
    for j in range(above + 1):
        total += (-0.5) ** j / factorial(j) * _derivatives(count, j, 0.5)
    return total


def _bernoulli_sum(count: int, above: int) -> Floats:
    """Bordt and von Luxburg (2023): the SII of supersets with j more players, times B_j.

    Those supersets sum to the integral of the j-th derivative of g, over j!.
    """
    total = np.eye(1, count)[0]
    for j, number in enumerate(bernoulli(above)[1:], 1):
        change = _derivatives(count, j - 1, 1) - _derivatives(count, j - 1, 0)
        total += number / factorial(j) * change
    return total
