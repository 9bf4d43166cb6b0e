"""The residual correction: evaluations beyond the dense solve's capacity, in linear time."""

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.gp import Observed, Points, Posterior
from gemfix_plugins.results.quadrature import log_binomials

_CHUNK = 512


def correct_by_residuals(posterior: Posterior, observed: Observed) -> tuple[Floats, Floats]:
    """Shapley values and errors: the posterior's, plus a regression of what it leaves over.

    The posterior was fitted to the head of `observed`, where it leaves nothing. The regression
    has the Shapley kernel's weights, so the sum becomes exact as the design fills up.
    """
    fitted, count = len(posterior.duals), len(observed.targets)
    n_players, unseen = observed.coalitions.shape[1], observed.unseen_shares()
    # A size that the design neglects weighs no more per row than it would in a balanced one.
    sizes, room = np.arange(n_players + 1), np.exp(np.minimum(log_binomials(n_players), 50))
    seen = np.bincount(observed.coalitions.sum(1), minlength=n_players + 1)
    shared_by = np.maximum(seen, np.minimum(room, len(observed.values) / (4 * n_players)))
    weights = 1 / (np.maximum(sizes * (n_players - sizes), 1) * shared_by)

    targets = observed.targets + observed.centre / observed.unit
    (gram, scatter), moments = np.zeros((2, n_players, n_players)), np.zeros(n_players)
    for rows in np.split(
        np.arange(count), [*range(_CHUNK, fitted, _CHUNK), *range(fitted, count, _CHUNK)]
    ):
        points = Points.of(observed.coalitions[rows * (1 + observed.paired)])
        centred = (points.signs - points.signs.mean(1, keepdims=True)) / 2
        weighted = centred * weights[points.sizes, None]
        gram += weighted.T @ centred
        if rows[0] >= fitted:
            left = targets[rows] - posterior.mean(points) / observed.unit
            moments += left @ weighted
            weighted *= (left * np.sqrt(unseen[points.sizes]))[:, None]
            scatter += weighted.T @ weighted

    inverse = np.linalg.pinv(gram, 1e-10, hermitian=True)
    std = observed.unit * np.sqrt(np.abs(np.sum(inverse @ scatter * inverse, axis=1)))
    kept = posterior.shapley_std * fitted / count * np.sqrt(unseen.mean())
    return posterior.shapley + observed.unit * inverse @ moments, np.hypot(kept, std)
