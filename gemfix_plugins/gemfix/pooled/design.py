"""Which background row gets which pair of coalitions."""

from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.sampler import visit_rows
from gemfix_plugins.gemfix.stratified.design import design_for
from gemfix_plugins.gemfix.stratified.sample import Block

GROUP_PAIRS = 64  # more make terms more precise, and slower to find
NUGGET = 0.1  # of a group, whose pairs differ by their background rows as if by noise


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
        """The groups, from each pair's values. Those that the last one lacks count as zeros."""
        values = np.zeros((2, len(self.players) * len(self.pairs)), np.float32)
        values[:, self.places] = odd * self._factors, even * self._factors
        by_group = values.reshape(2, len(self.players), -1)
        count = len(self.players)
        return Block(self.pairs, np.arange(count), self.players, *by_group, count, NUGGET)

    def even_of(self, block: Block) -> Floats:
        return block.even.ravel()[self.places] / self._factors

    @cached_property
    def _factors(self) -> Floats:
        """A group's own design already weighs the sizes."""
        sizes = _size_weights(self.pairs[1:])[self.places % len(self.pairs) - 1]
        return self.weights / sizes * len(self.players) * (len(self.pairs) - 1)


def pooled_design(
    shares: Floats, scores: Floats, n_players: int, count: int, seed: int
) -> PooledDesign:
    """`count` pairs on the rows that have these `shares` and `scores`."""
    for_rows, for_players = np.random.default_rng(seed).spawn(2)
    rows, weights = visit_rows(shares, scores, count, for_rows)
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
