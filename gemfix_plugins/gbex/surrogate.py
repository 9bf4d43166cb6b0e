"""The surrogate of one output: equation (1), with each term in the model's own units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gbex.interpolation import Spots, look_up_pair

_CHUNK_ROWS = 8192  # small enough for the processor's cache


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

    def node_effects(self, positions: Floats) -> Iterator[Floats]:
        for row, node in zip(positions, self.nodes, strict=True):
            yield Spots.at(row).look_up(node)

    def edge_effects(self, positions: Floats) -> Iterator[Floats]:
        sides = {
            column: Spots.at(Spots.at(positions[column]).look_up(self.grids[column]))
            for column in np.unique(self.pairs)
        }
        for (first, second), table in zip(self.pairs, self.tables, strict=True):
            yield look_up_pair(table, sides[first], sides[second])

    def predict(self, positions: Floats) -> Floats:
        return np.concatenate(
            [
                sum(self.edge_effects(chunk), self.base + sum(self.node_effects(chunk)))
                for chunk in chunks(positions)
            ]
        )

    def shapley(self, positions: Floats) -> Floats:
        """For an `anchored` surrogate, each column's own effect and half of each of its edges."""
        values = np.empty_like(positions)
        for chunk, part in zip(chunks(positions), chunks(values), strict=True):
            part[:] = list(self.node_effects(chunk))
            for (first, second), effect in zip(self.pairs, self.edge_effects(chunk), strict=True):
                effect /= 2
                part[first] += effect
                part[second] += effect
        return values

    def anchored(self, background: Floats) -> Self:
        """The same function, with terms that are the Möbius coefficients of each row's game.

        A table can absorb any effect of its two columns. Moving its row and column means, under
        the background, into the nodes leaves the one form that has none.
        """
        masses = slot_masses(background, [len(node) for node in self.nodes])
        totals = sum(
            np.array([effect.sum() for effect in self.edge_effects(chunk)])
            for chunk in chunks(background)
        )
        means = np.asarray(totals) / background.shape[1]
        nodes = [node - mass @ node for node, mass in zip(self.nodes, masses, strict=True)]
        base = self.base + means.sum() + sum(map(np.dot, masses, self.nodes))
        sides = [Spots.at(grid) for grid in self.grids]
        tables = []
        for (first, second), table, mean in zip(self.pairs, self.tables, means, strict=True):
            row_means = table @ sides[second].spread(table.shape[1], masses[second])
            column_means = sides[first].spread(table.shape[0], masses[first]) @ table
            nodes[first] += sides[first].look_up(row_means) - mean
            nodes[second] += sides[second].look_up(column_means) - mean
            tables.append(table - row_means[:, None] - column_means + mean)
            tables[-1][-1] = tables[-1][:, -1] = 0
        for node, mass in zip(nodes, masses, strict=True):
            node[-1] *= mass[-1] > 0
        return type(self)(float(base), nodes, self.grids, self.pairs, tables)

    def mirrored(self, total: float) -> Self:
        """The surrogate of `total` minus this output."""
        nodes, tables = [-node for node in self.nodes], [-table for table in self.tables]
        return type(self)(total - self.base, nodes, self.grids, self.pairs, tables)


def chunks(positions: Floats) -> list[Floats]:
    starts = range(0, max(positions.shape[1], 1), _CHUNK_ROWS)
    return [positions[:, start : start + _CHUNK_ROWS] for start in starts]


def slot_masses(positions: Floats, sizes: list[int]) -> list[Floats]:
    """For each column, the share of the rows at each slot."""
    return [
        Spots.at(row).spread(size) / len(row) for row, size in zip(positions, sizes, strict=True)
    ]
