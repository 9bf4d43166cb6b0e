"""Choose the coalitions to evaluate next, by greedy A-optimal design."""

import numpy as np
from scipy.linalg.blas import sger

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.gemfix.gp import tuning
from gemfix_plugins.gemfix.gp.algebra import whitener
from gemfix_plugins.gemfix.gp.observed import Points
from gemfix_plugins.gemfix.gp.prior import Prior

_LEAST_VARIANCE = 1e-5  # as a share: single precision can tell no less
_MOST_ROUNDING = 10  # times that: how far below zero a variance may fall


def most_informative(prior: Prior, known: Masks, offered: Masks, count: int) -> Indices:
    """Those on offer that most shrink the Shapley values' total variance."""
    both = Points.of(np.vstack([known, offered]), np.float32)
    seen, candidates = both.take(slice(len(known))), both.take(slice(len(known), None))
    variances = prior.variance(candidates)
    least = _LEAST_VARIANCE * float(variances.max())
    white = whitener(prior.within(seen))
    explained = white.T @ prior.between(seen, candidates)
    of_seen, gains = np.split(prior.with_shapley(both), [len(known)])
    gains -= explained.T @ (white.T @ of_seen)
    variances -= np.einsum("nc,nc->c", explained, explained)

    # Only a shortlist has its posterior covariance worked out.
    length = max(int(tuning.SHORTLIST_PER_PICK * count), tuning.SHORTEST_LIST)
    short = np.argsort(-_scores(gains, variances, least))[:length]
    covariance = prior.within(candidates.take(short)) - explained[:, short].T @ explained[:, short]
    return short[_greedy(covariance, gains[short], count, least)]


def _scores(gains: Floats, variances: Floats, least: float) -> Floats:
    return np.vecdot(gains, gains) / np.maximum(variances, least)


def _greedy(covariance: Floats, gains: Floats, count: int, least: float) -> Indices:
    """A pivoted Cholesky factorisation: each pick is conditioned on as if it had been evaluated.

    `gains` are the candidates' covariances with the Shapley values.
    """
    variances, chosen = covariance.diagonal().copy(), np.empty(count, np.intp)
    factor, taken = np.empty((count, len(variances)), np.float32), np.zeros_like(variances)
    for step, column in enumerate(factor):
        chosen[step] = best = (_scores(gains, variances, least) + taken).argmax()
        taken[best], scale = -np.inf, (max(variances[best], 0) + least) ** -0.5
        column[:] = (covariance[best] - factor[:step, best] @ factor[:step]) * scale
        # Past the matrix's rank only rounding is left, which would grow with every step.
        if (column * column > variances + _MOST_ROUNDING * least).any():
            column[:] = 0
            continue
        gains = sger(-scale, gains[best].copy(), column, a=gains.T, overwrite_a=True).T
        variances -= column * column
    return chosen
