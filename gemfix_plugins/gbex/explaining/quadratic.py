"""Surrogates of a game on coalitions: a node for each player, and edges between some."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.special import gammaln
from sklearn.linear_model import RidgeCV

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.coalitions import pair_keys
from gemfix_plugins.gbex.training.paper import fit_paper

MAX_EDGES = 150
MAX_CANDIDATES = 1000
_ROWS_PER_EDGE = 3  # fewer would let forward selection fit noise
_RIDGES = np.logspace(-12, 0, 13)
_ROUNDING = 1e-7


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A game whose Möbius coefficients end at order two."""

    base: float
    nodes: Floats
    pairs: Indices
    edges: Floats

    @classmethod
    def from_paper(cls, coalitions: Masks, values: Floats, solution: str) -> Self:
        count = coalitions.shape[1]
        fitted = fit_paper(coalitions.T.astype(float), values, [3] * count, solution)
        surrogate = fitted.purified(np.zeros((count, 1)))
        nodes = np.array([node[1] for node in surrogate.nodes])
        edges = np.array([table[1, 1] for table in surrogate.tables])
        return cls(surrogate.base, nodes, surrogate.pairs, edges)

    def __call__(self, coalitions: Masks) -> Floats:
        both = coalitions[:, self.pairs[:, 0]] & coalitions[:, self.pairs[:, 1]]
        return self.base + coalitions @ self.nodes + both @ self.edges

    def shapley(self) -> Floats:
        return self.nodes + _halves(self.pairs, self.edges, len(self.nodes))


def fit_sparse(coalitions: Masks, values: Floats) -> Quadratic:
    """A fit whose total is the gap between the first two coalitions, the empty and the full one.

    An edge is z_i z_j = (z_i + z_j) / 2 - (z_i xor z_j) / 2. The first part is odd under taking
    complements and the second is even, so the odd and even parts of the game are fitted apart.
    """
    count = coalitions.shape[1]
    shapley = np.full(count, (values[1] - values[0]) / count)
    if len(coalitions) == 2:
        return Quadratic(values[0], shapley, np.zeros((0, 2), np.intp), np.zeros(0))
    rest, complete = values - coalitions @ shapley, len(coalitions) == 2**count
    base, pairs, edges = _fit_edges(coalitions, rest, _ROUNDING * np.ptp(values), complete)
    rest -= base + _xor_design(coalitions, pairs) @ edges
    shapley += _fit_slopes(coalitions[2:], rest[2:], complete)
    return Quadratic(base, shapley - _halves(pairs, edges, count), pairs, edges)


def _halves(pairs: Indices, edges: Floats, count: int) -> Floats:
    return np.bincount(pairs.ravel(), np.repeat(edges, 2), count) / 2


def _xor_design(coalitions: Masks, pairs: Indices) -> Floats:
    return (coalitions[:, pairs[:, 0]] ^ coalitions[:, pairs[:, 1]]) / -2


def _centred(coalitions: Masks) -> Floats:
    """The design of effects that add up to zero."""
    return coalitions - coalitions.mean(1, keepdims=True)


def _fold(coalitions: Masks, sign: int) -> tuple[Masks, sparse.csr_array]:
    """One side of each complementary pair, and what averages it with `sign` times the other."""
    flipped = coalitions[:, 0]
    _, firsts, groups = np.unique(pair_keys(coalitions), return_index=True, return_inverse=True)
    weights = np.where(flipped, sign, 1) / np.bincount(groups)[groups]
    averaging = sparse.csr_array((weights, (groups, np.arange(len(groups)))))
    return (coalitions ^ flipped[:, None])[firsts], averaging


def _fit_slopes(coalitions: Masks, values: Floats, complete: bool) -> Floats:
    """Effects that add up to zero, under Shapley's weights."""
    coalitions, averaging = _fold(coalitions, -1)
    count, sizes = coalitions.shape[1], coalitions.sum(1)
    sides = np.minimum(sizes, count - sizes)
    weights = (1 + (2 * sides < count)) / (sides * (count - sides) * np.bincount(sides)[sides])
    roots = np.sqrt(weights / weights.mean())
    design, odd = _centred(coalitions) * roots[:, None], roots * (averaging @ values)
    if complete or len(odd) < 3:
        slopes = np.linalg.lstsq(design, odd, _ROUNDING)[0]
    else:
        ridge = RidgeCV(_RIDGES * len(odd), fit_intercept=False, gcv_mode="svd")
        slopes = ridge.fit(design, odd).coef_
    return slopes - slopes.mean()


def _fit_edges(
    coalitions: Masks, values: Floats, least: float, complete: bool
) -> tuple[float, Indices, Floats]:
    """The base, pairs and edges: add the best edge in turn, up to the lowest extended BIC."""
    sides, averaging = _fold(coalitions, 1)
    even, slopes = averaging @ values, averaging @ _centred(coalitions)
    # Slopes are left only in coalitions that came without their complement.
    fixed = np.column_stack([np.ones(len(even)), slopes[:, np.abs(slopes).max(0) > _ROUNDING]])
    span = orth(fixed, _ROUNDING)
    left, signs = even - span @ (span.T @ even), 2.0 * sides - 1
    pairs = np.column_stack(np.triu_indices(sides.shape[1], 1))
    n_pairs, n_rows = len(pairs), len(even) - span.shape[1]
    gains = np.abs((signs.T * left) @ signs)[*pairs.T]
    pairs = pairs[np.argsort(-gains, kind="stable")[:MAX_CANDIDATES]]
    design, floor = _xor_design(sides, pairs), len(even) * least**2
    most = n_rows if complete else n_rows // _ROWS_PER_EDGE
    order, errors = _forward_selection(design - span @ (span.T @ design), left, floor, most)
    sizes = np.arange(len(errors))
    choices = -gammaln(sizes + 1) - gammaln(n_pairs - sizes + 1)
    criterion = n_rows * np.log(errors + floor + 1e-300) + sizes * np.log(len(even)) + 2 * choices
    chosen = np.array(order[: criterion.argmin()], np.intp)
    weights = np.linalg.lstsq(np.hstack([design[:, chosen], fixed]), even, _ROUNDING)[0]
    needed = np.flatnonzero(np.abs(weights[: len(chosen)]) > least)
    return weights[len(chosen)], pairs[chosen[needed]], weights[needed]


def _forward_selection(
    design: Floats, target: Floats, floor: float, most: int
) -> tuple[list[int], Floats]:
    """Columns in the order that lowers the squared error most, and the error at each count."""
    gram, overlaps = design.T @ design, design.T @ target
    lengths, factor = gram.diagonal().copy(), np.zeros((min(most, MAX_EDGES), len(gram)))
    order: list[int] = []
    errors = [float(target @ target)]
    while len(order) < len(factor) and errors[-1] > floor and (lengths > _ROUNDING).any():
        gains = np.where(lengths > _ROUNDING, overlaps**2 / np.maximum(lengths, _ROUNDING), -1)
        best = int(gains.argmax())
        row = (gram[best] - factor[:, best] @ factor) / np.sqrt(lengths[best])
        overlaps = overlaps - row * overlaps[best] / np.sqrt(lengths[best])
        factor[len(order)], lengths = row, lengths - row**2
        order.append(best)
        errors.append(max(errors[-1] - gains[best], 0))
    return order, np.array(errors)
