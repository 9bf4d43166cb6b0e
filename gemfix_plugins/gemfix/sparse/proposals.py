"""Guess which rules might explain a residual. One matrix product scores every extension."""

from collections.abc import Sequence

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.sparse.rules import Literals, Rule, shortened

DEPTH = 6


def neighbours(
    literals: Literals, rules: Sequence[Rule], residual: Floats, count: int
) -> list[Rule]:
    """The rules less one literal, and the best that add a literal to those or to the rules."""
    shorter = list(dict.fromkeys(shortened(rules)))
    parents = list(dict.fromkeys([(), *rules, *shorter]))
    sums, counts, parent_sums, parent_counts = _extend(literals, parents, residual)
    shares = counts / np.maximum(parent_counts, 1)
    gains = (sums - shares * parent_sums) ** 2 / (counts * (1 - shares) + 1)
    return shorter + _best(parents, gains, count)


def beam(literals: Literals, residual: Floats, width: int, keep: int) -> list[Rule]:
    """Grow rules a literal at a time, following the `width` best and keeping `keep` per order."""
    parents: list[Rule] = [()]
    found = []
    record = 0.0
    for order in range(1, literals.n_players + 1):
        sums, counts, _, parent_counts = _extend(literals, parents, residual)
        gains = sums**2 / (counts * (1 - counts / literals.n_rows) + 1) * (counts < parent_counts)
        if order > DEPTH and gains.max() <= record:
            break
        record = gains.max()
        parents = _best(parents, gains, 16 * width if order == 1 else width)
        found += parents[:keep]
    return found


def _extend(
    literals: Literals, parents: Sequence[Rule], residual: Floats
) -> tuple[np.ndarray, ...]:
    """The residual's sum and the rows' count under each parent and literal, and each parent."""
    rows = literals.rows(parents)
    weighted = rows * (residual / np.abs(residual).max()).astype(np.float32)
    table = literals.table.T
    return weighted @ table, rows @ table, weighted.sum(1)[:, None], rows.sum(1)[:, None]


def _best(parents: Sequence[Rule], gains: np.ndarray, count: int) -> list[Rule]:
    flat = gains.ravel()
    top = (
        np.argpartition(flat, -3 * count)[-3 * count :]
        if flat.size > 3 * count
        else np.arange(flat.size)
    )
    top = top[np.argsort(-flat[top], kind="stable")]
    rows, added = np.divmod(top, gains.shape[1])
    children = (
        tuple(sorted({*parents[row], literal}))
        for row, literal in zip(rows.tolist(), added.tolist(), strict=True)
    )
    return list(dict.fromkeys(children))[:count]
