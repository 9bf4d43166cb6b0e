"""The whole fitted game of one output and the terms worth listing, worked out on first use."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gemfix_plugins.games.coalitions import subsets_of
from gemfix_plugins.gemfix import tuning
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.gp import Contrasts, Posterior, capacity, learn, pilot_estimates
from gemfix_plugins.gemfix.listing import (
    beyond_steps,
    candidates,
    members,
    rounding_in_terms,
    significant,
    standing_out,
)
from gemfix_plugins.gemfix.sparse import SEARCHED_ROWS, SparseModel, find_terms
from gemfix_plugins.results import Fit, KnownFit, Term
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum, PointSum
from gemfix_plugins.results.interactions import FittedGame


def fit_of(known: Evaluations) -> Fit:
    return TableFit(known) if known.complete else SampleFit(known)


@dataclass(frozen=True, eq=False)
class TableFit:
    """Every coalition is known, and so is every coefficient; what remains is which to list."""

    table: Evaluations

    @property
    def game(self) -> ClosedForm:
        values = self.table.values - self.table.values[0]
        return ClosedForm(self.table.n_players, (PointSum(self.table.coalitions, values),))

    @cached_property
    def terms(self) -> list[Term]:
        bits = 2 ** np.arange(self.table.n_players)
        table = self.table.take(np.argsort(self.table.coalitions @ bits))
        coefficients = table.values.copy()
        for bit in bits:
            halves = coefficients.reshape(-1, 2, bit)
            halves[:, 1] -= halves[:, 0]
        orders = table.coalitions.sum(1)
        real = (orders > 1) & (np.abs(coefficients) > rounding_in_terms(table.values, orders))
        places = np.flatnonzero(real)
        if len(places) > tuning.FEW_TERMS:
            places = find_terms(table.coalitions, table.values).terms @ bits
        terms = []
        for place in places[real[places]]:
            players = members(table.coalitions[place])
            subsets, contrast = subsets_of(players, table.n_players)
            std = table.take(subsets @ bits).standard_error(contrast[:, None])[0]
            terms.append(Term(players, float(coefficients[place]), float(std)))
        return significant(terms, table.values)


class LazyFit(ABC):
    """A fit that is worked out on first use."""

    @abstractmethod
    def _fit(self) -> KnownFit: ...

    @cached_property
    def _known(self) -> KnownFit:
        return self._fit()

    @property
    def game(self) -> FittedGame:
        return self._known.game

    @property
    def terms(self) -> Sequence[Term]:
        return self._known.terms


@dataclass(frozen=True, eq=False)
class SampleFit(LazyFit):
    """From some of a game's coalitions."""

    sample: Evaluations

    def _fit(self) -> KnownFit:
        sample = self.sample.take(slice(SEARCHED_ROWS))
        model = find_terms(sample.coalitions, sample.values)
        if model.exact:
            return _sparse_fit(sample, model)
        observed = sample.observed(whole=True).head(capacity(sample.n_players))
        prior = learn(observed, pilot_estimates(observed), [standing_out(model, observed.unit)])
        posterior = Posterior(prior, observed)
        # Many terms can make a smooth game look sparse and noisy; the process then predicts better.
        smooth = (
            observed.unit * posterior.loo_residuals.std()
            < tuning.SMOOTH_ERROR_RATIO * model.residual_std
        )
        if not (smooth or model.dense) and (model.terms.sum(1) > 1).any():
            return _sparse_fit(sample, model)

        # A sparse fit's weights also stand in for the terms that it left out, so use the process's.
        game = ClosedForm(sample.n_players, tuple(posterior.parts()))
        if not (sets := candidates(model, game if smooth else None)):
            return KnownFit(game, [])
        means, errors, weights = posterior.mobius(Contrasts(prior, sets))
        terms = map(
            Term, sets, means.tolist(), np.hypot(errors, sample.standard_error(weights)).tolist()
        )
        return KnownFit(game, significant(beyond_steps(terms, sample.values), sample.values))


def _sparse_fit(sample: Evaluations, model: SparseModel) -> KnownFit:
    """The model leaves nothing, or only noise, so its weights are the Möbius coefficients."""
    game, std = MobiusSum(model.terms, model.weights), model.std
    if sample.errors is not None:
        design = np.c_[game.inside(sample.coalitions), np.ones(len(sample.values))]
        std = np.hypot(std, sample.standard_error(np.linalg.pinv(design)[:-1].T))
    terms = map(Term, map(members, model.terms), model.weights.tolist(), std.tolist())
    return KnownFit(ClosedForm(sample.n_players, (game,)), significant(terms, sample.values))
