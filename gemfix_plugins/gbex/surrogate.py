"""The surrogate of one output: equation (1), with each term in the model's own units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gbex.interpolation import Shelf, Spots

_CHUNK_CELLS = 16_000  # small enough for the processor's cache


@dataclass(frozen=True, eq=False)
class Surrogate:
    """A base value, plus an effect for each column and for some pairs of columns.

    Every method takes `positions`, of shape ``(columns, rows)``, as `Column.locate` gives them.

    Attributes
    ----------
    nodes
        For each column, its effect at each slot.
    grids
        For each column, each slot's position along the sides of the tables, which are coarser.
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
        nodes, grids, tables = self._shelves
        step = max(_CHUNK_CELLS // max(len(self.nodes), len(self.pairs)), 1)
        for start in range(0, max(positions.shape[1], 1), step):
            spots = Spots.at(positions[:, start : start + step])
            slots, shares = Spots.at(grids.linear(spots))
            sides = (Spots(slots[columns], shares[columns]) for columns in self.pairs.T)
            yield nodes.linear(spots), tables.bilinear(*sides)

    def predict(self, positions: Floats) -> Floats:
        totals = [nodes.sum(0) + edges.sum(0) for nodes, edges in self.effects(positions)]
        return self.base + np.concatenate(totals)

    def shapley(self, positions: Floats) -> Floats:
        """For an `anchored` surrogate, each column's own effect and half of each of its edges."""
        count = len(self.pairs)
        entries = np.full(2 * count, 0.5), (self.pairs.ravel(), np.arange(2 * count) // 2)
        halves = sparse.csr_array(entries, shape=(len(self.nodes), count))
        return np.hstack([nodes + halves @ edges for nodes, edges in self.effects(positions)])

    def strengths(self, positions: Floats) -> list[Floats]:
        """The mean absolute effect of each node, then of each edge."""
        totals = sum(np.abs(np.vstack(effects)).sum(1) for effects in self.effects(positions))
        return np.split(np.asarray(totals) / positions.shape[1], [len(self.nodes)])

    def anchored(self, background: Floats) -> Self:
        """The same function, with terms that are the Möbius coefficients of each row's game.

        A table can absorb any effect of its two columns. Moving its row and column means, under
        the background, into the nodes leaves the one form that has none.
        """
        masses = slot_masses(background, [len(node) for node in self.nodes])
        totals = sum(edges.sum(1) for _, edges in self.effects(background))
        means = np.asarray(totals) / background.shape[1]
        nodes = [node - mass @ node for node, mass in zip(self.nodes, masses, strict=True)]
        base = self.base + means.sum() + sum(map(np.dot, masses, self.nodes))
        sides = [Spots.at(grid) for grid in self.grids]
        # The last slot is for unseen cells, which have no effect unless the background has them.
        tables, in_use = [], [mass[-1] > 0 for mass in masses]
        for (first, second), table, mean in zip(self.pairs, self.tables, means, strict=True):
            row_means = table @ sides[second].spread(table.shape[1], masses[second])
            column_means = sides[first].spread(table.shape[0], masses[first]) @ table
            nodes[first] += sides[first].look_up(row_means) - mean
            nodes[second] += sides[second].look_up(column_means) - mean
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
    def _shelves(self) -> tuple[Shelf, Shelf, Shelf]:
        return Shelf(self.nodes), Shelf(self.grids), Shelf(self.tables)


def slot_masses(positions: Floats, sizes: list[int]) -> list[Floats]:
    """For each column, the share of the rows at each slot."""
    return [
        Spots.at(row).spread(size) / len(row) for row, size in zip(positions, sizes, strict=True)
    ]
