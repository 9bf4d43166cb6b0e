"""One interaction index over many rows, as a ranked table with intervals.

Rows are matched by name. Every row is asked about every set in the table, so a weak set counts
for what it is worth in each row, and not as zero.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import comb

import numpy as np
import pandas as pd
from scipy.special import erf

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.results.context import Name
from gemfix_plugins.results.frames import standard_errors_of_mean
from gemfix_plugins.results.index_values import Estimates, FitIndex, every_set, how_many
from gemfix_plugins.results.indices import require_index
from gemfix_plugins.results.result import Result

COLUMNS = ["term", "order", "mean_abs", "std", "lower", "upper", "mean"]
_PROPOSED_BY_ROW = 64
_MANY_ROWS = 30  # from here on, a mean gains more from losing bias than from losing noise
_TINY = np.finfo(float).tiny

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
        sums = sum(_moments(_estimates(*each, sets, len(names), unbiased)) for each in readers())
        table = _intervals(np.asarray(sums) / len(rows), len(rows))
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


def _estimates(
    source: FitIndex, players: Indices, sets: Indices, n_names: int, unbiased: bool
) -> Estimates:
    """A set with a player that the row lacks, or that changes nothing in it, is exactly zero."""
    inner = np.full(n_names, -1)
    inner[players] = np.arange(len(players))
    found, has = np.zeros((3, len(sets))), (inner[sets] >= 0).all(1)
    if has.any():
        found[:, has] = source.estimate(np.sort(inner[sets[has]]), unbiased=unbiased)
    return Estimates(*found)


def _moments(estimates: Estimates) -> Floats:
    """One row's absolute values, their squares, bounds on them, and the signed values.

    Noise alone has a mean absolute value of ``noise * sqrt(2 / π)``. The correction has that mean
    where the true index is zero, and fades for estimates that stand out.
    """
    values, std, noise = estimates
    sizes, std = np.abs(values), np.nan_to_num(std)
    with np.errstate(over="ignore"):
        fading, scores = np.exp(-((sizes / (noise + _TINY)) ** 2) / 2), sizes / (std + _TINY)
        folded = sizes * erf(scores / 2**0.5) + std * (2 / np.pi) ** 0.5 * np.exp(-(scores**2) / 2)
    debiased = sizes - 2 / np.pi**0.5 * noise * fading
    least = np.minimum(debiased, np.sqrt(np.maximum(sizes - std, 0)) * np.sqrt(sizes + std))
    return np.array([debiased, debiased**2, least, folded, values])


def _intervals(means: Floats, n_rows: int) -> pd.DataFrame:
    """Student's interval over the rows, widened by what each row's estimate leaves open."""
    mean_abs, squares, least, most, mean = means
    std = np.sqrt(np.maximum(squares - mean_abs**2, 0) / (n_rows - 1 or np.nan))
    margin = standard_errors_of_mean(n_rows) * std
    bounds = {"lower": np.maximum(least - margin, 0), "upper": most + margin}
    return pd.DataFrame({"mean_abs": np.maximum(mean_abs, 0), "std": std, **bounds, "mean": mean})
