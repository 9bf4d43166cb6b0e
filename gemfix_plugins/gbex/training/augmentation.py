"""Data augmentation: new rows for a model to label, whose cells all come from real rows."""

from collections.abc import Sequence

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gbex.features.columns import Column, Ordered
from gemfix_plugins.gbex.features.interpolation import Interpolation
from gemfix_plugins.tabular.cells import as_frame, cells_of
from gemfix_plugins.tabular.rows import Rows
from gemfix_plugins.threads import one_blas_thread

NEIGHBOURS = 50  # more give more varied rows, further from the data
SWAP_SHARE = 0.4  # of a new row's cells, those that come from neighbours
RANDOM_SHARE = 0.04  # and those that come from any row
_MAX_CANDIDATES = 2000  # neighbours are sought among this many rows, for speed
_ADDITIVE_BELOW, _INTERACTS_ABOVE = 1e-4, 0.1  # in standard deviations of the output


def embed(
    positions: Floats, columns: Sequence[Column], masses: Sequence[Floats], rng: np.random.Generator
) -> Floats:
    """Points whose distances compare rows: ranks for scales, and random places for categories."""
    axes = []
    for row, column, mass in zip(positions, columns, masses, strict=True):
        if isinstance(column, Ordered):
            places = np.cumsum(mass)[None] - mass / 2
        else:
            places = rng.normal(size=(3, column.size))
        places = places - (places @ mass)[:, None]
        axes.append(Interpolation.at(row).apply(places / (np.sqrt((places**2 @ mass).sum()) or 1)))
    return np.vstack(axes).T.astype(np.float32)


def choose_sources(points: Floats, n_players: int, count: int, rng: np.random.Generator) -> Indices:
    """``(players, count)``: the row that each cell of each new row comes from.

    A new row takes a share of its cells from its neighbours. A few cells come from anywhere,
    which tells apart the effects of columns that move together.
    """
    n_rows, shape = len(points), (n_players, count)
    order = rng.permutation(n_rows)
    turns = np.arange(count) % n_rows
    near = _nearest(points, order[:count], rng.permutation(n_rows)[:_MAX_CANDIDATES])
    donors = near[turns, rng.integers(near.shape[1], size=shape)]
    sources = np.where(rng.random(shape) < SWAP_SHARE, donors, order[turns])
    return np.where(rng.random(shape) < RANDOM_SHARE, rng.integers(n_rows, size=shape), sources)


def cross(parents: Indices, n_players: int, rng: np.random.Generator) -> Indices:
    """Uniform crossover: two children of each of the ``(2, count)`` `parents`, as sources."""
    splits = rng.random((n_players, parents.shape[1])) < 0.5
    return np.hstack([np.where(splits, *parents), np.where(~splits, *parents)])


def interacts(crossed: Floats) -> bool | None:
    """From the outputs of the parents and then of their children: whether any features interact.

    In an additive model, two children add up to their parents. ``None`` if the gaps are slight.
    """
    gaps, std = [1, 1, -1, -1] @ crossed.reshape(4, -1), crossed.std()
    if np.abs(gaps).max() <= _ADDITIVE_BELOW * std:
        return False
    return True if np.abs(gaps).max() > _INTERACTS_ABOVE * std else None


def assemble(rows: Rows, sources: Indices) -> Rows:
    """The table whose cells come from the `sources` of each column, with the dtypes of `rows`."""
    frame = rows.to_frame()
    columns = (cells.take(at) for cells, at in zip(cells_of(frame), sources, strict=True))
    return type(rows)(rows.from_frame(as_frame(columns, frame.columns)))


@one_blas_thread()
def _nearest(points: Floats, rows: Indices, candidates: Indices) -> Indices:
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(candidates)), algorithm="brute")
    with threadpool_limits(1, "openmp"):  # or ties would break by the number of threads
        found = search.fit(points[candidates]).kneighbors(points[rows], return_distance=False)
    return candidates[np.sort(found)]
