"""Guess which rules might explain a residual. One matrix product scores every extension."""

from collections.abc import Sequence

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.sparse import tuning
from gemfix_plugins.gemfix.sparse.rules import Literals, Rule, shortened


def beam(literals: Literals, residual: Floats) -> list[Rule]:
    """Grow the best rules a literal at a time: to a fixed depth, then while they improve."""
    parents: list[Rule] = [()]
    found: list[Rule] = []
    record = 0.0
    for order in range(1, literals.n_players + 1):
        sums, counts, _, parent_counts = _extend(literals, parents, residual)
        gains = sums**2 / (counts * (1 - counts / literals.n_rows) + 1) * (counts < parent_counts)
        if order > tuning.SURE_DEPTH and gains.max() <= record:
            break
        record = gains.max()
        # Main effects hide what single players would say, so nearly every pair gets a look.
        parents = _best(parents, gains, tuning.ROOTS if order == 1 else tuning.BEAM_WIDTH)
        found += parents[: tuning.KEPT_PER_ORDER]
    return found


def neighbours(literals: Literals, rules: Sequence[Rule], residual: Floats) -> list[Rule]:
    """The rules less one literal, and the best splits of those and of the rules themselves."""
    shorter = shortened(rules)
    parents = list(dict.fromkeys([(), *rules, *shorter]))
    sums, counts, parent_sums, parent_counts = _extend(literals, parents, residual)
    shares = counts / np.maximum(parent_counts, 1)
    gains = (sums - shares * parent_sums) ** 2 / (counts * (1 - shares) + 1)
    return shorter + _best(parents, gains, tuning.KEPT_NEIGHBOURS + len(rules))


def common_to_extremes(literals: Literals, residual: Floats) -> list[Rule]:
    """What the three or more highest rows share, and the lowest: a short way to a long rule."""
    order = np.argsort(residual)
    return [
        tuple(np.flatnonzero(shared).tolist())
        for rows in (order[: tuning.EXTREME_ROWS], order[::-1][: tuning.EXTREME_ROWS])
        for shared in np.minimum.accumulate(literals.table[:, rows].T)[2:]
    ]


def _extend(literals: Literals, parents: Sequence[Rule], residual: Floats) -> list[np.ndarray]:
    """The residual's sum and the count of rows, by parent and added literal, then by parent."""
    rows = literals.rows(parents)
    both = np.vstack([rows * residual.astype(np.float32), rows])
    return np.split(both @ literals.table.T, 2) + np.split(both.sum(1, keepdims=True), 2)


def _best(parents: Sequence[Rule], gains: np.ndarray, count: int) -> list[Rule]:
    """The distinct extensions that gain most. One rule can come from several parents."""
    losses = -gains.ravel()
    top = np.argpartition(losses, min(3 * count, losses.size - 1))[: 3 * count]
    rows, added = np.divmod(top[np.lexsort([top, losses[top]])], gains.shape[1])
    children = (
        tuple(sorted({*parents[row], literal}))
        for row, literal in zip(rows.tolist(), added.tolist(), strict=True)
    )
    return list(dict.fromkeys(children))[:count]
