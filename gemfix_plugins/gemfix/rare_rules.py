"""Error bars for rules that hold on few coalitions, such as a deep leaf of a tree.

A variance taken from residuals cannot see a rule that held once, or never. By the rule of three,
such a rule can still hold on a few in every n coalitions, and then moves each of its players'
values by a few times its height over n. So the error bars gain that much, like the range term of
an empirical Bernstein bound. What is left to judge is how high a rule the game may have.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix import tuning
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.gp import Posterior
from gemfix_plugins.gemfix.sparse import SparseModel, recurring_share, rounding_error
from gemfix_plugins.results.quadrature import log_binomials


def miss_chance(coalitions: Masks) -> float:
    """The chance that a rule of ordinary length holds on none of them, or zero if it is slight."""
    n_players = coalitions.shape[1]
    length = min(tuning.ORDINARY_RULE_LENGTH, n_players)
    log_seen = np.log(np.bincount(coalitions.sum(1), minlength=n_players + 1) + 1e-300)
    log_shares, log_ways = log_seen - log_binomials(n_players), log_binomials(n_players - length)
    # On how many it is expected to hold, by how many of its players it needs present.
    hits = np.exp(sliding_window_view(log_shares, len(log_ways)) + log_ways).sum(1).min()
    return float(np.exp(-hits)) if hits < tuning.EXPOSING_HITS else 0.0


def beside_exact_fit(known: Evaluations, largest_effect: float) -> float:
    """The standard error of a fit that reproduces every evaluation."""
    members = min(tuning.ORDINARY_RULE_LENGTH / known.n_players, 1)
    chance = members * miss_chance(known.coalitions)
    return _over_evaluations(known, tuning.EFFECT_FACTOR * largest_effect * chance**0.5)


def beside_symmetry(known: Evaluations) -> float:
    """The same for values that follow size, as those of a vote with unequal weights can seem to."""
    height = tuning.STEP_FACTOR * _largest_step(known) * (miss_chance(known.coalitions) > 0)
    return _over_evaluations(known, height)


def beside_posterior(known: Evaluations, posterior: Posterior, rules: SparseModel | None) -> float:
    """What a Gaussian process's own standard errors leave out, judged by its worst surprise."""
    unit, unseen = posterior.observed.unit, posterior.observed.unseen_shares()
    surprise = unit * np.abs(posterior.loo_residuals * unseen[posterior.points.sizes] ** 0.5).max()
    if rules and rules.perfect:
        # They fit perfectly without proof, so the residuals are silent and any rule may be wrong.
        surprise = max(surprise, np.abs(rules.weights[rules.orders > 1]).max(initial=0))
    members = min(tuning.SURPRISED_PLAYERS / known.n_players, 1)
    heights = [tuning.SURPRISE_FACTOR * surprise * members**0.5]
    if posterior.prior.link:
        # An index fitted to these same values hides its errors from leave-one-out residuals.
        scarcity = min(known.n_players / len(known.values), 1)
        heights.append(tuning.INDEX_FACTOR * unit * posterior.index_errors.largest * scarcity)
        if recurring_share(known.values, rounding_error(known.values)) > tuning.STEPPED_SHARE:
            heights.append(tuning.STEP_FACTOR * _largest_step(known))
    return _over_evaluations(known, max(heights))


def _unseen(known: Evaluations) -> Floats:
    """For each evaluation, the share of the coalitions of its size that were not evaluated."""
    return known.observed().unseen_shares()[known.coalitions.sum(1)]


def _largest_step(known: Evaluations) -> float:
    """The widest gap between the values, at sizes that have coalitions left to see."""
    return np.diff(np.sort(known.values[_unseen(known) > 1e-6])).max(initial=0)


def _over_evaluations(known: Evaluations, height: float) -> float:
    return float(height * np.sqrt(_unseen(known).mean()) / len(known.values))
