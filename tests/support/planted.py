"""Results built from known Möbius coefficients, with no estimator involved."""

import numpy as np

from gemfix_plugins.results import KnownFit, Result, Term
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum


def planted_result(singles, terms=None, *, unlisted=None, **fields):
    """`terms` and `unlisted` map tuples of players to coefficients; only `terms` are listed."""
    d, terms = len(singles), terms or {}
    everything = {(player,): value for player, value in enumerate(singles)}
    everything |= terms | (unlisted or {})
    masks, values = np.zeros((len(everything), d), bool), np.zeros(d)
    for mask, (players, value) in zip(masks, everything.items(), strict=True):
        mask[list(players)] = True
        values[list(players)] += value / len(players)
    game = ClosedForm(d, (MobiusSum(masks, np.array(list(everything.values()), float)),))
    fit = KnownFit(game, [Term(players, value, 0.05) for players, value in terms.items()])
    defaults = {"values": values, "base_value": 10.0, "evaluations": 64, "algorithm": "planted"}
    return Result(**defaults | fields, fits=(fit,))


def random_result(d, n_terms, seed=0, **fields):
    rng = np.random.default_rng(seed)
    orders = rng.choice([2, 2, 2, 3, 4], n_terms)
    sets = [tuple(sorted(rng.choice(d, order, replace=False).tolist())) for order in orders]
    terms = dict(zip(sets, rng.normal(size=n_terms), strict=True))
    return planted_result(rng.normal(size=d), terms, **fields)
