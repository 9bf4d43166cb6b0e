"""One interaction index over many rows, as a ranked table with intervals.

Rows are matched by name. Every row is asked about every set in the table, so a weak set counts
for what it is worth in each row, and not as zero.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import comb

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.results.context import Name
from gemfix_plugins.results.index_values import FitIndex, every_set, how_many
from gemfix_plugins.results.indices import require_index
from gemfix_plugins.results.means import intervals, moments
from gemfix_plugins.results.result import Result

COLUMNS = ["term", "order", "mean_abs", "std", "lower", "upper", "mean"]
_PROPOSED_BY_ROW = 64
_MANY_ROWS = 30  # from here on, a mean gains more from losing bias than from losing noise

Reader = tuple[FitIndex, Indices]
"""A row's index, and the place of each of its covered players among all the rows' names."""


def ranked_index(
    results: Sequence[Result], index: str, max_order: int, min_order: int, top: int | None
) -> pd.DataFrame:
    """See `Results.interaction_index`."""
    require_index(index, max_order, min_order)
    rows, places = [result.single() for result in results], dict[Name, int]()
    players = [
        np.array([places.setdefault(row.names[p], len(places)) for p in row.covered], np.intp)
        for row in rows
    ]
    names, tables = list(places), []

    def readers() -> Iterator[Reader]:  # one at a time, since each keeps a fitted game
        return zip((row.fit_index(index, max_order) for row in rows), players, strict=True)

    for order in range(min_order, min(max_order, len(names)) + 1):
        count = how_many(len(names), order, top)
        if comb(len(names), order) <= how_many(len(names), order, None):
            sets = every_set(len(names), order)
        else:
            sets = _proposed(readers(), order, max(count, _PROPOSED_BY_ROW))
        unbiased = len(rows) >= _MANY_ROWS
        sums = sum(
            _moments(row, *reader, sets, len(names), unbiased)
            for row, reader in zip(rows, readers(), strict=True)
        )
        table = intervals(np.asarray(sums) / len(rows), len(rows))
        table.insert(0, "term", [tuple(names[p] for p in members) for members in sets.tolist()])
        tables.append(table.assign(order=order).nlargest(count, "mean_abs"))
    if not tables:
        return pd.DataFrame(columns=COLUMNS)
    ranked = pd.concat(tables).sort_values("mean_abs", ascending=False, kind="stable")
    return ranked[COLUMNS].reset_index(drop=True)


def _proposed(readers: Iterator[Reader], order: int, count: int) -> Indices:
    """The sets that are strongest in the sum over each row's own strongest."""
    totals: dict[tuple[int, ...], float] = defaultdict(float)
    for source, players in readers:
        if len(players) >= order:
            sets = source.strongest(order, min(count, comb(len(players), order)))
            members = map(tuple, np.sort(players[sets]).tolist())
            for key, value in zip(members, source.values_of(sets).tolist(), strict=True):
                totals[key] += abs(value)
    best = sorted(totals, key=lambda key: -totals[key])[: 2 * count]
    return np.array(best, np.intp).reshape(-1, order)


def _moments(
    row: Result, source: FitIndex, players: Indices, sets: Indices, n_names: int, unbiased: bool
) -> Floats:
    """A set with a player that the row lacks, or that changes nothing in it, is exactly zero."""
    inner = np.full(n_names, -1)
    inner[players] = np.arange(len(players))
    found, has = np.zeros((3, len(sets))), (inner[sets] >= 0).all(1)
    if has.any():
        found[:, has] = source.estimate(np.sort(inner[sets[has]]), unbiased=unbiased)
    values, std, noise = found
    if row.error_draws is None or sets.shape[1] > 1 or not len(players):
        return moments(values, std, None, noise)
    own = list(row.covered)
    scales = std / np.maximum(row.std[own][inner[sets[:, 0]]], np.finfo(float).tiny)  # type: ignore[index]
    return moments(values, std, row.error_draws[own][inner[sets[:, 0]]] * scales[:, None], noise)
