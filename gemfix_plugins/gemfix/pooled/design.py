"""Which background row gets which pair of coalitions."""

from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.population import Population
from gemfix_plugins.games.sampler import visit_rows
from gemfix_plugins.gemfix.stratified.design import design_for
from gemfix_plugins.gemfix.stratified.sample import Block

GROUP_PAIRS = 64  # more make terms more precise, and slower to find
NUGGET = 0.004  # for how the rows of a group differ: more lists more terms, with bias


@dataclass(frozen=True, eq=False)
class PooledDesign:
    """Pairs of coalitions, each on one background row. A longer design starts with a shorter one.

    They come in groups. Each group has the same `pairs`, with the players in another order, and
    serves as one noisy stratum in the search for terms.

    Attributes
    ----------
    rows, present
        Each pair's background row, and one of its sides.
    weights
        Each pair's share of a mean over all rows, and over all sizes alike.
    pairs, players, places
        As in `Block`, and each pair's place in the block's flattened values.
    """

    rows: Indices
    present: Masks
    weights: Floats
    pairs: Masks
    players: Indices
    places: Indices

    def block(self, odd: Floats, even: Floats) -> Block:
        count, values = len(self.players), (self.in_groups(odd), self.in_groups(even))
        return Block(self.pairs, self._groups, self.players, *values, count, NUGGET)

    def in_groups(self, values: Floats, shared: Floats | float = 0) -> np.ndarray:
        """Each pair's weighted value, plus one that all rows share. Missing pairs get zeros."""
        laid_out = np.zeros(len(self.players) * len(self.pairs), np.float32)
        laid_out[self.places] = values * self._factors + shared
        return laid_out.reshape(len(self.players), -1)

    def even_of(self, block: Block) -> Floats:
        return block.even.ravel()[self.places] / self._factors

    @cached_property
    def _groups(self) -> Indices:
        return np.arange(len(self.players))

    @cached_property
    def _factors(self) -> Floats:
        """A group's own design already weighs the sizes."""
        sizes = _size_weights(self.pairs[1:])[self.places % len(self.pairs) - 1]
        return self.weights / sizes * len(self.players) * (len(self.pairs) - 1)


def pooled_design(population: Population, n_players: int, count: int, seed: int) -> PooledDesign:
    """`count` pairs on the rows of a `population`."""
    for_rows, for_players = np.random.default_rng(seed).spawn(2)
    rows, weights = visit_rows(
        population.weights, population.scores, count, for_rows, population.distances
    )
    # With more pairs than this, the smallest coalitions would run out.
    size = min(max(min(comb(n_players, 2), GROUP_PAIRS), n_players), 2 ** (n_players - 1) - 1)
    pairs = design_for(n_players, 1 + size).pairs
    keys = for_players.random((-(-count // size), size + n_players))
    groups, slots = np.arange(count) // size, keys[:, :size].argsort(1).ravel()[:count]
    players = keys[:, size:].argsort(1).astype(np.int16)
    present = np.take_along_axis(pairs[1 + slots], players.argsort(1)[groups], 1)
    weights = weights * _size_weights(pairs[1:])[slots]
    return PooledDesign(rows, present, weights, pairs, players, groups * len(pairs) + 1 + slots)


def _size_weights(pairs: Masks) -> Floats:
    """What gives each size of coalition the same weight. Their mean is one."""
    width = pairs.shape[1]
    sizes = np.minimum(pairs.sum(1), width - pairs.sum(1))
    weights = np.where(2 * sizes == width, 0.5, 1) / np.bincount(sizes)[sizes]
    return weights / weights.mean()


def chance_ratios(n_players: int, n_live: Floats) -> Floats:
    """One over the chance of each size among the `n_live` players that differ from a row.

    If all sizes are equally likely among all the players, so they are among any of them.
    """
    return (n_players - 1) / (n_players + 1) * (n_live + 1)
