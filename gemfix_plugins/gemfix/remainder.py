"""Use evaluations beyond the dense solve's capacity, in time that is linear in their number."""

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.process import Observed, Posterior
from gemfix_plugins.results.closed_form import log_binomials

_CHUNK = 512


def regress_remainder(posterior: Posterior, observed: Observed) -> tuple[Floats, Floats]:
    """Shapley values and errors: the posterior's, plus a regression of what it leaves over.

    The posterior was fitted to the head of `observed`, where it leaves nothing. The regression
    has the Shapley kernel's weights, so the sum becomes exact as the design fills up.
    """
    (signs, sizes), fitted = observed.points, len(posterior.duals)
    count, n_players = signs.shape
    left = np.zeros(count)
    for start in range(fitted, count, _CHUNK):
        rows = slice(start, start + _CHUNK)
        targets = observed.centre + observed.unit * observed.targets[rows]
        left[rows] = targets - posterior.mean(observed.points.take(rows))

    # A size that the design neglects weighs no more per row than it would in a balanced one.
    room = np.exp(np.minimum(log_binomials(n_players), 50))
    seen = np.bincount(observed.coalitions.sum(1), minlength=n_players + 1)
    shared_by = np.maximum(seen, np.minimum(room, len(observed.values) / (4 * n_players)))
    weights = 1 / (np.maximum(sizes * (n_players - sizes), 1) * shared_by[sizes])
    centred = (signs - signs.mean(1, keepdims=True)) / 2
    influence = np.linalg.pinv((centred.T * weights) @ centred, 1e-10, hermitian=True) @ centred.T
    influence *= weights
    correction = influence @ left

    unseen = observed.unseen_shares()
    variance = influence**2 @ ((left / observed.unit) ** 2 * unseen[sizes])
    kept = posterior.shapley_std * fitted / count * np.sqrt(unseen.mean())
    return posterior.shapley + correction, np.hypot(kept, observed.unit * np.sqrt(variance))
