"""Each column's basis functions ("shapes"), whose tensor products make up its edges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gbex.features.interpolation import Interpolation

MAX_GRID = 48
MAX_LEVEL_GRID = 512
# How the number of shapes grows with rows and columns. The fit's time goes with its square.
MIN_SHAPES, _MAX_EXTRA_SHAPES = 60, 150
_SHAPES_FACTOR, _SHAPES_POWER, _SHAPES_OFFSET = 8, 0.27, 10
_STRAIGHT_UP_TO = 6.0  # standard deviations; a product of two wilder outliers would explode
_WARP = 0.4  # how far knots follow the fit's changes, as against the rows
# A column's prior is a mixture. More weight on a covariance favours shapes of its kind.
_LINE_WEIGHT, _WALK_WEIGHT, _CATEGORY_WEIGHT, _NODE_WEIGHT = 1.0, 1.5, 2.0, 0.2
_MISSING_VARIANCE = 0.3  # of the bin for missing cells, where the whole walk has 1
_IDLE_COLUMN_SHARE = 0.05  # of the mean variance, so that a column with no effect yet gets shapes

Priors = list[tuple[float, Floats]]
"""Covariances over a column's grid, each with its weight."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Shapes that are centred and orthonormal under the column's rows, the likeliest first.

    Attributes
    ----------
    grid
        Each bin's position on a coarser grid.
    shapes
        One row per shape, of its values on that grid.
    shares
        The share of an edge's variance that each shape is expected to carry.
    """

    grid: Floats
    shapes: Floats
    shares: Floats

    def take(self, chosen: Indices | slice) -> Self:
        return replace(self, shapes=self.shapes[chosen], shares=self.shares[chosen])

    def at(self, positions: Floats) -> Floats:
        """``(shapes, rows)``, in single precision, which doubles the speed of the fit."""
        bins, shares = Interpolation.at(Interpolation.at(positions).apply(self.grid))
        return Interpolation(bins, shares.astype(np.float32)).apply(self.shapes.astype(np.float32))

    @property
    def by_bin(self) -> Floats:
        return Interpolation.at(self.grid).apply(self.shapes)


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """What is known of one column, bin by bin; see `Edges.profiles` and `Curves`."""

    mass: Floats
    profiles: Floats
    line: Floats
    lengths: Floats
    follows: Floats
    effects: Floats


def find_basis(summary: ColumnSummary) -> Basis:
    """The leading eigenfunctions of a prior over how edges vary along one column.

    It expects them to be straight or rough, and to resemble the node's curve and earlier edges.
    """
    kept, grid, priors = (_ordered_priors if summary.follows.any() else _categorical_priors)(
        summary
    )
    grid[-1] = len(kept)
    effects, profiles = summary.effects[kept], summary.profiles[:, kept]
    priors += [(_NODE_WEIGHT, np.outer(effects, effects)), (1.0, profiles.T @ profiles)]
    mass = Interpolation.at(grid).transpose(len(kept) + 1, summary.mass)[:-1]
    shapes, shares = _eigenfunctions(priors, mass)
    return Basis(grid, np.hstack([shapes, np.zeros((len(shares), 1))]), shares)


def select_shapes(
    bases: Sequence[Basis], summaries: Sequence[ColumnSummary], gains: Sequence[Floats], n_rows: int
) -> list[Basis]:
    """As many shapes as the rows can support, shared out by the variance that each may explain."""
    variances = np.array(
        [
            found.sum()
            + o.mass
            @ (_NODE_WEIGHT * (o.effects - o.mass @ o.effects) ** 2 + (o.profiles**2).sum(0))
            for o, found in zip(summaries, gains, strict=True)
        ]
    )
    variances += _IDLE_COLUMN_SHARE * variances.mean()
    scores = [
        variance * basis.shares + found
        for variance, basis, found in zip(variances, bases, gains, strict=True)
    ]
    count = max(round(_SHAPES_FACTOR * n_rows**_SHAPES_POWER) - _SHAPES_OFFSET, MIN_SHAPES)
    count += min(len(bases), _MAX_EXTRA_SHAPES)
    cut = np.sort(np.concatenate(scores))[-count:][0]
    return [b.take(np.flatnonzero(s >= cut)) for b, s in zip(bases, scores, strict=True)]


def _ordered_priors(summary: ColumnSummary) -> tuple[Indices, Floats, Priors]:
    """The bins to keep, the grid and the priors. Knots crowd where the fit changes most."""
    count = int(summary.follows.sum()) + 1
    curves = np.vstack([summary.effects / 2, summary.profiles])[:, :count]
    changes = np.linalg.norm(np.diff(curves), axis=0)
    changes[[0, -1]] *= summary.mass[[0, count - 1]] > 0
    steps = (1 - _WARP) * summary.lengths[1:count] + _WARP * _unit(changes)
    warped = np.r_[0, np.cumsum(_unit(steps))]
    knots = _choose_knots(warped)
    kept = np.r_[knots, count : len(summary.mass) - 1]
    grid = np.interp(np.arange(len(summary.mass)), kept, np.arange(len(kept)))
    walk = _MISSING_VARIANCE * np.eye(len(kept))
    walk[: len(knots), : len(knots)] = np.minimum.outer(warped[knots], warped[knots])
    line = np.clip(summary.line[kept], -_STRAIGHT_UP_TO, _STRAIGHT_UP_TO)
    return kept, grid, [(_LINE_WEIGHT, np.outer(line, line)), (_WALK_WEIGHT, walk)]


def _categorical_priors(summary: ColumnSummary) -> tuple[Indices, Floats, Priors]:
    """The commonest categories have a point each, and the rest share the last."""
    kept = np.argsort(-summary.mass[:-1], kind="stable")[:MAX_LEVEL_GRID]
    grid = np.full(len(summary.mass), len(kept) - 1.0)
    grid[kept] = np.arange(len(kept))
    return kept, grid, [(_CATEGORY_WEIGHT, np.eye(len(kept)))]


def _unit(weights: Floats) -> Floats:
    return weights / (weights.sum() or 1)


def _choose_knots(warped: Floats) -> Indices:
    """Knots evenly spaced along `warped`, with one on each side of a long step."""
    count = len(warped)
    if count <= MAX_GRID:
        return np.arange(count)
    after = np.searchsorted(warped, np.linspace(0, 1, MAX_GRID - 2)[1:-1])
    before = after[np.diff(warped)[after - 1] > 0.5 / MAX_GRID] - 1
    return np.unique(np.concatenate([[0, 1, count - 2, count - 1], after, before]))


def _eigenfunctions(priors: Priors, mass: Floats) -> tuple[Floats, Floats]:
    """Of a weighted sum of covariances, each centred and scaled to a variance of one."""
    centring, total = np.eye(len(mass)) - _unit(mass), np.zeros((len(mass),) * 2)
    for weight, prior in priors:
        centred = centring @ prior @ centring.T
        if (variance := mass @ centred.diagonal()) > 1e-10 * (mass @ prior.diagonal()):
            total += weight / variance * centred
    roots = np.sqrt(mass)
    variances, vectors = np.linalg.eigh(total * roots * roots[:, None])
    order = np.flatnonzero(variances > 1e-6)[::-1]
    return (vectors.T[order] * roots) @ total / variances[order, None], _unit(variances[order])
