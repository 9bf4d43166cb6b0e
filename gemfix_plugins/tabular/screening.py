"""Whether a sample can stand for the background in one row's game.

A mean over 100 rows is near normal, and its error bars hold, only if many rows make up its
variance. Rare events and rare probabilities rest on a few rows, which differ with the example.
"""

from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.tabular.rows import Picks, Rows
from gemfix_plugins.tabular.table import Table

SCREENED_ROWS = 1024
_COALITIONS, _COALITIONS_UNDER_LINK = 16, 4  # a link caps the kurtosis at the rows per coalition
_ROUNDING = 1e-6
_USUAL_KURTOSIS = 30  # intervals cover 95% below 15, and about 75% past this
_HIGH_KURTOSIS = 128
_MORE_ROWS, _MOST_ROWS = 2048, 16_384
_ALL_ROWS = 3 * _MORE_ROWS  # up to here a sample saves too little for the rows that it misses


class Pool(NamedTuple):
    """Random background rows, less the far-out ones that every sample keeps, and their effects."""

    draws: Indices
    effects: Floats


def rows_needed(table: Table, pool: Pool, row: Rows) -> int | None:
    """How many background rows this row's game needs, if the usual sample is too few."""
    kurtosis = _kurtosis(table, pool, row)
    if kurtosis <= _USUAL_KURTOSIS:
        return None
    count = len(table.background)
    if count <= _ALL_ROWS:
        return count
    return min(_MOST_ROWS if kurtosis > _HIGH_KURTOSIS else _MORE_ROWS, count)


def _kurtosis(table: Table, pool: Pool, row: Rows) -> float:
    """Of the rows' sampling errors in the worst output: about one over the share that matter.

    Each row of the pool is tried on one of a few coalitions.
    """
    rng, count, n_players = np.random.default_rng(0), len(pool.draws), len(table.names)
    tried = _COALITIONS if table.link.function is None else _COALITIONS_UNDER_LINK
    sizes = np.linspace(0, n_players, tried + 2)[1:-1].astype(int)
    coalitions = rng.permuted(np.arange(n_players) < sizes[:, None], axis=1)
    turns = np.arange(count) % tried
    picks = Picks(turns, pool.draws, np.zeros_like(turns))
    outputs = table.predict_mixed(table.background, row, coalitions, picks)
    if not np.ptp(outputs, axis=0).any():  # nothing happened, which is how a rare event looks
        return np.inf if table.background.take(pool.draws).differs(row).any() else 0.0

    averaging = np.eye(tried)[turns] / np.bincount(turns, minlength=tried).clip(1)
    means = (averaging.T @ outputs)[turns]
    deviations = (outputs - means) * table.link.slope(means)
    errors = deviations - np.einsum("np,npk->nk", ~coalitions[turns], pool.effects)
    errors -= (averaging.T @ errors)[turns]
    largest = np.abs(errors).max(0)
    scale = np.abs(deviations).max(0) + np.abs(outputs * table.link.slope(means)).max(0)
    squares = (errors / np.where(largest > 0, largest, 1))[:, largest > _ROUNDING * scale] ** 2
    return float(np.max(np.mean(squares**2, 0) / np.mean(squares, 0) ** 2, initial=0))
