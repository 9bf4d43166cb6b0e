"""GBEx on a plain game: a present and an absent node per player, fitted on sampled coalitions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln
from sklearn.linear_model import RidgeCV

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.coalitions import all_coalitions, draw_pairs, pair_keys, row_keys
from gemfix_plugins.gbex.explanations import known_fit, share_residual
from gemfix_plugins.gbex.holdout import hold_out, r_squared
from gemfix_plugins.gbex.paper import fit_paper
from gemfix_plugins.results import Result
from gemfix_plugins.threads import one_blas_thread

MAX_EDGES = 150
_MAX_CANDIDATES = 1000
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
        surrogate = fitted.anchored(np.zeros((count, 1)))
        nodes = np.array([node[1] for node in surrogate.nodes])
        edges = np.array([table[1, 1] for table in surrogate.tables])
        return cls(surrogate.base, nodes, surrogate.pairs, edges)

    def __call__(self, coalitions: Masks) -> Floats:
        both = coalitions[:, self.pairs[:, 0]] & coalitions[:, self.pairs[:, 1]]
        return self.base + coalitions @ self.nodes + both @ self.edges

    def shapley(self) -> Floats:
        return self.nodes + _halves(self.pairs, self.edges, len(self.nodes))


Fitter = Callable[[Masks, Floats], Quadratic]


def solve_masks(game: Game, budget: int, seed: int, fit: Fitter) -> Result:
    rng, active = np.random.default_rng(seed), np.flatnonzero(game.active)
    coalitions = _design(game, budget, rng)
    everyone = np.ones((len(coalitions), game.n_players), bool)
    everyone[:, active] = coalitions
    outputs = game(everyone)
    values, nodes = np.zeros((2, game.n_players, outputs.shape[1]))
    residual, fidelity, fits = np.zeros(outputs.shape[1]), np.ones(outputs.shape[1]), []
    for at, output in enumerate(outputs.T):
        if not len(active):
            fits.append(known_fit(np.zeros(0), []))
            continue
        with one_blas_thread():
            surrogate = fit(coalitions, output)
            fidelity[at] = _fidelity(surrogate, fit, coalitions, output, seed)
        shapley = surrogate.shapley()
        residual[at] = output[1] - output[0] - shapley.sum()
        share_residual(shapley[:, None], residual[[at]], np.ones(len(active)))
        values[active, at], nodes[active, at] = shapley, surrogate.nodes
        edges = zip(map(tuple, surrogate.pairs.tolist()), surrogate.edges.tolist(), strict=True)
        fits.append(known_fit(surrogate.nodes, edges))
    return game.result(
        values=values,
        base_value=outputs[0],
        node_values=nodes,
        residual=residual,
        fidelity=fidelity,
        evaluations=len(coalitions),
        algorithm="gbex",
        fits=tuple(fits),
        active=tuple(active.tolist()),
    )


def _design(game: Game, budget: int, rng: np.random.Generator) -> Masks:
    """Distinct coalitions of the active players: the empty one, the full one, then the rest."""
    count = int(game.active.sum())
    if not count:
        return np.zeros((1, 0), bool)
    if 2**count <= budget:
        inner = all_coalitions(count)
    elif (proposed := game.propose(budget - 2, rng)) is not None:
        inner = proposed[:, game.active]
    else:
        half = draw_pairs(count, budget // 2 - 1, rng)
        inner = np.vstack([half, ~half])
    design = np.vstack([np.zeros(count, bool), np.ones(count, bool), inner])
    return design[np.sort(np.unique(row_keys(design), return_index=True)[1])]


def _fidelity(
    surrogate: Quadratic, fit: Fitter, coalitions: Masks, values: Floats, seed: int
) -> float:
    """R² over the whole game if it is all known, else of a second fit on coalitions it lacks."""
    held = np.ones(len(coalitions), bool)
    if len(coalitions) < 2 ** coalitions.shape[1]:
        groups = np.unique(pair_keys(coalitions), return_inverse=True)[1]
        held = hold_out(groups, np.random.default_rng(seed)) & (groups != groups[0])
        surrogate = fit(coalitions[~held], values[~held])
    return r_squared(values[held, None], surrogate(coalitions[held])[:, None]).item()


def fit_sparse(coalitions: Masks, values: Floats) -> Quadratic:
    """The Shapley-weighted fit through the first two coalitions, the empty and the full one.

    An edge is half an effect on each of its players, less half when they part. The first changes
    sign between a coalition and its complement and the second does not, so each is fitted alone.
    """
    count, inner = coalitions.shape[1], coalitions[2:]
    shapley = np.full(count, (values[1] - values[0]) / count)
    if not len(inner):
        return Quadratic(values[0], shapley, np.zeros((0, 2), np.intp), np.zeros(0))
    rest = values[2:] - values[0] - inner @ shapley
    complete = len(coalitions) == 2**count
    slopes = _fit_slopes(inner, rest, complete)
    pairs, edges = _fit_edges(inner, rest - inner @ slopes, np.ptp(values), complete)
    shapley += _fit_slopes(inner, rest - _parted(inner, pairs) @ edges, complete)
    return Quadratic(values[0], shapley - _halves(pairs, edges, count), pairs, edges)


def _halves(pairs: Indices, edges: Floats, count: int) -> Floats:
    return np.bincount(pairs.ravel(), np.repeat(edges / 2, 2), count)


def _parted(coalitions: Masks, pairs: Indices) -> Floats:
    return (coalitions[:, pairs[:, 0]] ^ coalitions[:, pairs[:, 1]]) / -2


def _fold(coalitions: Masks, values: Floats, sign: int) -> tuple[Masks, Floats]:
    """Each coalition's value averaged with `sign` times its complement's, where that is known."""
    flipped = coalitions[:, 0]
    _, firsts, groups = np.unique(pair_keys(coalitions), return_index=True, return_inverse=True)
    means = np.bincount(groups, np.where(flipped, sign * values, values)) / np.bincount(groups)
    return (coalitions ^ flipped[:, None])[firsts], means


def _fit_slopes(coalitions: Masks, values: Floats, complete: bool) -> Floats:
    """Effects that add up to zero, under Shapley's weights."""
    coalitions, odd = _fold(coalitions, values, -1)
    count, sizes = coalitions.shape[1], coalitions.sum(1)
    sides = np.minimum(sizes, count - sizes)
    weights = (1 + (2 * sides < count)) / (sides * (count - sides) * np.bincount(sides)[sides])
    roots = np.sqrt(weights / weights.mean())
    design = (coalitions - sizes[:, None] / count) * roots[:, None]
    if complete or len(odd) < count:
        slopes = np.linalg.lstsq(design, odd * roots, _ROUNDING)[0]
    else:
        ridge = RidgeCV(_RIDGES * len(odd), fit_intercept=False, gcv_mode="svd")
        slopes = ridge.fit(design, odd * roots).coef_
    return slopes - slopes.mean()


