"""Choose the coalitions to evaluate next, by greedy A-optimal design."""

import numpy as np

from gemfix_plugins.arrays import Indices, Masks
from gemfix_plugins.gemfix.gp import tuning
from gemfix_plugins.gemfix.gp.algebra import whitener
from gemfix_plugins.gemfix.gp.observed import Points
from gemfix_plugins.gemfix.gp.prior import Prior

_LEAST_VARIANCE = 1e-5  # as a share: single precision can tell no less


def most_informative(prior: Prior, known: Masks, offered: Masks, count: int) -> Indices:
    """Those on offer that most shrink the Shapley values' total variance, a few at a time."""
    seen, candidates = Points.of(known, np.float32), Points.of(offered, np.float32)
    variances = prior.variance(candidates)
    least = _LEAST_VARIANCE * float(variances.max())
    white = whitener(prior.within(seen))
    # Each pick adds a row to `factor`, as if it had been evaluated.
    factor = np.empty((len(known) + count, len(offered)), np.float32)
    update = np.matmul(white.T, prior.between(seen, candidates), out=factor[: len(known)])
    gains, explained = prior.with_shapley(candidates), white.T @ prior.with_shapley(seen)

    chosen = np.empty(0, np.intp)
    for size in np.diff(np.linspace(0, count, min(tuning.PICKS_PER_ROUND, count) + 1).astype(int)):
        gains -= update.T @ explained
        variances -= np.einsum("nc,nc->c", update, update)
        scores = np.einsum("cj,cj->c", gains, gains) / np.maximum(variances, least)
        scores[chosen] = -1
        best, rows = np.argpartition(-scores, size - 1)[:size], len(known) + len(chosen)
        chosen = np.concatenate([chosen, best])
        if len(chosen) < count:
            left = prior.between(candidates.take(best), candidates)
            left[np.arange(size), best] += (
                prior.white_noise.variances[candidates.sizes[best]] + least
            )
            left -= factor[:rows, best].T @ factor[:rows]
            # Rounding can leave what should be a covariance with a negative eigenvalue.
            spectrum, axes = np.linalg.eigh(left[:, best])
            unit = (axes / np.sqrt(np.maximum(spectrum, least))).T
            update = np.matmul(unit, left, out=factor[rows : rows + size])
            explained = unit @ gains[best]
    return chosen
