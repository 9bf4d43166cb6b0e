"""Measure listed terms outright, from the values of all their subsets."""

import numpy as np

from gemfix_plugins.games import Game
from gemfix_plugins.games.coalitions import as_masks, row_keys, subsets_of
from gemfix_plugins.gemfix import tuning
from gemfix_plugins.gemfix.estimates import Answer
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.fits import with_shapley_values
from gemfix_plugins.gemfix.listing import significant
from gemfix_plugins.results import Fit, KnownFit, Term
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum
from gemfix_plugins.results.interactions import errors_of
from gemfix_plugins.threads import one_blas_thread


def confirm(game: Game, answer: Answer) -> tuple[list[Fit], int]:
    """The fits with measured coefficients, and how many evaluations beyond the answer's that took.

    A term that measures zero is dropped. One past the highest order keeps its estimate.
    """
    fits, known, n_players = answer.fits, answer.known, int(game.active.sum())
    with one_blas_thread():
        listed = {term.players for fit in fits for term in fit.terms}
    subsets = {
        players: subsets_of(players, n_players)
        for players in sorted(listed)
        if len(players) <= tuning.HIGHEST_CONFIRMED_ORDER
    }
    if not subsets:
        return list(fits), 0
    needed = np.unique(np.vstack([coalitions for coalitions, _ in subsets.values()]), axis=0)
    if known is None:
        new, known = needed, Evaluations.of(game, needed)
    elif len(new := needed[~np.isin(row_keys(needed), row_keys(known.coalitions))]):
        known = known.joined(Evaluations.of(game, new))
    known = known.take(np.argsort(row_keys(known.coalitions)))
    keys = row_keys(known.coalitions)

    def measure(players: tuple[int, ...], output: int) -> Term:
        coalitions, contrast = subsets[players]
        rows = known.take(np.searchsorted(keys, row_keys(coalitions))).output(output)
        return Term(
            players, float(contrast @ rows.values), float(rows.standard_error(contrast[:, None])[0])
        )

    confirmed: list[Fit] = []
    for output, fit in enumerate(fits):
        terms = [measure(t.players, output) if t.players in subsets else t for t in fit.terms]
        members = as_masks([term.players for term in terms], n_players)
        changes = np.array(
            [new.value - old.value for new, old in zip(terms, fit.terms, strict=True)]
        )
        form = ClosedForm(n_players, (*fit.game.parts, MobiusSum(members, changes)))
        kept = significant(terms, known.outputs[:, output], noisy=game.noise is not None)
        form = with_shapley_values(form, answer.values[:, output])
        confirmed.append(KnownFit(form, kept, errors_of(fit)))
    return confirmed, len(new)