def _fit_edges(
    coalitions: Masks, values: Floats, span: float, complete: bool
) -> tuple[Indices, Floats]:
    """Add the most useful edge in turn, and stop where the extended BIC is lowest."""
    coalitions, even = _fold(coalitions, values, 1)
    signs = 2.0 * coalitions - 1
    pairs = np.column_stack(np.triu_indices(coalitions.shape[1], 1))
    n_pairs, n_rows = len(pairs), len(even)
    promise = np.abs((signs.T * (even - even.mean())) @ signs)[*pairs.T]
    pairs = pairs[np.argsort(-promise, kind="stable")[:_MAX_CANDIDATES]]
    design, floor = _parted(coalitions, pairs), n_rows * (_ROUNDING * span) ** 2
    order, errors = _forward_selection(design, even, floor, n_rows // (1 if complete else 2))
    sizes = np.arange(len(errors))
    choices = -gammaln(sizes + 1) - gammaln(n_pairs - sizes + 1)
    criterion = n_rows * np.log(errors + floor + 1e-300) + sizes * np.log(n_rows) + 2 * choices
    chosen = np.array(order[: criterion.argmin()], np.intp)
    edges = np.linalg.lstsq(design[:, chosen], even)[0]
    needed = np.abs(edges) > _ROUNDING * span
    return pairs[chosen[needed]], edges[needed]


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
