"""Fit every stratum under one prior, then remove the bias that the strata have in common."""

from dataclasses import replace

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gemfix.gp import Points, Prior, tuned
from gemfix_plugins.gemfix.gp.algebra import solve_positive, whitener
from gemfix_plugins.gemfix.gp.tuning import LEAST_RELEVANCE
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.design import StratifiedSample
from gemfix_plugins.results.closed_form import log_binomials

_CELLS_AT_ONCE = 2**17


def regress(sample: StratifiedSample, covariates: Floats) -> tuple[Floats, Floats]:
    """Each stratum's Shapley values ``(strata, players, outputs)``, and the error of their mean."""
    odd = (sample.outputs[::2] - sample.outputs[1::2]).swapaxes(0, 1) / 2
    unit = np.abs(odd).max((0, 1))
    unit[unit == 0] = 1
    odd = (odd / unit).astype(np.float32)
    dense = min(len(sample.pairs), max(tuning.DENSE_ROWS, 2 * sample.pairs.shape[1]))
    values, residuals = _fit(sample, odd, covariates, dense)
    correction, variances = debias(sample, residuals, dense)
    return unit * (values + correction), unit * np.sqrt(
        np.tensordot(sample.weights**2, variances, 1)
    )


def _fit(
    sample: StratifiedSample, odd: Floats, covariates: Floats, dense: int
) -> tuple[Floats, Floats]:
    """Each stratum's Shapley values from its first `dense` pairs, and its residuals."""
    n_strata, count, _ = odd.shape
    first = _points(sample, slice(None), slice(dense))
    slopes = _common_slopes(first.signs, odd[:, :dense], covariates.astype(np.float32))
    relevance = _relevance(slopes.astype(float), covariates[..., 0])[:, None]
    left = odd[:, :dense] - first.signs @ slopes
    prior = _learn(sample, left, relevance)

    values, residuals = 2 * slopes, np.empty_like(odd)
    step = max(_CELLS_AT_ONCE // (dense * max(dense, first.width)), 1)
    for some in (slice(at, at + step) for at in range(0, n_strata, step)):
        own, seen = (
            replace(prior, relevance=relevance[some]),
            Points(first.signs[some], first.sizes),
        )
        white = whitener(own.within(seen))
        duals = white @ (white.mT @ left[some])
        values[some] += own.with_shapley(seen).mT @ duals
        residuals[some, :dense] = duals / np.einsum("gnm,gnm->gn", white, white)[..., None]
        for rows in (slice(at, at + dense) for at in range(dense, count, dense)):
            later = _points(sample, some, rows)
            fitted = later.signs @ slopes[some] + own.between(later, seen) @ duals
            residuals[some, rows] = odd[some, rows] - fitted
    return values, residuals


def _points(sample: StratifiedSample, strata: slice | Indices, rows: slice) -> Points:
    return Points.of(sample.pairs[rows].take(sample.orders[strata], 1).swapaxes(0, 1), np.float32)


def _learn(sample: StratifiedSample, targets: Floats, relevance: Floats) -> Prior:
    """The prior's weights, from a few strata, in which the outputs take turns."""
    n_strata, count, n_outputs = targets.shape
    rows = min(count, tuning.LEARNING_ROWS)
    few = np.arange(min(tuning.LEARNING_CELLS // rows**2, n_strata))
    guess = Prior.guess(True, relevance[few])
    prior = tuned(guess, _points(sample, few, slice(rows)), targets[few, :rows, few % n_outputs])
    # These few may be simpler than the others, so no player is ruled out of interacting.
    return replace(
        prior,
        log_interaction_scales=np.maximum(
            prior.log_interaction_scales,
            prior.log_interaction_scales.max() - tuning.INTERACTION_RANGE,
        ),
    )


def _common_slopes(signs: Floats, odd: Floats, covariates: Floats) -> Floats:
    """``(strata, players, outputs)``: each player's slope as a line in its covariates."""
    n_players, n_covariates = covariates.shape[1:]
    design = signs[:, :, None] * np.ascontiguousarray(covariates.mT)[:, None]
    design = design.reshape(-1, n_covariates * n_players)
    targets = odd.reshape(len(design), -1)
    gram, moments = (design.T @ design).astype(float), (design.T @ targets).astype(float)
    ridge = np.full(n_players, float(n_players))
    for _ in range(2):  # the second pass pulls players with small slopes harder to zero
        lines = solve_positive(gram + np.diag(np.tile(ridge, n_covariates)), moments).astype(
            np.float32
        )
        slopes = np.einsum("gjt,tjk->gjk", covariates, lines.reshape(n_covariates, n_players, -1))
        noise = np.mean((targets - design @ lines) ** 2, dtype=float)
        squares = np.mean(slopes**2, axis=(0, 2), dtype=float) + 1e-100
        squares += tuning.SLOPE_FLOOR * squares.mean()
        ridge = tuning.SLOPE_SHRINKAGE * n_covariates * noise / squares + 1e-5 * len(design)
    return slopes


def _relevance(slopes: Floats, present: Floats) -> Floats:
    """A player matters to a stratum as its own slope there and its usual one suggest."""
    squares = np.mean(slopes**2, axis=2) + 1e-100
    usual = np.sqrt(squares.mean(0))
    own = np.sqrt(present * (squares / usual**2 + tuning.SHARED_RELEVANCE))
    return (usual / usual.mean() + LEAST_RELEVANCE) * (own + 1e-6)


def debias(sample: StratifiedSample, residuals: Floats, dense: int) -> tuple[Floats, Floats]:
    """Horvitz-Thompson estimate of the residuals' Shapley values, and its variance.

    A fit shrinks every stratum alike, which no mean removes. But its leave-one-out
    residuals are a random sample, size by size, of its errors everywhere. They give an unbiased
    correction, which is noisy for one stratum and precise for their mean.
    """
    pairs, n_players = sample.pairs[1:], sample.pairs.shape[1]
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
    shares = np.where(np.arange(1, len(pairs) + 1) < dense, tuning.DEBIASED_SHARE * unseen, 1)
    correction = (weights.T * shares) @ residuals[:, 1:]
    variances = (weights.T**2 * unseen) @ residuals[:, 1:] ** 2
    if sample.noise is not None:
        gains = np.square(weights).T @ (1 - unseen) + 4 / n_players**2
        variances += gains[:, None] * sample.noise**2 / 2 / sample.weights[:, None, None]
    orders = sample.orders[..., None]
    return np.take_along_axis(correction, orders, 1), np.take_along_axis(variances, orders, 1)
