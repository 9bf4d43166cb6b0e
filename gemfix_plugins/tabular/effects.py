"""How far each feature of some background rows moves the output, against the whole background."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.tabular.cells import comparable
from gemfix_plugins.tabular.rows import Picks
from gemfix_plugins.tabular.table import Table

FINE_ROWS = 2**17
COARSE_ROWS = 2**15
COARSE_KNOTS = 24
MOST_REFERENCES = 64


def main_effects(table: Table, rows: Indices, n_outputs: int, rng: np.random.Generator) -> Floats:
    """``(rows, players, outputs)``: partial dependence at each row, less its mean over all rows.

    Coarse curves are averaged over many reference rows. One reference adds the fine detail,
    which makes the result exact for an additive model.
    """
    players = table.varying_players
    effects = np.zeros((len(rows), len(table.names), n_outputs))
    if not len(players):
        return effects
    levels = [_Levels(table, player, rows) for player in players]
    coarse = [level.curve(COARSE_KNOTS) for level in levels]
    count = np.clip(COARSE_ROWS // sum(len(c.knots) for c in coarse), 1, MOST_REFERENCES)
    references, shares = table.draw(count, rng)
    limit = _knot_limit(np.array([len(level.counts) for level in levels]))
    fine = [level.curve(limit) for level in levels]

    def along(curves: list[_Curve], references: Indices) -> Floats:
        """``(references, knots, outputs)``: each reference with one player moved to each knot."""
        knots = np.concatenate([curve.knots for curve in curves])
        moved = np.repeat(np.arange(len(players)), [len(curve.knots) for curve in curves])
        picks = Picks(
            np.tile(moved, len(references)),
            np.tile(knots, len(references)),
            np.repeat(np.arange(len(references)), len(knots)),
        )
        others = np.arange(len(table.names)) != players[:, None]
        outputs = table.predict_mixed(
            table.background, table.background.take(references), others, picks
        )
        return outputs.reshape(len(references), len(knots), -1)

    averaged = along(coarse, references)
    effects[:, players] = _read(fine, along(fine, references[:1])[0])
    effects[:, players] += _read(coarse, np.average(averaged - averaged[0], 0, shares))
    return effects


class _Curve(NamedTuple):
    """Straight lines between knots, which are background rows.

    `weights` give the background's mean from the outputs at the knots. Each wanted row lies a
    `share` of the way from the knot `below` to the knot `above`.
    """

    knots: Indices
    weights: Floats
    below: Indices
    above: Indices
    share: Floats

    def at_wanted(self, outputs: Floats) -> Floats:
        outputs = outputs - outputs[0]
        low, high = outputs[self.below], outputs[self.above]
        return low + self.share[:, None] * (high - low) - self.weights @ outputs


def _read(curves: list[_Curve], outputs: Floats) -> Floats:
    """``(rows, players, outputs)``, from the outputs at all the curves' knots in turn."""
    pieces = np.split(outputs, np.cumsum([len(curve.knots) for curve in curves])[:-1])
    return np.stack(list(map(_Curve.at_wanted, curves, pieces)), axis=1)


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
        order = np.argsort(keys)
        self.positions, firsts, counts = np.unique(keys[order], True, return_counts=True)
        is_weighted = table.weights is not None
        self.counts = np.add.reduceat(table.shares[order], firsts) if is_weighted else counts
        self.examples, self.wanted = order[firsts], self.positions.searchsorted(keys[rows])

    def curve(self, limit: int) -> _Curve:
        """A curve with about `limit` knots, or one for each value if there are no more."""
        count, shares = len(self.counts), self.counts / self.counts.sum()
        knots = np.arange(count)
        if count > limit:
            # Half the knots follow the rows, and half the distinct values, to reach the tails.
            spaced = np.cumsum(shares + 1 / count).searchsorted(np.arange(limit) * 2 / limit)
            finite = np.isfinite(self.positions)
            knots = np.unique(np.r_[spaced, knots[finite][[0, -1]], knots[~finite]])
        lines, places = np.diff(knots, append=count) > 1, self.positions[knots]
        above = np.arange(len(knots)) + lines

        def share(positions: Floats, below: Indices) -> Floats:
            low, high = places[below], places[above[below]]
            with np.errstate(all="ignore"):
                return np.where(lines[below], (positions - low) / (high - low), 0)

        # The mean along a straight line is its height at the mean position.
        masses = np.add.reduceat(shares, knots)
        centres = np.add.reduceat(shares * self.positions, knots) / masses
        passed_on = masses * share(centres, np.arange(len(knots)))
        weights = masses - passed_on + np.bincount(above, passed_on)
        below = knots.searchsorted(self.wanted, side="right") - 1
        wanted = below, above[below], share(self.positions[self.wanted], below)
        return _Curve(self.examples[knots], weights, *wanted)
