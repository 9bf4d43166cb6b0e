"""Conditional means of a centred Gaussian, for many sets of present terms at once."""

import numpy as np
from scipy.linalg import solve_triangular

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.coalitions import row_keys

_RIDGE = 1e-8  # lets terms be collinear, and changes nothing else
_CELLS_AT_ONCE = 2**20
_ORDERS, _FEWEST_ORDERS, _ORDERS_TIMES_CELLS = 128, 8, 2**19


class Gaussian:
    """Terms with a mean of zero, a variance of about one, and this `covariance`."""

    def __init__(self, covariance: Floats) -> None:
        self.width = len(covariance)
        self.covariance = covariance + _RIDGE * np.eye(self.width)
        self.precision: Floats = np.linalg.inv(self.covariance).astype(float)

    def expected(self, present: Masks, given: Floats) -> Floats:
        """The absent terms' means, given the `present` ones of ``(n, k, width)`` points.

        The system is in the present terms' covariance or the absent ones' precision, whichever is
        smaller. Points with the same present terms share it.
        """
        means = given * present[:, None]
        is_full = 2 * present.sum(1) > self.width
        few, many = np.flatnonzero(~is_full), np.flatnonzero(is_full)
        means[few] = _times(_solve(self.covariance, present[few], means[few]), self.covariance)
        means[many] = _solve(self.precision, ~present[many], _times(means[many], -self.precision))
        return means

    def shapley_map(self, slopes: Floats, players: Indices, n_players: int) -> Floats:
        """``(width, players, outputs)``: from a point to its conditional Shapley values.

        The model is linear, with ``(width, outputs)`` `slopes`, and each term belongs to one of
        `players`. It is a mean over random orders, in which a term earns what its innovation adds.
        """
        rng, total = np.random.default_rng(0), np.zeros((self.width, self.width, slopes.shape[1]))
        count = int(np.clip(_ORDERS_TIMES_CELLS // max(total.size, 1), _FEWEST_ORDERS, _ORDERS))
        for ranks in (rng.permutation(n_players)[players] for _ in range(count)):
            for order in (np.argsort(ranks), np.argsort(-ranks)):
                factor = np.linalg.cholesky(self.covariance[np.ix_(order, order)])
                innovations = solve_triangular(factor, np.eye(self.width), lower=True)
                earned = innovations[..., None] * (factor.T @ slopes[order])[:, None]
                total[np.ix_(order, order)] += earned
        by_player = np.zeros((n_players, *total.shape[1:]))
        np.add.at(by_player, players, total / (2 * count))
        return by_player.swapaxes(0, 1)


def _times(points: Floats, matrix: Floats) -> Floats:
    """One large product, where ``@`` would make a small one for each leading row."""
    return np.tensordot(points, matrix, 1)


def _solve(matrix: Floats, chosen: Masks, targets: Floats) -> Floats:
    """For each row, solve the `chosen` block of `matrix`. The other entries are zero."""
    solved, (_, k, width) = np.zeros_like(targets), targets.shape
    if not chosen.any():
        return solved
    keys = row_keys(chosen)
    by_key = np.argsort(keys)
    starts = np.flatnonzero(np.r_[True, keys[by_key[1:]] != keys[by_key[:-1]]])
    sizes, repeats = chosen[by_key[starts]].sum(1), np.diff(np.r_[starts, len(keys)])
    shapes = repeats * (width + 1) + sizes
    for shape in np.unique(shapes[sizes > 0]).tolist():
        count, size = divmod(shape, width + 1)
        alike = starts[shapes == shape]
        for some in np.array_split(alike, 1 + len(alike) * size**2 // _CELLS_AT_ONCE):
            rows = by_key[some[:, None] + np.arange(count)]
            terms = np.nonzero(chosen[rows[:, 0]])[1].reshape(len(some), size, 1)
            points = (k * rows[..., None] + np.arange(k)).reshape(len(some), 1, k * count)
            cells = width * points + terms
            blocks = matrix.take(width * terms + terms.mT)
            solved.put(cells, np.linalg.solve(blocks, targets.take(cells)))
    return solved
