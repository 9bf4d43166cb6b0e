"""Each kernel's closed forms against its own gram matrix over all coalitions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import truth
from gemfix_plugins.games.coalitions import with_complements
from gemfix_plugins.gemfix.process import (
    Observed,
    Points,
    Posterior,
    Terms,
    learn,
    most_informative,
)
from gemfix_plugins.gemfix.process.learning import _flat, _Likelihood
from gemfix_plugins.gemfix.process.pooling import LIKENESS, pooled_shapley
from gemfix_plugins.results.closed_form import ClosedForm

D = 7
MASKS = truth.coalitions(D)
SHAPLEY = truth.shapley(lambda _: np.eye(2**D), D)
RNG = np.random.default_rng(0)
TABLE = np.tanh(2 * MASKS @ RNG.normal(size=D)) + 0.02 * RNG.normal(size=2**D)
ROWS = np.r_[2**D - 1, RNG.permutation(np.arange(1, 2 ** (D - 1)))[:39]]


@pytest.fixture(params=[True, False], ids=["paired", "whole"])
def fitted(request):
    paired, design = request.param, with_complements(MASKS[ROWS])
    observed = Observed(design, truth.table_game(TABLE)(design), paired)
    extra = [] if paired else [Terms(MASKS[[3, 13]], np.array([1.0, 2.0]))]
    prior = learn([observed], extra=extra)
    assert prior.has_ridge
    return replace(prior, log_scales=np.zeros_like(prior.log_scales)), observed


def full_gram(prior):
    gram = prior.within(Points.of(MASKS))
    if prior.paired:  # the odd rough part at a complement is the negative of the coalition's
        gram -= np.diag(prior.rough.variances[MASKS.sum(1)])[::-1]
    return gram


def test_covariances_with_the_shapley_values(fitted):
    prior, gram = fitted[0], full_gram(fitted[0])
    np.testing.assert_allclose(prior.with_shapley(Points.of(MASKS)), gram @ SHAPLEY.T, atol=1e-9)
    np.testing.assert_allclose(
        prior.shapley_variance, np.diag(SHAPLEY @ gram @ SHAPLEY.T), atol=1e-9
    )


def test_the_posterior_equals_the_dense_solve(fitted):
    prior, observed = fitted
    posterior, gram = Posterior(prior, observed), full_gram(prior)
    rows = (observed.points.signs > 0) @ 2 ** np.arange(D)
    table = observed.unit * gram[:, rows] @ np.linalg.solve(gram[rows][:, rows], observed.targets)
    np.testing.assert_allclose(posterior.shapley, SHAPLEY @ table, atol=1e-9)
    if not prior.paired:
        form = ClosedForm(D, tuple(posterior.parts(1.0)))
        for players in [(2,), (0, 1), (0, 2, 3), (1, 3, 4, 6)]:
            assert posterior.mobius(players)[0] == pytest.approx(
                truth.interaction(table, players, "mobius")
            )
            for index in ("mobius", "shapley", "banzhaf"):
                expected = truth.interaction(table, players, index)
                assert form.index(players, index) == pytest.approx(expected, abs=1e-7)


def test_the_likelihood_gradient(fitted):
    prior, observed = fitted

    def loss(flat):
        strengths, scales, tilts = np.split(flat, [D, -len(prior.tilts)])
        moved = replace(prior, log_strengths=strengths, log_scales=scales, tilts=tilts)
        gram, targets = moved.within(observed.points), observed.targets
        fit = targets @ np.linalg.solve(gram, targets)
        return (len(targets) * np.log(fit) + np.linalg.slogdet(gram)[1]) / 2

    gradient, _ = _Likelihood(observed, prior).derivatives(prior)
    np.testing.assert_allclose(gradient, approx_fprime(_flat(prior), loss, 1e-6), atol=1e-3)


def test_each_pick_is_the_best_one_left(fitted):
    prior, gram = fitted[0], full_gram(fitted[0])
    seen, pool = list(ROWS[:8]), ROWS[8:]

    def explained(rows):
        cross = SHAPLEY @ gram[:, rows]
        return np.trace(cross @ np.linalg.solve(gram[rows][:, rows], cross.T))

    for pick in most_informative(prior, Points.of(MASKS[seen]), Points.of(MASKS[pool]), 5):
        best = max(explained([*seen, row]) for row in pool if row not in seen)
        seen.append(pool[pick])
        assert explained(seen) == pytest.approx(best)


def test_pooling_equals_the_dense_solve_over_both_games():
    designs = [with_complements(MASKS[rows]) for rows in (ROWS[:25], ROWS[15:])]
    tables, shares = [TABLE, TABLE**3], np.array([0.6, 0.4])
    blocks = [
        Observed(z, truth.table_game(t)(z), True) for z, t in zip(designs, tables, strict=True)
    ]
    prior = learn(blocks)
    across = LIKENESS * prior.between(Points.of(MASKS), Points.of(MASKS))
    gram = np.block([[full_gram(prior), across], [across, full_gram(prior)]])
    rows = np.r_[ROWS[:25], 2**D + ROWS[15:]]
    odd = np.concatenate([(table - table[::-1]) / 2 for table in tables])
    games = (gram[:, rows] @ np.linalg.solve(gram[rows][:, rows], odd[rows])).reshape(2, -1)
    np.testing.assert_allclose(pooled_shapley(prior, blocks, shares)[0], SHAPLEY @ (shares @ games))
