"""A sample's whole game and its terms: one search for all strata, then a fit of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import as_masks
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.fits import LazyFit
from gemfix_plugins.gemfix.gp import (
    Contrasts,
    Observed,
    Points,
    Posterior,
    Prior,
    pilot_estimates,
    tuned,
)
from gemfix_plugins.gemfix.gp.tuning import LEAST_RELEVANCE
from gemfix_plugins.gemfix.listing import candidates, members, significant, standing_out
from gemfix_plugins.gemfix.sparse import SparseModel, exact_model, find_terms
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.design import StratifiedSample
from gemfix_plugins.gemfix.stratified.terms import exact_strata
from gemfix_plugins.results import KnownFit, Term
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum, Part, PointSum, log_binomials


def fits_of(sample: StratifiedSample) -> list["StratifiedFit"]:
    """One for each output. Results hold on to these, so they keep only the rows that they use."""
    n_pairs = max(tuning.FITTED_ROWS // 2, 4 * sample.pairs.shape[1])
    kept = replace(
        sample, pairs=sample.pairs[:n_pairs].copy(), outputs=sample.outputs[: 2 * n_pairs].copy()
    )
    return [StratifiedFit(kept.output(k)) for k in range(kept.outputs.shape[-1])]


@dataclass(frozen=True, eq=False)
class StratifiedFit(LazyFit):
    sample: StratifiedSample

    def _fit(self) -> KnownFit:
        sample = self.sample
        if games := exact_strata(sample, exact_model):
            return self._exact(games)
        strata = [stratum.take(slice(tuning.FITTED_ROWS)) for stratum in sample.strata()]
        model = find_terms(*_pooled(strata))
        whole = [stratum.observed(whole=True) for stratum in strata]
        prior = _shared_prior(strata, whole, model)
        posteriors = [Posterior(prior, own) for own in whole]

        # Under one prior, the mean of the strata' fits is one sum over all their coalitions.
        duals = [p.observed.unit * p.duals for p in posteriors] * sample.weights[:, None]
        points = Points.of(np.vstack([stratum.coalitions for stratum in strata]))
        correction = _debias_pairs(posteriors, points, sample.weights)
        game = self._game([*prior.parts(points, duals.ravel()), correction])

        contrasts = Contrasts(prior, sets := candidates(model, game))
        means, errors = np.array([p.mobius(contrasts)[:2] for p in posteriors]).swapaxes(0, 1)
        means += [correction.index(list(players), "mobius") for players in sets]
        shares = sample.weights[:, None] * errors
        std = np.hypot(np.hypot.reduce(shares), tuning.COMMON_ERROR * shares.sum(0))
        return KnownFit(game, self._terms(sets, means, std))

    def _exact(self, games: list[MobiusSum]) -> KnownFit:
        by_stratum = [
            dict(zip(map(members, game.terms), game.weights, strict=True)) for game in games
        ]
        sets = sorted(set().union(*by_stratum))
        weights = np.array([[own.get(players, 0.0) for players in sets] for own in by_stratum])
        terms = as_masks(sets, len(self.sample.offsets))
        game = self._game([MobiusSum(terms, self.sample.weights @ weights)])
        return KnownFit(game, self._terms(sets, weights, 0.0))

    def _game(self, summands: list[Part]) -> ClosedForm:
        offsets = self.sample.offsets[:, 0]
        players = np.eye(len(offsets), dtype=bool)[offsets != 0]
        return ClosedForm(len(offsets), (*summands, MobiusSum(players, offsets[offsets != 0])))

    def _terms(
        self, sets: Sequence[tuple[int, ...]], by_stratum: Floats, std: Floats | float
    ) -> list[Term]:
        sample = self.sample
        means, std = sample.weights @ by_stratum, np.hypot(std, sample.sampling_error(by_stratum))
        return significant(map(Term, sets, means.tolist(), std.tolist()), sample.outputs.ravel())


def _pooled(strata: list[Evaluations]) -> tuple[Masks, Floats]:
    """All strata as one design, each with its own main effects swapped for the mean ones."""
    designs = [np.c_[stratum.coalitions, np.ones(len(stratum.values))] for stratum in strata]
    lines = [
        np.linalg.lstsq(d, stratum.values)[0] for d, stratum in zip(designs, strata, strict=True)
    ]
    mean, rows = np.mean(lines, axis=0), slice(2, 2 + tuning.POOLED_ROWS // len(strata) // 2 * 2)
    values = [
        (stratum.values + design @ (mean - line))[rows]
        for stratum, design, line in zip(strata, designs, lines, strict=True)
    ]
    return np.vstack([stratum.coalitions[rows] for stratum in strata]), np.concatenate(values)


def _shared_prior(strata: list[Evaluations], whole: list[Observed], model: SparseModel) -> Prior:
    slopes = [
        (odd := stratum.observed()).unit * pilot_estimates(odd)
        for stratum in strata[: tuning.PILOT_STRATA]
    ]
    relevance = np.hypot.reduce(slopes)
    some = [own.head(tuning.WHOLE_LEARNING_ROWS) for own in whole]
    some = some[: 3 * tuning.WHOLE_LEARNING_ROWS**2 // len(some[0].values) ** 2]
    guess = Prior.guess(
        False,
        relevance / (relevance.mean() or 1) + LEAST_RELEVANCE,
        extra=[standing_out(model, some[0].unit)],
    )
    points = Points.of(np.array([own.coalitions for own in some]))
    return tuned(guess, points, np.array([own.targets for own in some]))


def _debias_pairs(posteriors: list[Posterior], points: Points, weights: Floats) -> PointSum:
    """What the fits' shrinkage takes from each pair, judged by their errors on unseen coalitions.

    That estimate is noisy, so it counts only as far as the coalitions outnumber the pairs. It goes
    on the coalition that lacks just that pair, and so leaves low Möbius coefficients alone.
    """
    count, n_players = points.signs.shape
    if n_players**2 > count:
        return PointSum(points.members[:0], np.zeros(0))
    sizes = posteriors[0].points.sizes
    stands_for = np.exp(log_binomials(n_players))[sizes] / np.bincount(sizes)[sizes] - 1
    residuals = [p.observed.unit * p.loo_residuals * stands_for for p in posteriors] * weights[
        :, None
    ]
    correction = PointSum(points.members, residuals.ravel()).pairs()
    pairs, players = np.triu_indices(n_players, 1), np.eye(n_players, dtype=bool)
    trust = tuning.PAIRS_DEBIASED_SHARE * count / (count + n_players**2)
    return PointSum(
        ~(players[pairs[0]] | players[pairs[1]]), trust * (n_players - 1) * correction[pairs]
    )
