"""A part of a fitted game whose strata share their anchors, each with its own order of players."""

from dataclasses import dataclass

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.results.quadrature import Index, Rule, quadrature

_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class StrataSum:
    """``v(S) = scale Σ_g Σ_n weights[g, n] unlike^distance``, with `unlike` above zero.

    The distance counts the columns c in which ``anchors[n, c]`` is not ``players[g, c] in S``.
    """

    anchors: Masks
    players: Indices
    weights: Floats
    unlike: float
    scale: float
    n_players: int

    def at(self, coalitions: Masks) -> Floats:
        precision, (count, width) = self.weights.dtype, self.anchors.shape
        signs, strength = (2 * coalitions.T - 1).astype(precision), -np.log(self.unlike) / 2
        anchors = (strength * (2 * self.anchors - 1)).astype(precision)
        values, step = np.zeros(len(coalitions)), max(_CELLS_AT_ONCE // count // len(coalitions), 1)
        for some in (slice(at, at + step) for at in range(0, len(self.players), step)):
            logs = anchors @ signs[self.players[some]]
            logs -= float(strength * width)
            values += self.weights[some].ravel() @ np.exp(logs, out=logs).reshape(-1, len(values))
        return self.scale * values

    def extend(self, sets: Indices, index: Index | Rule) -> Floats:
        (n_strata, width), order = self.players.shape, sets.shape[1] + 1
        total = np.zeros((len(sets), self.n_players))
        if order > width:
            return total
        table, anchors = self._table(order, index), self.anchors.astype(float)
        starts, by_column = (order + 1) * np.arange(len(anchors)), self.anchors.T.astype(np.int8)
        columns = np.full((self.n_players, n_strata), -1)
        columns[self.players, np.arange(n_strata)[:, None]] = np.arange(width)
        for members, row in zip(sets, total, strict=True):
            strata = np.flatnonzero((columns[members] >= 0).all(0))
            places = starts + by_column[columns[members][:, strata]].sum(0, dtype=np.int8)
            outside, inside = (self.weights[strata] * table.take(places + k) for k in (0, 1))
            own = outside.sum(1, keepdims=True) + (inside - outside) @ anchors
            row += np.bincount(self.players[strata].ravel(), own.ravel(), self.n_players)
        return self.scale * total

    def shapley(self) -> Floats:
        return self.extend(np.zeros((1, 0), int), "shapley")[0]

    def pairs(self) -> Floats:
        return self.extend(np.arange(self.n_players)[:, None], "shapley")

    def _table(self, order: int, index: Index | Rule) -> Floats:
        """Each anchor's weight in the index of a set, by how many of its members it holds."""
        width, step, counts = self.anchors.shape[1], 1 - self.unlike, np.arange(order + 1)
        nodes, weights = quadrature(index, width)
        others = np.arange(width - order + 1)[:, None]
        levels = (self.unlike + nodes * step) ** others * (1 - nodes * step) ** others[::-1]
        by_size = (levels @ weights).take(self.anchors.sum(1)[:, None] - counts, mode="clip")
        return (-1) ** (order - counts) * step**order * by_size
