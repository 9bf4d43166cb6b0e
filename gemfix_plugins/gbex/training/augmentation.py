"""New rows near the data, for a model to label. Their cells all come from real rows."""

from collections.abc import Sequence

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gbex.features.columns import Column, Ordered
from gemfix_plugins.gbex.features.interpolation import Interpolation
from gemfix_plugins.tabular.cells import as_frame, cells_of
from gemfix_plugins.tabular.rows import Rows
from gemfix_plugins.threads import one_blas_thread

NEIGHBOURS = 50
SWAP = 0.4
STRAY = 0.04
_MAX_CANDIDATES = 2000
_BATCH = 1024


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
    sources = np.where(rng.random(shape) < SWAP, donors, order[turns])
    return np.where(rng.random(shape) < STRAY, rng.integers(n_rows, size=shape), sources)


def cross(parents: Indices, n_players: int, rng: np.random.Generator) -> Indices:
    """Sources for two children of each of the ``(2, count)`` `parents`, who split their cells."""
    splits = rng.random((n_players, parents.shape[1])) < 0.5
    return np.hstack([np.where(splits, *parents), np.where(~splits, *parents)])


def interacts(crossed: Floats) -> bool | None:
    """From the outputs of the parents and then of their children: whether any features interact.

    In an additive model, two children add up to their parents. ``None`` if the gaps are slight.
    """
    gaps, spread = [1, 1, -1, -1] @ crossed.reshape(4, -1), crossed.std()
    if np.abs(gaps).max() <= 1e-4 * spread:
        return False
    return True if np.abs(gaps).max() > 0.1 * spread else None


def assemble(rows: Rows, sources: Indices) -> Rows:
    """The table whose cells come from the `sources` of each column, with the dtypes of `rows`."""
    frame = rows.to_frame()
    columns = (cells.take(at) for cells, at in zip(cells_of(frame), sources, strict=True))
    return type(rows)(rows.from_frame(as_frame(columns, frame.columns)))


@one_blas_thread()
def _nearest(points: Floats, rows: Indices, candidates: Indices) -> Indices:
    others, count = points[candidates], min(NEIGHBOURS, len(candidates))
    lengths = (others**2).sum(1) / 2
    batches = (points[rows[at : at + _BATCH]] for at in range(0, len(rows), _BATCH))
    closest = [
        np.argpartition(lengths - batch @ others.T, count - 1)[:, :count].copy()
        for batch in batches
    ]
    return candidates[np.sort(np.vstack(closest))]
