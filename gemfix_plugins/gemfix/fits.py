"""The whole fitted game of one output and the terms worth listing, worked out on first use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import subsets_of
from gemfix_plugins.gemfix.evaluations import Evaluations, for_all
from gemfix_plugins.gemfix.process import Posterior, Terms, capacity, learn
from gemfix_plugins.gemfix.shapley import SEARCHED_ROWS
from gemfix_plugins.gemfix.sparse import SparseModel, exact_model, find_terms, rounding_error
from gemfix_plugins.results import Fit, KnownFit, Term
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum, PointSum

SIGNIFICANCE = 3.0
HIGHEST_DENSE_ORDER = 8
FEW_TERMS = 16
STRONGEST_PAIRS = 10


def fit_of(parts: list[Evaluations]) -> Fit:
    return TableFit(parts[0]) if parts[0].complete else SampleFit(parts)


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
        real = (orders > 1) & (np.abs(coefficients) > _rounding(table.values, orders))
        places = np.flatnonzero(real)
        if len(places) > FEW_TERMS:
            places = find_terms(table.coalitions, table.values).terms @ bits
        terms = []
        for place in places[real[places]]:
            players = _players(table.coalitions[place])
            subsets, contrast = subsets_of(players, table.n_players)
            std = table.take(subsets @ bits).spread(contrast[:, None])[0]
            terms.append(Term(players, float(coefficients[place]), float(std)))
        return significant(terms, table.values)


@dataclass(frozen=True, eq=False)
class SampleFit:
    """From some coalitions of each part of a game."""

    parts: list[Evaluations]

    @property
    def game(self) -> ClosedForm:
        return self._known.game

    @property
    def terms(self) -> Sequence[Term]:
        return self._known.terms

    @cached_property
    def _known(self) -> KnownFit:
        parts = [part.take(slice(SEARCHED_ROWS)) for part in self.parts]
        if len(parts) > 1 and (
            models := for_all(lambda p: exact_model(p.coalitions, p.values), parts)
        ):
            return _sparse_fit(parts, models)
        model = find_terms(*_pooled(parts))
        alone = len(parts) == 1
        if alone and model.exact:
            return _sparse_fit(parts, [model])
        posteriors = _posteriors(parts, model)
        # Many terms can make a smooth game look sparse and noisy; the process then predicts better.
        smooth = posteriors[0].held_out_error < 0.85 * model.residual_std
        if alone and not (smooth or model.dense) and (model.terms.sum(1) > 1).any():
            return _sparse_fit(parts, [model])
        return _dense_fit(parts, posteriors, model, STRONGEST_PAIRS * smooth)


def _pooled(parts: list[Evaluations]) -> tuple[Masks, Floats]:
    """All parts as one design, each with its own main effects swapped for the mean ones."""
    if len(parts) == 1:
        return parts[0].coalitions, parts[0].values
    designs = [np.c_[part.coalitions, np.ones(len(part.values))] for part in parts]
    lines = [np.linalg.lstsq(d, part.values)[0] for d, part in zip(designs, parts, strict=True)]
    mean = np.mean(lines, axis=0)
    values = [
        p.values + d @ (mean - line) for p, d, line in zip(parts, designs, lines, strict=True)
    ]
    return np.vstack([part.coalitions for part in parts]), np.concatenate(values)


def _sparse_fit(parts: list[Evaluations], models: list[SparseModel]) -> KnownFit:
    """The models leave nothing, or only noise, so their weights are the Möbius coefficients."""
    sums = []
    found: dict[tuple[int, ...], Term] = {}
    for part, model in zip(parts, models, strict=True):
        game = MobiusSum(model.terms, part.weight * model.weights)
        std = model.std
        if part.errors is not None:
            design = np.c_[game.inside(part.coalitions), np.ones(len(part.values))]
            std = np.hypot(std, part.spread(np.linalg.pinv(design)[:-1].T))
        for players, weight, error in zip(
            map(_players, model.terms), game.weights, std, strict=True
        ):
            _, value, spread = found.get(players, (players, 0.0, 0.0))
            found[players] = Term(
                players, float(value + weight), float(np.hypot(spread, part.weight * error))
            )
        sums.append(game)
    game_form = ClosedForm(parts[0].n_players, tuple(sums))
    return KnownFit(game_form, significant(found.values(), parts[0].values))


def _candidates(model: SparseModel) -> Masks:
    orders = model.terms.sum(1)
    return (orders > 1) & (orders <= HIGHEST_DENSE_ORDER)


def _posteriors(parts: list[Evaluations], model: SparseModel) -> list[Posterior]:
    """The whole game of each part, under a prior in which the model's terms may stand out."""
    blocks = [part.observed(whole=True).head(capacity(part.n_players)) for part in parts]
    wanted = _candidates(model)
    terms = Terms(model.terms[wanted], (model.weights[wanted] / blocks[0].unit) ** 2)
    prior = learn(blocks, extra=[terms])
    return [Posterior(prior, block) for block in blocks]


def _dense_fit(
    parts: list[Evaluations], posteriors: list[Posterior], model: SparseModel, n_pairs: int
) -> KnownFit:
    """The model's terms and the strongest pairs, with the process's coefficients.

    A sparse fit's own weights also stand in for the terms that it left out.
    """
    forms = [
        f for part, post in zip(parts, posteriors, strict=True) for f in post.parts(part.weight)
    ]
    game = ClosedForm(parts[0].n_players, tuple(forms))
    candidates = set(map(_players, model.terms[_candidates(model)]))
    if n_pairs:
        pairs = np.triu_indices(game.n_players, 1)
        strongest = np.argsort(-np.abs(game.pairs()[pairs]))[:n_pairs]
        candidates |= set(map(tuple, np.transpose(pairs)[strongest].tolist()))
    terms = []
    for players in sorted(candidates):
        value = std = 0.0
        for part, posterior in zip(parts, posteriors, strict=True):
            mean, doubt, weights = posterior.mobius(players)
            value += part.weight * mean
            std = np.hypot(std, part.weight * np.hypot(doubt, part.spread(weights[:, None])[0]))
        terms.append(Term(players, value, float(std)))
    # In a game of few values, such as a vote, no coefficient is a small fraction of a step.
    step = np.diff(np.unique(parts[0].values)).min(initial=np.inf)
    terms = [term for term in terms if abs(term.value) > step / 2]
    return KnownFit(game, significant(terms, parts[0].values))


def _players(term: Masks) -> tuple[int, ...]:
    return tuple(np.flatnonzero(term).tolist())


def _rounding(values: Floats, orders: Floats | int) -> Floats:
    """How large rounding alone can make a coefficient, which sums 2^order values."""
    return 2 * rounding_error(values) * 2.0 ** (np.minimum(orders, 16) / 2)


def significant(terms: Iterable[Term], values: Floats) -> list[Term]:
    return [
        term
        for term in terms
        if len(term.players) > 1
        and abs(term.value) > SIGNIFICANCE * term.std + _rounding(values, len(term.players))
    ]
