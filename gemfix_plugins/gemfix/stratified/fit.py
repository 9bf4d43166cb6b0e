"""A panel's whole game and its terms: one search for all parts, then a fit of each."""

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
    rough_slopes,
    tuned,
)
from gemfix_plugins.gemfix.listing import candidates, members, significant, standing_out
from gemfix_plugins.gemfix.sparse import SparseModel, exact_model, find_terms
from gemfix_plugins.gemfix.stratified.design import Panel
from gemfix_plugins.gemfix.stratified.terms import exact_parts
from gemfix_plugins.results import KnownFit, Term
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum, Part, PointSum, log_binomials

_POOLED_ROWS = 4096
_FITTED_ROWS = 1024
_ROWS_TO_LEARN_FROM = 256
_COMMON_DOUBT = 0.3  # the share of a part's error that all parts have, and no mean removes


def fits_of(panel: Panel) -> list["PanelFit"]:
    """One for each output. Results hold on to these, so they keep only the rows that they use."""
    n_pairs = max(_FITTED_ROWS // 2, 4 * panel.pairs.shape[1])
    kept = replace(
        panel, pairs=panel.pairs[:n_pairs].copy(), outputs=panel.outputs[: 2 * n_pairs].copy()
    )
    return [PanelFit(kept.output(k)) for k in range(kept.outputs.shape[-1])]


@dataclass(frozen=True, eq=False)
class PanelFit(LazyFit):
    panel: Panel

    def _fit(self) -> KnownFit:
        panel = self.panel
        if games := exact_parts(panel, exact_model):
            return self._exact(games)
        parts = [part.take(slice(_FITTED_ROWS)) for part in panel.parts()]
        model = find_terms(*_pooled(parts))
        whole = [part.observed(whole=True) for part in parts]
        prior = _shared_prior(parts, whole, model)
        posteriors = [Posterior(prior, own) for own in whole]

        # Under one prior, the mean of the parts' fits is one sum over all their coalitions.
        duals = [p.observed.unit * p.duals for p in posteriors] * panel.weights[:, None]
        points = Points.of(np.vstack([part.coalitions for part in parts]))
        missed = _missed_pairs(posteriors, points, panel.weights)
        game = self._game([*prior.parts(points, duals.ravel()), missed])

        contrasts = Contrasts(prior, sets := candidates(model, game))
        means, doubts = np.array([p.mobius(contrasts)[:2] for p in posteriors]).swapaxes(0, 1)
        means += [missed.index(list(players), "mobius") for players in sets]
        shares = panel.weights[:, None] * doubts
        std = np.hypot(np.hypot.reduce(shares), _COMMON_DOUBT * shares.sum(0))
        return KnownFit(game, self._terms(sets, means, std))

    def _exact(self, games: list[MobiusSum]) -> KnownFit:
        by_part = [dict(zip(map(members, game.terms), game.weights, strict=True)) for game in games]
        sets = sorted(set().union(*by_part))
        weights = np.array([[own.get(players, 0.0) for players in sets] for own in by_part])
        terms = as_masks(sets, len(self.panel.offsets))
        game = self._game([MobiusSum(terms, self.panel.weights @ weights)])
        return KnownFit(game, self._terms(sets, weights, 0.0))

    def _game(self, summands: list[Part]) -> ClosedForm:
        offsets = self.panel.offsets[:, 0]
        players = np.eye(len(offsets), dtype=bool)[offsets != 0]
        return ClosedForm(len(offsets), (*summands, MobiusSum(players, offsets[offsets != 0])))

    def _terms(
        self, sets: Sequence[tuple[int, ...]], by_part: Floats, std: Floats | float
    ) -> list[Term]:
        panel = self.panel
        means, std = panel.weights @ by_part, np.hypot(std, panel.sampling_error(by_part))
        return significant(map(Term, sets, means.tolist(), std.tolist()), panel.outputs.ravel())


def _pooled(parts: list[Evaluations]) -> tuple[Masks, Floats]:
    """All parts as one design, each with its own main effects swapped for the mean ones."""
    designs = [np.c_[part.coalitions, np.ones(len(part.values))] for part in parts]
    lines = [np.linalg.lstsq(d, part.values)[0] for d, part in zip(designs, parts, strict=True)]
    mean, rows = np.mean(lines, axis=0), slice(2, 2 + _POOLED_ROWS // len(parts) // 2 * 2)
    values = [
        (part.values + design @ (mean - line))[rows]
        for part, design, line in zip(parts, designs, lines, strict=True)
    ]
    return np.vstack([part.coalitions[rows] for part in parts]), np.concatenate(values)


def _shared_prior(parts: list[Evaluations], whole: list[Observed], model: SparseModel) -> Prior:
    slopes = [(odd := part.observed()).unit * rough_slopes(odd) for part in parts[:16]]
    reach = np.hypot.reduce(slopes)
    some = [own.head(_ROWS_TO_LEARN_FROM) for own in whole]
    some = some[: 3 * _ROWS_TO_LEARN_FROM**2 // len(some[0].values) ** 2]
    guess = Prior.guess(
        False, reach / (reach.mean() or 1) + 0.1, extra=[standing_out(model, some[0].unit)]
    )
    points = Points.of(np.array([own.coalitions for own in some]))
    return tuned(guess, points, np.array([own.targets for own in some]))


def _missed_pairs(posteriors: list[Posterior], points: Points, weights: Floats) -> PointSum:
    """What the fits' shrinkage takes from each pair, judged by their errors on unseen coalitions.

    That estimate is noisy, so it counts only as far as the coalitions outnumber the pairs. It goes
    on the coalition that lacks just that pair, and so leaves low Möbius coefficients alone.
    """
    count, n_players = points.signs.shape
    if n_players**2 > count:
        return PointSum(points.members[:0], np.zeros(0))
    sizes = posteriors[0].points.sizes
    stands_for = np.exp(log_binomials(n_players))[sizes] / np.bincount(sizes)[sizes] - 1
    misses = [p.observed.unit * p.held_out * stands_for for p in posteriors] * weights[:, None]
    missed = PointSum(points.members, misses.ravel()).pairs()
    pairs, players = np.triu_indices(n_players, 1), np.eye(n_players, dtype=bool)
    trust = 0.75 * count / (count + n_players**2)
    return PointSum(
        ~(players[pairs[0]] | players[pairs[1]]), trust * (n_players - 1) * missed[pairs]
    )
