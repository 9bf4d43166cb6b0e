"""Choose the coalitions to evaluate next."""

import numpy as np
from scipy.linalg import blas

from gemfix_plugins.gemfix.process.algebra import cholesky, whitener
from gemfix_plugins.gemfix.process.observed import Points
from gemfix_plugins.gemfix.process.prior import JITTER, Prior


def most_informative(prior: Prior, seen: Points, candidates: Points, count: int) -> list[int]:
    """Pick, one at a time, the candidate that most shrinks the Shapley values' total variance."""
    white = whitener(cholesky(prior.within(seen)))
    known = white @ prior.between(seen, candidates)
    covariance = prior.within(candidates)
    covariance -= known.T @ known
    gains = (prior.with_shapley(candidates) - known.T @ (white @ prior.with_shapley(seen))).T
    variances, reach = covariance.diagonal().copy(), np.einsum("jc,jc->c", gains, gains)
    updates, chosen = np.zeros((count, len(variances))), []
    for step in range(count):
        best = int((reach / np.maximum(variances, JITTER)).argmax())
        chosen.append(best)
        unit = max(variances[best], JITTER) ** -0.5
        updates[step] = update = (covariance[best] - updates[:step, best] @ updates[:step]) * unit
        gain = gains[:, best] * unit
        reach += update * (update * (gain @ gain) - 2 * (gain @ gains))
        gains = blas.dger(-1, gain, update, a=gains, overwrite_a=True)
        variances -= update * update
        reach[best] = -np.inf
    return chosen
