"""Fit the parts of a game together, so that each learns from the others' coalitions."""

from collections.abc import Sequence

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.process.algebra import cholesky, solve_factored, whitener
from gemfix_plugins.gemfix.process.observed import Observed, Points
from gemfix_plugins.gemfix.process.posterior import explained, standard_errors
from gemfix_plugins.gemfix.process.prior import Prior

LIKENESS = 0.65
"""The correlation between the smooth parts of two groups' games. Little depends on it."""


def pooled_shapley(
    prior: Prior, blocks: Sequence[Observed], shares: Floats
) -> tuple[Floats, Floats, list[Floats]]:
    """The Shapley values of the games' weighted mean, their errors, and each block's weights."""
    points = Points(*map(np.concatenate, zip(*(block.points for block in blocks), strict=True)))
    owners = np.repeat(np.arange(len(blocks)), [len(block.targets) for block in blocks])
    unit = max(block.unit for block in blocks)
    targets = np.concatenate([block.targets * (block.unit / unit) for block in blocks])
    gram = prior.within(points)
    np.multiply(gram, LIKENESS, out=gram, where=owners[:, None] != owners)
    factor = cholesky(gram)

    rough, own = prior.rough, shares[owners, None]
    with_shapley = prior.with_shapley(points)
    with_shapley = own * with_shapley + (1 - own) * LIKENESS * (
        with_shapley - rough.with_shapley(points)
    )
    alone, smooth = shares @ shares, prior.shapley_variance - rough.shapley_variance()
    variance = alone * prior.shapley_variance + (1 - alone) * LIKENESS * smooth

    duals, weights = solve_factored(factor, targets), solve_factored(factor, with_shapley)
    believed = np.mean(duals * targets) * (variance - explained(with_shapley, weights))
    left_out = duals / np.sum(whitener(factor) ** 2, axis=0)
    std = standard_errors(blocks, prior, believed, left_out, weights)
    return unit * targets @ weights, unit * std, np.split(weights, len(blocks))
