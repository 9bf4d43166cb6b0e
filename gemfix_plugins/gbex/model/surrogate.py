"""The surrogate of one output: equation (1), with each term in the model's own units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gbex.features.interpolation import Interpolation, PackedArrays

_CHUNK_CELLS = 16_000  # small enough for the processor's cache


@dataclass(frozen=True, eq=False)
class Surrogate:
    """A base value, plus an effect for each column and for some pairs of columns.

    Every method takes `positions`, of shape ``(columns, rows)``, as `Column.locate` gives them.

    Attributes
    ----------
    nodes
        For each column, its effect at each bin.
    grids
        For each column, each bin's position along the sides of the tables, which are coarser.
    pairs, tables
        The two columns of each edge, and its effect at each crossing of their grids.
    """

    base: float
    nodes: list[Floats]
    grids: list[Floats]
    pairs: Indices
    tables: list[Floats]

    def effects(self, positions: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each run of rows in turn, the effects of the nodes and those of the edges."""
        nodes, grids, tables = self._packed
        step = max(_CHUNK_CELLS // max(len(self.nodes), len(self.pairs)), 1)
        for start in range(0, max(positions.shape[1], 1), step):
            weights = Interpolation.at(positions[:, start : start + step])
            bins, shares = Interpolation.at(grids.linear(weights))
            sides = (Interpolation(bins[columns], shares[columns]) for columns in self.pairs.T)
            yield nodes.linear(weights), tables.bilinear(*sides)

    def predict(self, positions: Floats) -> Floats:
        totals = [nodes.sum(0) + edges.sum(0) for nodes, edges in self.effects(positions)]
        return self.base + np.concatenate(totals)

    def shapley(self, positions: Floats) -> Floats:
        """For an `purified` surrogate, each column's own effect and half of each of its edges."""
        count = len(self.pairs)
        entries = np.full(2 * count, 0.5), (self.pairs.ravel(), np.arange(2 * count) // 2)
        halves = sparse.csr_array(entries, shape=(len(self.nodes), count))
        return np.hstack([nodes + halves @ edges for nodes, edges in self.effects(positions)])

    def strengths(self, positions: Floats, weights: Floats | None = None) -> list[Floats]:
        """The mean absolute effect of each node, then of each edge."""
        sizes = (np.abs(np.vstack(effects)) for effects in self.effects(positions))
        return np.split(_mean(sizes, _shares(positions, weights)), [len(self.nodes)])

    def purified(self, background: Floats, weights: Floats | None = None) -> Self:
        """The same function, with terms that are the Möbius coefficients of each row's game.

        A table can absorb any effect of its two columns. As in functional ANOVA, moving its row
        and column means under the background into the nodes leaves the one form that has none.
        """
        masses = bin_masses(background, [len(node) for node in self.nodes], weights)
        means = _mean(
            (edges for _, edges in self.effects(background)), _shares(background, weights)
        )
        nodes = [node - mass @ node for node, mass in zip(self.nodes, masses, strict=True)]
        base = self.base + means.sum() + sum(map(np.dot, masses, self.nodes))
        sides = [Interpolation.at(grid) for grid in self.grids]
        # The last bin is for unseen cells, which have no effect unless the background has them.
        tables, in_use = [], [mass[-1] > 0 for mass in masses]
        for (first, second), table, mean in zip(self.pairs, self.tables, means, strict=True):
            row_means = table @ sides[second].transpose(table.shape[1], masses[second])
            column_means = sides[first].transpose(table.shape[0], masses[first]) @ table
            nodes[first] += sides[first].apply(row_means) - mean
            nodes[second] += sides[second].apply(column_means) - mean
            tables.append(table - row_means[:, None] - column_means + mean)
            tables[-1][-1] *= in_use[first]
            tables[-1][:, -1] *= in_use[second]
        for node, used in zip(nodes, in_use, strict=True):
            node[-1] *= used
        return type(self)(float(base), nodes, self.grids, self.pairs, tables)

    def mirrored(self, total: float) -> Self:
        """The surrogate of `total` minus this output."""
        nodes, tables = [-node for node in self.nodes], [-table for table in self.tables]
        return type(self)(total - self.base, nodes, self.grids, self.pairs, tables)

    @cached_property
    def _packed(self) -> tuple[PackedArrays, PackedArrays, PackedArrays]:
        return PackedArrays(self.nodes), PackedArrays(self.grids), PackedArrays(self.tables)


def bin_masses(positions: Floats, sizes: list[int], weights: Floats | None = None) -> list[Floats]:
    """For each column, the share of the rows at each bin."""
    each, total = (1.0, positions.shape[1]) if weights is None else (weights, weights.sum())
    return [
        Interpolation.at(row).transpose(size, each) / total
        for row, size in zip(positions, sizes, strict=True)
    ]


def _shares(positions: Floats, weights: Floats | None) -> Floats:
    weights = np.ones(positions.shape[1]) if weights is None else weights
    return weights / weights.sum()


def _mean(runs: Iterator[Floats], shares: Floats) -> Floats:
    """Along the last axis, of runs of rows that follow each other."""
    total, start = np.zeros(()), 0
    for run in runs:
        total = total + (run * shares[start : start + run.shape[1]]).sum(1)
        start += run.shape[1]
    return total
