"""The method as Mróz et al. print it: one-hot nodes, every pair, and least squares."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gbex.model.surrogate import Surrogate

MAX_ENTRIES = 40_000_000
_TOLERANCE = 1e-12
_MAX_ITERATIONS = 5000


def require_room_for_paper(n_rows: int, sizes: Sequence[int]) -> None:
    """Refuse a system whose W² or μ² would have more than `MAX_ENTRIES` entries."""
    n_pairs = len(sizes) * (len(sizes) - 1) // 2
    entries = max(n_rows * n_pairs, (sum(sizes) ** 2 - sum(size**2 for size in sizes)) // 2)
    if entries > MAX_ENTRIES:
        raise ValueError(
            f"method='paper' keeps all {n_pairs:,} pairs, which takes {entries:,} entries; its "
            f"limit is {MAX_ENTRIES:,}. Use the default method, or fewer rows or features."
        )


def fit_paper(positions: Floats, target: Floats, sizes: Sequence[int], solution: str) -> Surrogate:
    """Solve equation (7) if `solution` is ``"joint"``, else (3) and then (4)."""
    require_room_for_paper(len(target), sizes)
    bins = positions.astype(np.int32)
    pairs = np.array(list(combinations(range(len(sizes)), 2)), np.intp).reshape(-1, 2)
    shapes = [(sizes[first], sizes[second]) for first, second in pairs]
    cells = bins[pairs[:, 0]] * np.array(sizes, np.int32)[pairs[:, 1], None] + bins[pairs[:, 1]]
    areas = [height * width for height, width in shapes]
    w1, w2 = _presence(bins, sizes), _presence(cells, areas)
    if solution == "joint":
        mu, beta = _least_squares(sparse.hstack([w1, w2], format="csr"), target)
        mu1, mu2 = np.split(mu, [w1.shape[1]])
    else:
        mu1, beta1 = _least_squares(w1, target)
        mu2, beta2 = _least_squares(w2, target - w1 @ mu1 - beta1)
        beta = beta1 + beta2
    nodes = np.split(mu1 / len(sizes), np.cumsum(sizes)[:-1])
    edges = np.split(mu2 / max(len(pairs), 1), np.cumsum(areas, dtype=int))
    tables = [edge.reshape(shape) for edge, shape in zip(edges, shapes, strict=False)]
    return Surrogate(beta, nodes, [np.arange(size, dtype=float) for size in sizes], pairs, tables)


def _presence(bins: NDArray[np.int32], sizes: Sequence[int]) -> sparse.csr_array:
    """W¹ or W²: each row shares a weight of one among the arguments or connections present."""
    count, n_rows = bins.shape
    starts = np.cumsum([0, *sizes], dtype=np.int32)
    weights = np.full(bins.size, 1 / max(count, 1))
    row_starts = count * np.arange(n_rows + 1, dtype=np.int32)
    entries = weights, (bins.T + starts[:-1]).ravel(), row_starts
    return sparse.csr_array(entries, shape=(n_rows, starts[-1]))


def _least_squares(matrix: sparse.csr_array, target: Floats) -> tuple[Floats, float]:
    """The shortest μ, and the β, that bring ``matrix @ μ + β`` closest to `target`."""
    means, transposed = matrix.sum(0) / len(target), matrix.T
    centred = LinearOperator(
        matrix.shape,
        matvec=lambda mu: matrix @ mu - means @ mu,
        rmatvec=lambda error: transposed @ (error - error.mean()),
        dtype=float,
    )
    mu = lsqr(centred, target - target.mean(), 0, _TOLERANCE, _TOLERANCE, 0, _MAX_ITERATIONS)[0]
    return mu, float(target.mean() - means @ mu)
