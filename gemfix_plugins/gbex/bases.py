"""The few shapes of each column whose products make up its edges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gbex.interpolation import Spots

MAX_GRID = 48
MAX_LEVEL_GRID = 512
MIN_SHAPES = 60
_STRAIGHT_UP_TO = 6.0  # standard deviations; a product of two wilder outliers would explode
_WARP = 0.4

Priors = list[tuple[float, Floats]]
"""Covariances over a column's grid, each with its weight."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Shapes that are centred and orthonormal under the column's rows, the likeliest first.

    Attributes
    ----------
    grid
        Each slot's position on a coarser grid.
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
        slots, shares = Spots.at(Spots.at(positions).look_up(self.grid))
        return Spots(slots, shares.astype(np.float32)).look_up(self.shapes.astype(np.float32))

    @property
    def by_slot(self) -> Floats:
        return Spots.at(self.grid).look_up(self.shapes)


@dataclass(frozen=True, eq=False)
class Outline:
    """What is known of one column, slot by slot; see `Edges.profiles` and `Curves`."""

    mass: Floats
    profiles: Floats
    line: Floats
    lengths: Floats
    follows: Floats
    effects: Floats


def find_basis(outline: Outline) -> Basis:
    """The leading eigenfunctions of a prior over how edges vary along one column.

    It expects them to be straight or rough, and to resemble the node's curve and earlier edges.
    """
    kept, grid, priors = (_along_scale if outline.follows.any() else _among_levels)(outline)
    grid[-1] = len(kept)
    effects, profiles = outline.effects[kept], outline.profiles[:, kept]
    priors += [(0.2, np.outer(effects, effects)), (1.0, profiles.T @ profiles)]
    mass = Spots.at(grid).spread(len(kept) + 1, outline.mass)[:-1]
    shapes, shares = _eigenfunctions(priors, mass)
    return Basis(grid, np.hstack([shapes, np.zeros((len(shares), 1))]), shares)


def most_promising(
    bases: Sequence[Basis], outlines: Sequence[Outline], promise: Sequence[Floats], n_rows: int
) -> list[Basis]:
    """As many shapes as the rows can support, shared out by the variance at stake in each."""
    stakes = np.array(
        [
            found.sum()
            + o.mass @ (0.2 * (o.effects - o.mass @ o.effects) ** 2 + (o.profiles**2).sum(0))
            for o, found in zip(outlines, promise, strict=True)
        ]
    )
    stakes += 0.05 * stakes.mean()
    scores = [
        stake * basis.shares + found
        for stake, basis, found in zip(stakes, bases, promise, strict=True)
    ]
    count = max(round(8 * n_rows**0.27) - 10, MIN_SHAPES) + min(len(bases), 150)
    cut = np.sort(np.concatenate(scores))[-count:][0]
    return [b.take(np.flatnonzero(s >= cut)) for b, s in zip(bases, scores, strict=True)]


def _along_scale(outline: Outline) -> tuple[Indices, Floats, Priors]:
    """The slots to keep, the grid and the priors. Knots crowd where the fit changes most."""
    count = int(outline.follows.sum()) + 1
    curves = np.vstack([outline.effects / 2, outline.profiles])[:, :count]
    changes = np.linalg.norm(np.diff(curves), axis=0)
    changes[[0, -1]] *= outline.mass[[0, count - 1]] > 0
    steps = (1 - _WARP) * outline.lengths[1:count] + _WARP * _unit(changes)
    warped = np.r_[0, np.cumsum(_unit(steps))]
    knots = _choose_knots(warped)
    kept = np.r_[knots, count : len(outline.mass) - 1]
    grid = np.interp(np.arange(len(outline.mass)), kept, np.arange(len(kept)))
    walk = 0.3 * np.eye(len(kept))
    walk[: len(knots), : len(knots)] = np.minimum.outer(warped[knots], warped[knots])
    line = np.clip(outline.line[kept], -_STRAIGHT_UP_TO, _STRAIGHT_UP_TO)
    return kept, grid, [(1.0, np.outer(line, line)), (1.5, walk)]


def _among_levels(outline: Outline) -> tuple[Indices, Floats, Priors]:
    """The commonest categories have a point each, and the rest share the last."""
    kept = np.argsort(-outline.mass[:-1], kind="stable")[:MAX_LEVEL_GRID]
    grid = np.full(len(outline.mass), len(kept) - 1.0)
    grid[kept] = np.arange(len(kept))
    return kept, grid, [(2.0, np.eye(len(kept)))]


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
