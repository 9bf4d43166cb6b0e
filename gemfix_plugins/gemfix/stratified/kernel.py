"""A product kernel that treats all players alike, and algebra on what it implies.

Under it, the weight of a coalition in the index of a set depends only on the coalition's size
and on how many of the set's members it holds. Such weights are a *table*, with a row for each
coalition and a column for each count from zero to the set's order.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import comb, perm

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.results.quadrature import Index, log_binomials, quadrature, size_shares

_SMOOTH_DEGREE = 18  # weak factors make a smooth integrand, which needs few nodes


@dataclass(frozen=True)
class Kernel:
    """``Π_j (1 + θ s_j t_j) / (1 + θ)`` between coalitions given as signs."""

    width: int

    @property
    def strength(self) -> float:
        return tuning.INTERACTION / self.width

    @property
    def unlike(self) -> float:
        """A player's factor between two coalitions of which only one holds it."""
        return float(np.exp(-2 * self.strength))

    def gram(self, left: Floats, right: Floats, parity: int) -> Floats:
        """The covariance of a game's odd part if `parity` is 1, and of its even part if 0."""
        hyperbolic = np.sinh if parity else np.cosh
        return hyperbolic(self.strength * (left @ right.T)) * np.exp(-tuning.INTERACTION)

    def covariance(self, sizes: Indices, order: int, index: Index) -> Floats:
        """The table of each coalition's covariance with an index."""
        theta, counts = np.tanh(self.strength), np.arange(order + 1)
        nodes, weights = quadrature(index, min(self.width, _SMOOTH_DEGREE))
        present = (sizes[:, None] - counts)[..., None]
        agree, disagree = (1 + np.outer([1, -1], theta * (2 * nodes - 1))) / (1 + theta)
        others = agree**present * disagree ** (self.width - order - present)
        return (-1) ** (order - counts) * (2 * theta / (1 + theta)) ** order * (others @ weights)

    def variance(self, order: int, index: Index) -> float:
        """The prior variance of one index."""
        theta = np.tanh(self.strength)
        nodes, weights = quadrature(index, min(self.width, _SMOOTH_DEGREE))
        factors = (1 + theta * np.outer(2 * nodes - 1, 2 * nodes - 1)) / (1 + theta)
        others = weights @ factors ** (self.width - order) @ weights
        return float((4 * theta / (1 + theta)) ** order * others)


def log_pair_counts(width: int, sizes: Indices) -> Floats:
    """The logarithm of how many complementary pairs have a side of each size."""
    return log_binomials(width)[sizes] - np.log(2) * (2 * sizes == width)


def exact_table(
    width: int, sizes: Indices, order: int, index: Index, log_scales: Floats | float = 0.0
) -> Floats:
    """Each pair's weight in the definition of an index, times ``exp(log_scales)``."""
    counts, others = np.arange(order + 1), width - order
    present = sizes[:, None] - counts
    possible, present = (present >= 0) & (present <= others), present.clip(0, others)
    scales = np.exp(np.reshape(log_scales, (-1, 1)) - log_binomials(others)[present])
    return 2 * (-1) ** (order - counts) * possible * size_shares(index, others)[present] * scales


def harmonic_table(width: int, sizes: Indices, order: int) -> Floats:
    """About ``Π_j (z_j - u)`` over a set's members, where u is the share of the players present.

    Among the coalitions of any one size, it is orthogonal to every term of a smaller order.
    """
    counts, sizes = np.arange(order + 1), sizes[:, None]
    absent = order - counts
    ways = perm(sizes - counts, absent) * perm(width - sizes - absent, counts)
    return (-1) ** absent * ways / float(width) ** order


def inner_products(signs: Floats, left: Floats, right: Floats) -> Floats:
    """For each two coalitions, the mean over all sets of their weights in two tables, multiplied.

    Two coalitions cut the players into four cells, and a set takes some members from each.
    """
    width, order = signs.shape[1], left.shape[1] - 1
    members = (signs + 1) / 2
    both, sizes = members @ members.T, members.sum(1)
    first, second = sizes[:, None] - both, sizes - both
    cells = [cell.astype(np.int16) for cell in (both, first, second, width - both - first - second)]
    ways = comb(np.arange(width + 1), np.arange(order + 1)[:, None])
    total = np.zeros_like(both)
    for taken in product(range(order + 1), repeat=4):
        if sum(taken) == order:
            term = np.outer(left[:, taken[0] + taken[1]], right[:, taken[0] + taken[2]])
            for count, cell in zip(taken, cells, strict=True):
                if count:
                    term *= ways[count].take(cell)
            total += term
    return total / comb(width, order)
