"""Coalitions that strata share, and the linear maps from their values to interaction indices.

Nothing here depends on a model, so each design is worked out once per process. A game is split
into its odd part ``(v(S) - v(Sᶜ)) / 2``, which gives the indices of odd order, and its even part.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
from scipy.linalg import inv
from scipy.special import comb

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.coalitions import all_coalitions
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.choice import choose_pairs
from gemfix_plugins.gemfix.stratified.kernel import (
    Kernel,
    exact_table,
    harmonic_table,
    inner_products,
    log_pair_counts,
)
from gemfix_plugins.results.quadrature import Index
from gemfix_plugins.threads import one_blas_thread

_KEPT_DESIGNS = 128
USUAL_STRATA = 128


@dataclass(frozen=True, eq=False)
class IndexMap:
    """How to estimate the Shapley interaction indices of one order in one stratum.

    Attributes
    ----------
    table
        The weights of `Design.duals` in an index; see `kernel`.
    leverages
        The weights of the squared duals in the variance of an index.
    noise_gain
        What noise of unit variance in each evaluation adds to that variance.
    prior_error
        That variance under the prior, to weigh designs against each other.
    """

    table: Floats
    leverages: Floats
    noise_gain: float
    prior_error: float


class Design:
    """`pairs` holds one side of each complementary pair, the full coalition first.

    `noise` is the variance of each value beside the prior's, if the values are not of one game.
    The more `n_strata` share the design, the more its bias counts beside its variance.
    """

    def __init__(self, pairs: Masks, noise: float = 0.0, n_strata: int = USUAL_STRATA) -> None:
        self.pairs, self.signs, self.sizes = pairs, 2.0 * pairs - 1, pairs.sum(1)
        self.count, self.width = pairs.shape
        self.complete = self.count == 2 ** (self.width - 1) and not noise
        self._nugget, self._n_strata = tuning.NUGGET + noise, n_strata
        self.kernel = Kernel(self.width)
        self._by_column = np.ascontiguousarray(pairs.T)
        self._maps: dict[int, IndexMap] = {}
        self._mobius_tables: dict[int, Floats] = {}

    def duals(self, values: Floats, parity: int) -> Floats:
        """The Gaussian process's coefficients for the odd or even `values` on the last axis."""
        if self.complete:
            return values
        precision = self._precision(parity).astype(values.dtype, copy=False)
        return (values.reshape(-1, self.count) @ precision).reshape(values.shape)

    def table(self, order: int, index: Index) -> Floats:
        """The weights of the duals in the posterior mean of an index."""
        if self.complete:
            return exact_table(self.width, self.sizes, order, index)
        return self.kernel.covariance(self.sizes, order, index)

    def index_map(self, order: int) -> IndexMap:
        if order not in self._maps:
            self._maps[order] = self._exact(order) if self.complete else self._calibrated(order)
        return self._maps[order]

    @cached_property
    def pair_bias_table(self) -> Floats | None:
        """The even values' weights in what a pair's estimate lacks, over all orders of players.

        Calibration matches each size's total weight, and this its split by the pair's members. That
        adds variance, so it is worth it only among many strata.
        """
        if self.complete or self._n_strata <= USUAL_STRATA:
            return None
        width, table, precision = self.width, self.index_map(2).table, self._precision(0)
        wanted = exact_table(width, self.sizes, 2, "shapley", log_pair_counts(width, self.sizes))
        counts, alike = np.arange(3), self.sizes == self.sizes[:, None]
        chances = (
            comb(self.sizes[:, None], counts)
            * comb(width - self.sizes[:, None], 2 - counts)
            / comb(width, 2)
        )
        given = [
            np.sum(precision * inner_products(self.signs, 0 * table + (counts == count), table), 1)
            for count in counts
        ]
        lacking = wanted - alike @ (np.transpose(given) / np.where(chances > 0, chances, np.inf))
        share = self._n_strata / (self._n_strata + tuning.STRATA_FOR_PAIR_BIAS)
        return share * lacking * (chances > 0) / alike.sum(1, keepdims=True)

    def places(self, columns: Indices) -> Indices:
        """Where a set is in a flattened table, ``(strata, pairs)``, from its members' columns."""
        counts = self._by_column[columns].sum(0, dtype=np.int16)
        return counts + (len(columns) + 1) * np.arange(self.count)

    def mobius_tables(self, order: int) -> Floats:
        """``(4, even and odd, places)`` for a term, with zeros in the last place.

        They are the duals' weights in its coefficient, an instrument, its own game, and a second
        instrument. The first favours small coalitions, since a coefficient is a derivative at the
        empty one, and the second favours none.
        """
        if order not in self._mobius_tables:
            weights = partial(exact_table, self.width) if self.complete else self.kernel.covariance
            centred, shares = (
                harmonic_table(self.width, self.sizes, order),
                self.sizes[:, None] / self.width,
            )
            holds = np.broadcast_to(np.arange(order + 1) == order, centred.shape)
            power = tuning.SMALL_COALITIONS.get(order, 0)
            own = [
                weights(self.sizes, order, "mobius"),
                centred * (1 - shares) ** power,
                holds,
                centred,
            ]
            opposite = [
                weights(self.width - self.sizes, order, "mobius")[:, ::-1],
                centred * (-1) ** order * shares**power,
                holds[:, ::-1],
                centred * (-1) ** order,
            ]
            tables = np.stack([np.add(own, opposite), np.subtract(own, opposite)], axis=1) / 2
            self._mobius_tables[order] = np.pad(tables.reshape(4, 2, -1), [(0, 0), (0, 0), (0, 1)])
        return self._mobius_tables[order]

    def precisions(self, parity: int) -> Floats:
        """A dual divided by its precision is a leave-one-out residual."""
        return self._precision(parity).diagonal().astype(np.float32)

    @cached_property
    def coalitions(self) -> Masks:
        return np.vstack([self.pairs, ~self.pairs])

    @cached_property
    def packed(self) -> np.ndarray:
        """``(players, bytes)``: `pairs`, then their complements, as bits, padded with ones."""
        return ~np.packbits(np.c_[~self._by_column, self._by_column], axis=1)

    @cached_property
    def to_values(self) -> Floats:
        """``(pairs, players)``: the weights of the duals in the Shapley values."""
        table = self.index_map(1).table
        return np.where(self.pairs, table[:, 1:], table[:, :1])

    @cached_property
    def to_variances(self) -> Floats:
        return np.square(self.to_errors)

    @cached_property
    def to_errors(self) -> Floats:
        """``(pairs, players)``: the duals' weights in a wild bootstrap draw of the values' errors.

        Their squares are the `IndexMap.leverages`, shared out by the values' own weights. A
        player's weight is largest in small coalitions that hold it, and so is its own residual.
        """
        exact = exact_table(self.width, self.sizes, 1, "shapley")
        weights = self.duals(self.to_values.T, 1).T
        excess = weights - np.where(self.pairs, exact[:, 1:], exact[:, :1]) + 1e-15
        shares = self.index_map(1).leverages / (np.mean(excess**2, axis=1) + 1e-300)
        signs = np.random.default_rng(0).choice([-1, 1], self.count)
        return excess * (signs * np.sqrt(shares))[:, None]

    @cached_property
    def to_slopes(self) -> Floats | None:
        """``(pairs, players)``: the least-squares line of the odd part, if there is just one."""
        gram = self.signs.T @ self.signs
        if np.linalg.matrix_rank(gram, hermitian=True) < self.width:
            return None
        return 2 * np.linalg.solve(gram, self.signs.T).T

    def _precision(self, parity: int) -> Floats:
        return self._odd_precision if parity else self._even_precision

    @cached_property
    def _odd_precision(self) -> Floats:
        return inv(self._gram(1))

    @cached_property
    def _even_precision(self) -> Floats:
        """With a flat prior on the constant, which then changes no index."""
        precision = inv(self._gram(0))
        sums = precision.sum(0)
        return precision - np.outer(sums, sums) / sums.sum()

    def _gram(self, parity: int) -> Floats:
        nugget = np.diag(self._nugget * (self.sizes < self.width))  # so that the values add up
        return self.kernel.gram(self.signs, self.signs, parity) + nugget

    def _exact(self, order: int) -> IndexMap:
        return IndexMap(self.table(order, "shapley"), np.zeros(self.count), 0.0, 0.0)

    def _calibrated(self, order: int) -> IndexMap:
        """The posterior mean, calibrated as in survey sampling so that it is nearly unbiased.

        A posterior mean shrinks every stratum alike, which no mean over strata removes. With the
        players in a random order, an estimate is unbiased if the coalitions of each size carry
        the total weight that the definition gives them. A multiple of the definition's weights
        is added for each size, to minimise the variance plus a penalty on what is still missing.
        """
        width, signs, precision = self.width, self.signs, self._precision(order % 2)
        posterior = self.table(order, "shapley")
        log_counts = log_pair_counts(width, self.sizes)
        direction = exact_table(width, self.sizes, order, "shapley", log_counts)
        overlaps = inner_products(signs, direction, direction)
        sizes = np.arange(1, width // 2 + 1)
        by_size = (self.sizes == sizes[:, None]) / overlaps.diagonal()

        carried = (precision * inner_products(signs, direction, posterior)).sum(1)
        costs = by_size @ (precision * overlaps) @ by_size.T
        variance = self.kernel.variance(order, "shapley")
        n_strata = self._n_strata if order == 1 else USUAL_STRATA  # pairs have `pair_bias_table`
        penalty = tuning.BIAS_PENALTY * n_strata * variance * _bias_covariance(sizes / width)
        shifts = np.linalg.solve(costs + inv(penalty), 1 - by_size @ carried) @ by_size
        table = posterior + shifts[:, None] * direction

        explained = np.vdot(precision, inner_products(signs, posterior, posterior))
        error = max(variance - explained, 0) + shifts @ (precision * overlaps) @ shifts
        squares = ((precision @ inner_products(signs, table, table)) * precision).sum(1)
        # The weight that the definition itself gives to an evaluated pair adds no variance.
        shares = np.exp(-log_counts)
        crossed = (precision * inner_products(signs, direction, table)).sum(1)
        excess = np.abs(squares - 2 * shares * crossed + shares**2 * overlaps.diagonal())
        # A sandwich estimate from leave-one-out residuals. It is scaled to be right under the prior
        # or for white noise, such as a vote is close to, whichever needs more.
        leverages = excess / precision.diagonal() ** 2
        unseen = shares * overlaps.diagonal() * (1 / np.bincount(self.sizes)[self.sizes] - shares)
        leverages *= max(
            error / (leverages @ precision.diagonal()),
            np.sum(excess + unseen) / (leverages @ np.square(precision).sum(1)),
        )
        return IndexMap(table, leverages, float(squares.sum() / 2), float(error))


def _bias_covariance(fractions: Floats) -> Floats:
    """How a player's effect, which all strata have in common, may vary with coalition size."""
    distances = (1 - 2 * fractions) ** 2
    smooth = np.exp(-np.square((distances[:, None] - distances) / tuning.BIAS_BANDWIDTH))
    covariance = 1 + tuning.BIAS_BY_SIZE * smooth + tuning.BIAS_PER_SIZE * np.eye(len(fractions))
    return covariance / len(fractions) ** 2


@lru_cache(_KEPT_DESIGNS)
@one_blas_thread()
def design_for(width: int, *counts: int) -> Design:
    """The last of `counts` pairs for `width` players, first those of the design for the others.

    If that is all pairs, row i lacks the players in i's bits.
    """
    *smaller, count = counts
    if count == 2 ** (width - 1):
        return design_of(~all_coalitions(width)[:count])
    start = design_for(width, *smaller).pairs if smaller else np.ones((1, width), bool)
    return design_of(choose_pairs(start, count))


def design_of(pairs: Masks, noise: float = 0.0, n_strata: int = USUAL_STRATA) -> Design:
    """Results hold only a design's pairs, and share its maps through this look-up."""
    rounded = max(1 << (n_strata - 1).bit_length(), USUAL_STRATA)
    return _shared(pairs.tobytes(), pairs.shape[1], noise, rounded)


@lru_cache(_KEPT_DESIGNS)
def _shared(pairs: bytes, width: int, noise: float, n_strata: int) -> Design:
    return Design(np.frombuffer(pairs, bool).reshape(-1, width), noise, n_strata)
