"""Saturating probabilities at a few evaluations per player, against a long permutation run."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit, logit

import gemfix_plugins as gf
import truth
from watched import Metered

D, GAMES = 48, 8


def by_permutations(game, rng):
    ranks = rng.random((2000, D)).argsort(1)
    ranks = np.vstack([ranks, D - 1 - ranks])
    steps = np.diff(game(ranks[:, None] < np.arange(D + 1)[:, None]))
    return np.take_along_axis(steps, ranks, 1).mean(0)


@cache
def phrases(seed):
    """A sure classifier of words that matter in three runs, and its Shapley values to about 2%."""
    rng = np.random.default_rng(seed)
    weights = 0.05 * rng.normal(size=D)
    for start in rng.choice(D // 4, 3, replace=False):
        weights[4 * start : 4 * start + 4] = rng.normal(0.8, 1.5, 4)
    mixing = weights[:, None] * rng.normal(size=(D, 6))

    def game(z):
        return expit(z @ weights + np.tanh(z @ mixing / 2).sum(-1) / 2 + 1)

    return game, by_permutations(game, rng)


def explain(seed, budget):
    """Further seeds go through the games again."""
    return gf.GemFix(budget=budget, seed=seed).explain_game(phrases(seed % GAMES)[0], D)


def mean_error(results):
    errors = [truth.relative_error(r.values, phrases(k % GAMES)[1]) for k, r in enumerate(results)]
    return np.exp(np.log(errors).mean())


# On the probability's own scale the errors are about 0.34 and 0.12.
@pytest.mark.parametrize(("budget", "most"), [(D, 0.28), (2 * D, 0.097)])
def test_the_log_odds_lower_the_error_and_the_bars_cover(budget, most):
    found = [explain(seed, budget) for seed in range(4 * GAMES)]
    assert mean_error(found) < most
    covered = [abs(r.values - phrases(k % GAMES)[1]) < 1.96 * r.std for k, r in enumerate(found)]
    assert np.mean(covered) > 0.9
    ends = phrases(0)[0](np.array([[0] * D, [1] * D]))
    np.testing.assert_allclose(found[0].base_value + np.r_[0, found[0].values.sum()], ends)


def test_a_tiny_probability_is_as_accurate():
    def explained(shift):
        def game(z):
            return expit(logit(phrases(0)[0](z)) / 3 + shift)

        return gf.GemFix(budget=4 * D).explain_game(game, D).values / np.exp(shift)

    assert truth.relative_error(explained(-60), explained(-15)) < 0.1


def test_a_rare_rule_that_all_but_zeroes_the_probability_does_not_swamp_the_rest():
    def game(z):
        return phrases(0)[0](z) * np.where((z[:, :4] == [0, 0, 1, 1]).all(1), 1e-200, 1)

    found = gf.GemFix(budget=8 * D).explain_game(game, D)
    plain = gf.GemFix(budget=8 * D).explain_game(lambda z: game(z) + 2, D)  # has no log-odds
    assert truth.relative_error(found.values, plain.values) < 0.2


@pytest.mark.parametrize("scale", [0.01, 1, 40])
def test_a_game_that_does_not_saturate_keeps_its_own_scale(scale):
    mixing = np.random.default_rng(0).normal(size=(D, 6)) / 6

    def game(z):
        return 0.5 + scale * np.tanh(z @ mixing).mean(-1) / 2

    exact = by_permutations(game, np.random.default_rng(0))
    found = [gf.GemFix(budget=3 * D, seed=seed).explain_game(game, D) for seed in range(12)]
    assert np.mean([truth.relative_error(r.values, exact) for r in found]) < 0.16  # else 0.19


def test_a_saturating_game_goes_on_without_paying_twice():
    game, first = Metered(phrases(0)[0]), explain(0, 2 * D)
    found = gf.GemFix(budget=4 * D).explain_game(game, D, resume=first)
    assert found.evaluations == 4 * D and game.spent() == 2 * D + found.context.setup_rows < 3 * D
    assert mean_error([found]) < mean_error([first])
