"""Fit every part under one prior, then remove the bias that the parts have in common."""

from dataclasses import replace

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gemfix.gp import Points, Prior, tuned
from gemfix_plugins.gemfix.gp.algebra import solve_positive, whitener
from gemfix_plugins.gemfix.stratified.design import Panel
from gemfix_plugins.results.closed_form import log_binomials

_CELLS_AT_ONCE = 2**17
_DENSE_ROWS = 512
_ROWS_TO_LEARN_FROM, _CELLS_TO_LEARN_FROM = 128, 2**15
_TRUST = 0.8  # a trace of the bias costs less than the noise of removing it all


def regress(panel: Panel, traits: Floats) -> tuple[Floats, Floats]:
    """Each part's Shapley values ``(parts, players, outputs)``, and the error of their mean."""
    odd = (panel.outputs[::2] - panel.outputs[1::2]).swapaxes(0, 1) / 2
    unit = np.abs(odd).max((0, 1))
    unit[unit == 0] = 1
    odd = (odd / unit).astype(np.float32)
    dense = min(len(panel.pairs), max(_DENSE_ROWS, 2 * panel.pairs.shape[1]))
    values, misses = _fit(panel, odd, traits, dense)
    missed, variances = _shapley_of_misses(panel, misses, dense)
    return unit * (values + missed), unit * np.sqrt(np.tensordot(panel.weights**2, variances, 1))


def _fit(panel: Panel, odd: Floats, traits: Floats, dense: int) -> tuple[Floats, Floats]:
    """Each part's Shapley values from its first `dense` pairs, and its held-out error at all."""
    n_parts, count, _ = odd.shape
    first = _points(panel, slice(None), slice(dense))
    slopes = _common_slopes(first.signs, odd[:, :dense], traits.astype(np.float32))
    reach = _reach(slopes.astype(float), traits[..., 0])[:, None]
    left = odd[:, :dense] - first.signs @ slopes
    prior = _learn(panel, left, reach)

    values, misses = 2 * slopes, np.empty_like(odd)
    step = max(_CELLS_AT_ONCE // (dense * max(dense, first.width)), 1)
    for some in (slice(at, at + step) for at in range(0, n_parts, step)):
        own, seen = replace(prior, reach=reach[some]), Points(first.signs[some], first.sizes)
        white = whitener(own.within(seen))
        duals = white @ (white.mT @ left[some])
        values[some] += own.with_shapley(seen).mT @ duals
        misses[some, :dense] = duals / np.einsum("gnm,gnm->gn", white, white)[..., None]
        for rows in (slice(at, at + dense) for at in range(dense, count, dense)):
            later = _points(panel, some, rows)
            fitted = later.signs @ slopes[some] + own.between(later, seen) @ duals
            misses[some, rows] = odd[some, rows] - fitted
    return values, misses


def _points(panel: Panel, parts: slice | Indices, rows: slice) -> Points:
    return Points.of(panel.pairs[rows].take(panel.orders[parts], 1).swapaxes(0, 1), np.float32)


def _learn(panel: Panel, targets: Floats, reach: Floats) -> Prior:
    """The prior's weights, from a few parts, in which the outputs take turns."""
    n_parts, count, n_outputs = targets.shape
    rows = min(count, _ROWS_TO_LEARN_FROM)
    few = np.arange(min(_CELLS_TO_LEARN_FROM // rows**2, n_parts))
    guess = Prior.guess(True, reach[few])
    prior = tuned(guess, _points(panel, few, slice(rows)), targets[few, :rows, few % n_outputs])
    # These few may be simpler than the others, so no player is ruled out of interacting.
    return replace(prior, log_boosts=np.maximum(prior.log_boosts, prior.log_boosts.max() - 3))


def _common_slopes(signs: Floats, odd: Floats, traits: Floats) -> Floats:
    """``(parts, players, outputs)``: each player's slope as a line in its traits."""
    n_players, n_traits = traits.shape[1:]
    design = signs[:, :, None] * np.ascontiguousarray(traits.mT)[:, None]
    design = design.reshape(-1, n_traits * n_players)
    targets = odd.reshape(len(design), -1)
    gram, moments = (design.T @ design).astype(float), (design.T @ targets).astype(float)
    ridge = np.full(n_players, float(n_players))
    for _ in range(2):  # the second pass pulls players with small slopes harder to zero
        lines = solve_positive(gram + np.diag(np.tile(ridge, n_traits)), moments).astype(np.float32)
        slopes = np.einsum("gjt,tjk->gjk", traits, lines.reshape(n_traits, n_players, -1))
        noise = np.mean((targets - design @ lines) ** 2, dtype=float)
        spread = np.mean(slopes**2, axis=(0, 2), dtype=float) + 1e-100
        ridge = 3 * n_traits * noise / (spread + 0.01 * spread.mean()) + 1e-5 * len(design)
    return slopes


def _reach(slopes: Floats, present: Floats) -> Floats:
    """A player matters to a part as its own slope there and its usual one suggest."""
    squares = np.mean(slopes**2, axis=2) + 1e-100
    usual = np.sqrt(squares.mean(0))
    own = np.sqrt(present * (squares / usual**2 + 0.3))
    return (usual / usual.mean() + 0.1) * (own + 1e-6)


def _shapley_of_misses(panel: Panel, misses: Floats, dense: int) -> tuple[Floats, Floats]:
    """What each fit's errors add to its part's Shapley values, and the variance of that estimate.

    A fit shrinks every part alike, which no mean removes. But its errors on pairs that it has not
    seen are a random sample, size by size, of its errors everywhere. They give an unbiased
    correction, which is noisy for one part and precise for their mean.
    """
    pairs, n_players = panel.pairs[1:], panel.pairs.shape[1]
    sizes = pairs.sum(1)
    sides = np.where(2 * sizes == n_players, 0.5, 1)
    drawn = np.bincount(sizes)
    seen = drawn[sizes] * np.exp(-log_binomials(n_players))[sizes] / sides
    # Sizes that were drawn also stand for those that were not.
    scale = 2 * sides / drawn[sizes] * (n_players // 2) / np.count_nonzero(drawn)
    weights = (
        np.where(pairs, 1 / sizes[:, None], -1 / (n_players - sizes[:, None])) * scale[:, None]
    )
    unseen = np.maximum(1 - seen, 0)
    shares = np.where(np.arange(1, len(pairs) + 1) < dense, _TRUST * unseen, 1)
    missed = (weights.T * shares) @ misses[:, 1:]
    variances = (weights.T**2 * unseen) @ misses[:, 1:] ** 2
    if panel.noise is not None:
        gains = np.square(weights).T @ (1 - unseen) + 4 / n_players**2
        variances += gains[:, None] * panel.noise**2 / 2 / panel.weights[:, None, None]
    orders = panel.orders[..., None]
    return np.take_along_axis(missed, orders, 1), np.take_along_axis(variances, orders, 1)
