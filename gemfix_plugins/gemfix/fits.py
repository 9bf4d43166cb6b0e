"""The whole fitted game of one output and the terms worth listing, worked out on first use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.coalitions import subsets_of
from gemfix_plugins.gemfix import fit_errors, rare_rules, tuning
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.gp import Contrasts, Posterior, capacity, learn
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
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum, PointSum, SizeSum
from gemfix_plugins.results.errors import FitErrors
from gemfix_plugins.results.interactions import FittedGame


def fit_of(known: Evaluations, values: Floats, searched: SparseModel | None) -> Fit:
    return TableFit(known) if known.complete else SampleFit(known, values, searched)


def with_shapley_values(game: ClosedForm, values: Floats) -> ClosedForm:
    """`game` with its main effects moved to give these values. No interaction changes."""
    shifts = values - sum(part.shapley() for part in game.parts)
    main_effects = SizeSum(np.zeros(len(values) + 1), np.ones((len(values) + 1, 1)), shifts[None])
    return ClosedForm(game.n_players, (*game.parts, main_effects))


@dataclass(frozen=True, eq=False)
class TableFit:
    """Every coalition is known, and so is every coefficient; what remains is which to list."""

    table: Evaluations

    @property
    def game(self) -> ClosedForm:
        values = self.table.values - self.table.values[0]
        return ClosedForm(self.table.n_players, (PointSum(self.table.coalitions, values),))

    @property
    def errors(self) -> FitErrors:
        return fit_errors.of_exact_fit(self.table, 0.0)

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
        return significant(terms, table.values, noisy=table.noise is not None)


@dataclass(frozen=True, eq=False)
class SampleFit:
    """From some of a game's coalitions. It takes over the solver's `values` and its search."""

    sample: Evaluations
    values: Floats
    searched: SparseModel | None

    @property
    def game(self) -> FittedGame:
        return self._known.game

    @property
    def terms(self) -> Sequence[Term]:
        return self._known.terms

    @cached_property
    def _known(self) -> KnownFit:
        game, terms, _ = self._found
        listed = significant(terms, self.sample.values, noisy=self.sample.noise is not None)
        return KnownFit(with_shapley_values(game, self.values), listed)

    @cached_property
    def errors(self) -> FitErrors:
        return self._found[2]()

    @cached_property
    def _found(self) -> tuple[ClosedForm, list[Term], Callable[[], FitErrors]]:
        """The game, its terms, and the way to its errors, which take a further dense solve."""
        sample = self.sample.take(slice(SEARCHED_ROWS))
        model = self.searched
        if not (model and model.exact):
            model = find_terms(sample.coalitions, sample.values, model)
        if model.exact:
            unseen = rare_rules.beside_exact_fit(self.sample, np.abs(model.weights).max(initial=0))
            floor = float(np.hypot(unseen, rounding_in_terms(sample.values, 2)))
            return *_sparse_fit(sample, model), partial(fit_errors.of_exact_fit, sample, floor)
        observed = sample.observed(whole=True).head(capacity(sample.n_players))
        prior = learn(observed, self.values, [standing_out(model, observed.unit)])
        posterior = Posterior(prior, observed)
        unknown = fit_errors.of_posterior(posterior, sample)
        # Many terms can make a smooth game look sparse and noisy; the process then predicts better.
        error = observed.unit * posterior.loo_residuals.std()
        smooth = error < tuning.SMOOTH_ERROR_RATIO * model.residual_std
        if not (smooth or model.dense) and (model.terms.sum(1) > 1).any():
            return *_sparse_fit(sample, model), unknown

        # A sparse fit's weights also stand in for the terms that it left out, so use the process's.
        game = ClosedForm(sample.n_players, tuple(posterior.parts()))
        if not (sets := candidates(model, game if smooth else None)):
            return game, [], unknown
        means, errors, weights = posterior.mobius(Contrasts(prior, sets))
        std = np.hypot(errors, sample.standard_error(weights))
        terms = map(Term, sets, means.tolist(), std.tolist())
        return game, beyond_steps(terms, sample.values), unknown


def _sparse_fit(sample: Evaluations, model: SparseModel) -> tuple[ClosedForm, list[Term]]:
    """The model leaves nothing, or only noise, so its weights are the Möbius coefficients."""
    game, std = MobiusSum(model.terms, model.weights), model.std
    if sample.uncertain:
        design = np.c_[game.inside(sample.coalitions), np.ones(len(sample.values))]
        std = np.maximum(std, sample.standard_error(np.linalg.pinv(design)[:-1].T))
    terms = map(Term, map(members, model.terms), model.weights.tolist(), std.tolist())
    return ClosedForm(sample.n_players, (game,)), list(terms)
