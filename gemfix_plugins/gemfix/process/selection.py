"""Choose the coalitions to evaluate next."""

import numpy as np

from gemfix_plugins.arrays import Indices
from gemfix_plugins.gemfix.process.algebra import cholesky, whitener
from gemfix_plugins.gemfix.process.observed import Points
from gemfix_plugins.gemfix.process.prior import JITTER, Prior

STEPS = 20
_CHUNK = 96


def most_informative(prior: Prior, seen: Points, candidates: Points, count: int) -> Indices:
    """The candidates that most shrink the Shapley values' total variance, a few at a time."""
    white = whitener(cholesky(prior.within(seen)))
    known = white @ prior.between(seen, candidates)
    gains = prior.with_shapley(candidates) - known.T @ (white @ prior.with_shapley(seen))
    chunks = (candidates.take(slice(at, at + _CHUNK)) for at in range(0, len(gains), _CHUNK))
    variances = np.concatenate([prior.within(chunk).diagonal() for chunk in chunks])
    variances -= np.einsum("nc,nc->c", known, known)

    # Each pick adds a row to `known`, as if it had been evaluated.
    known, chosen = np.vstack([known, np.empty((count, len(gains)))]), np.empty(0, np.intp)
    for size in np.diff(np.linspace(0, count, min(STEPS, count) + 1).astype(int)):
        scores = np.einsum("cj,cj->c", gains, gains) / np.maximum(variances, JITTER)
        scores[chosen] = -1
        best, rows = np.argpartition(-scores, size - 1)[:size], len(white) + len(chosen)
        left = prior.between(candidates.take(best), candidates)
        left[np.arange(size), best] += prior.rough.variances[candidates.sizes[best]]
        left -= known[:rows, best].T @ known[:rows]
        unit = whitener(cholesky(left[:, best]))
        known[rows : rows + size] = update = unit @ left
        gains -= update.T @ (unit @ gains[best])
        variances -= np.einsum("nc,nc->c", update, update)
        chosen = np.concatenate([chosen, best])
    return chosen
