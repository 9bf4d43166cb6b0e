"""How far each feature of some background rows moves the output, against the whole background."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games.rows import comparable

if TYPE_CHECKING:
    from gemfix_plugins.games.table import Table

FINE_ROWS = 2**17
COARSE_ROWS = 2**15
COARSE_KNOTS = 24
MOST_REFERENCES = 64


def main_effects(table: Table, rows: Indices, rng: np.random.Generator) -> Floats:
    """``(rows, players, outputs)``: partial dependence at each row, less its mean over all rows.

    Coarse curves are averaged over many reference rows. One reference adds the fine detail,
    which makes the result exact for an additive model.
    """
    players = table.varying_players
    effects = np.zeros((len(rows), len(table.names), table.n_outputs))
    if not len(players):
        return effects
    levels = [_Levels(table, player, rows) for player in players]
    coarse = [level.curve(COARSE_KNOTS) for level in levels]
    count = np.clip(COARSE_ROWS // sum(len(knots) for knots, _ in coarse), 1, MOST_REFERENCES)
    references = rng.choice(len(table.background), count, replace=False)
    limit = _knot_limit(np.array([len(level.counts) for level in levels]))
    fine = [level.curve(limit) for level in levels]

    def along(curves: list[tuple[Indices, sparse.csr_array]], reference: int) -> Floats:
        sizes = [len(knots) for knots, _ in curves]
        outputs = table.predict_mixed(
            table.background,
            table.background.take([reference]),
            np.arange(len(table.names)) != players[:, None],
            np.repeat(np.arange(len(players)), sizes),
            np.concatenate([knots for knots, _ in curves]),
        )
        pieces = np.split(outputs, np.cumsum(sizes)[:-1])
        centred = [piece - piece[0] for piece in pieces]
        return np.stack(
            [
                (at := weights @ piece)[1:] - at[0]
                for (_, weights), piece in zip(curves, centred, strict=True)
            ],
            axis=1,
        )

    effects[:, players] = along(fine, references[0]) - along(coarse, references[0]) * (
        1 - 1 / count
    )
    for reference in references[1:]:
        effects[:, players] += along(coarse, reference) / count
    return effects


def _knot_limit(counts: Indices) -> int:
    """The most knots per player that keep the total within `FINE_ROWS`."""
    ordered = np.sort(counts)
    shares = (FINE_ROWS - np.cumsum(ordered) + ordered) // np.arange(len(ordered), 0, -1)
    return max(int(shares.max()), COARSE_KNOTS)


def _positions(column: pd.Series) -> Floats:
    """Numbers and times on a line. Counting from the lowest keeps large integers apart."""
    if column.dtype.kind in "iumM":
        column = column - column.min()
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(seconds=1)
    return column.to_numpy(float, na_value=np.nan)


class _Levels:
    """The distinct values of one player in the background, in order; missing ones come last."""

    def __init__(self, table: Table, player: int, rows: Indices) -> None:
        columns = [table.background.column(at) for at in np.flatnonzero(table.players == player)]
        if len(columns) == 1 and columns[0].dtype.kind in "biufmM":
            keys = _positions(columns[0])
        else:
            coded = [pd.factorize(comparable(column))[0] for column in columns]
            keys = pd.MultiIndex.from_arrays(coded).factorize()[0]
        self.positions, self.examples, codes, self.counts = np.unique(keys, True, True, True)
        self.wanted = codes[rows]

    def curve(self, limit: int) -> tuple[Indices, sparse.csr_array]:
        """Background rows to use as knots, and interpolation weights on the outputs there.

        The first row of weights gives the background's mean, and the others the wanted rows.
        """
        count = len(self.counts)
        knots = np.arange(count)
        if count > limit:
            # Half the knots follow the rows, and half the distinct values, to reach the tails.
            mass = np.cumsum(self.counts / self.counts.sum() + 1 / count)
            spaced = np.searchsorted(mass, np.linspace(0, 2, limit, endpoint=False))
            finite = np.flatnonzero(np.isfinite(self.positions))
            odd = np.flatnonzero(~np.isfinite(self.positions))
            knots = np.unique(np.r_[spaced, finite[[0, -1]], odd])
        below = np.searchsorted(knots, np.arange(count), side="right") - 1
        above = np.minimum(below + 1, len(knots) - 1)
        between, share = knots[below] != np.arange(count), np.zeros(count)
        low, high = (self.positions[knots[side[between]]] for side in (below, above))
        share[between] = (self.positions[between] - low) / (high - low)
        weights = sparse.csr_array(
            (np.r_[1 - share, share], (np.tile(np.arange(count), 2), np.r_[below, above]))
        )
        mean = sparse.csr_array((self.counts / self.counts.sum())[None] @ weights)
        return self.examples[knots], sparse.vstack([mean, weights[self.wanted]], format="csr")
