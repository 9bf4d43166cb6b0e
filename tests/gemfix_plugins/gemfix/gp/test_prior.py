"""Each kernel's closed forms against its own gram matrix over all coalitions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import truth
from gemfix_plugins.games.coalitions import with_complements
from gemfix_plugins.gemfix.gp import (
    Contrasts,
    Observed,
    Points,
    Posterior,
    Rules,
    learn,
    most_informative,
    pilot_estimates,
)
from gemfix_plugins.gemfix.gp.learning import _flat, _Likelihood
from gemfix_plugins.gemfix.gp.selection import _greedy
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
    rules = 1.0 * MASKS[[3, 13]] - paired * MASKS[[12, 66]]
    prior = learn(observed, pilot_estimates(observed), [Rules(rules, np.array([1.0, 2.0]), paired)])
    assert prior.link
    return replace(prior, log_scales=np.zeros_like(prior.log_scales)), observed


def full_gram(prior):
    gram = prior.within(Points.of(MASKS))
    if prior.paired:  # the odd white noise at a complement is the negative of the coalition's
        gram -= np.diag(prior.white_noise.variances[MASKS.sum(1)])[::-1]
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
        form = ClosedForm(D, tuple(posterior.parts()))
        for players in [(2,), (0, 1), (0, 2, 3), (1, 3, 4, 6)]:
            assert posterior.mobius(Contrasts(prior, [players]))[0][0] == pytest.approx(
                truth.interaction(table, players, "mobius")
            )
            for index in ("mobius", "shapley", "banzhaf"):
                expected = truth.interaction(table, players, index)
                assert form.index(players, index) == pytest.approx(expected, abs=1e-7)


def test_the_likelihood_gradient(fitted):
    prior, observed = fitted

    def loss(flat):
        interactions, scales, noise_weights = np.split(flat, [D, -len(prior.noise_weights)])
        moved = replace(
            prior,
            log_interaction_scales=interactions,
            log_scales=scales,
            noise_weights=noise_weights,
        )
        gram, targets = moved.within(observed.points), observed.targets
        fit = targets @ np.linalg.solve(gram, targets)
        return (len(targets) * np.log(fit) + np.linalg.slogdet(gram)[1]) / 2

    gradient, _ = _Likelihood(prior, observed.points, observed.targets).derivatives(prior)
    np.testing.assert_allclose(gradient, approx_fprime(_flat(prior), loss, 1e-6), atol=0.02)


def test_each_pick_is_the_best_one_left(fitted):
    prior, gram = fitted[0], full_gram(fitted[0])
    seen, pool = list(ROWS[:8]), ROWS[8:]

    def explained(rows):
        cross = SHAPLEY @ gram[:, rows]
        return np.trace(cross @ np.linalg.solve(gram[rows][:, rows], cross.T))

    for pick in most_informative(prior, MASKS[seen], MASKS[pool], 5):
        best = max(explained([*seen, row]) for row in pool if row not in seen)
        seen.append(pool[pick])
        assert explained(seen) == pytest.approx(best, 1e-4)


@pytest.mark.parametrize("rounding", [1e-6, 1e-4, 1e-2])
def test_picks_stay_distinct_past_the_rank_of_the_covariance(rounding):
    rng = np.random.default_rng(0)
    factor, errors = rng.normal(size=(400, 5)) / 5, rounding * rng.normal(size=(400, 400))
    covariance, gains = factor @ factor.T + errors + errors.T, factor @ rng.normal(size=(5, 10))
    with np.errstate(over="raise", invalid="raise"):
        picks = _greedy(np.float32(covariance), np.float32(gains), 300, 1e-5)
    assert len(set(picks)) == 300


def test_variances_are_the_diagonal(fitted):
    points = Points.of(MASKS)
    np.testing.assert_allclose(fitted[0].variance(points), fitted[0].within(points).diagonal())
