"""The 95% intervals against true values. They must cover, and not by being vague."""

import numpy as np
import pandas as pd
import pytest

import gemfix_plugins as gf
import truth
from gemfix_bench import hard_games
from gemfix_bench.suites.coverage import Family, trial
from toy_games import Noisy, Plain, needle, network


def runs(family, seeds):
    return pd.DataFrame([record for seed in range(seeds) for record in trial(family, seed)])


def fixed(function, d):
    """One game for every seed."""
    case = hard_games.Case(Plain(function, d), truth.shapley(function, d))
    return lambda rng: case


def test_smooth_games():
    found = runs(Family("", lambda rng: fixed(network(13, rng), 13)(rng), 256), 30)
    assert found["error"].median() < 0.015
    assert found["all"].mean() >= 0.9
    assert (found["width"] / found["error"]).median() < 4


@pytest.mark.parametrize(
    ("draw", "budget"),
    [
        (hard_games.vote, 64),
        (fixed(lambda z: z @ np.arange(1, 15) > 52, 14), 512),
        (fixed(lambda z: z @ np.resize([8, 9, 10, 11], 15) > 70, 15), 128),
    ],
    ids=["any", "weights 1 to 14", "nearly equal"],
)
def test_weighted_votes(draw, budget):
    found = runs(Family("", draw, budget), 30)
    assert found["all"].mean() >= 0.85
    assert found["width"].median() < 4 * max(found["error"].median(), 0.25)


def test_a_rare_rule_that_was_seen():
    found = runs(Family("", hard_games.rare_rule, 512), 60)
    assert len(found) >= 30
    assert found["all"].mean() >= 0.85
    assert found["width"].mean() < 4 * found["error"].mean()


def test_saturated_probabilities_at_one_evaluation_per_player():
    found = runs(Family("", hard_games.saturated, per_player=1), 30)
    assert found[["all", "largest", "largest found"]].mean().min() >= 0.85
    assert (found["width"] / found["error"]).median() < 4


def test_noise():
    def draw(rng):
        game = Noisy(lambda z: network(6)(z) + rng.normal(size=len(z)), 6, 1.0)
        return hard_games.Case(game, truth.shapley(network(6), 6))

    assert 0.9 < runs(Family("", draw), 100)["all"].mean() < 0.99


@pytest.mark.parametrize("game", [needle(4, 4), lambda z: needle(4, 4)(z) - z[:, -1]])
def test_a_needle_that_may_have_been_missed_leaves_no_claim_of_rounding(game):
    results = [gf.GemFix(seed=seed).explain_game(game, 11) for seed in range(20)]
    missed = [result for result in results if abs(result.values[0]) < 1e-6]
    assert missed
    assert min(result.std.min() for result in missed) > 1e-4


def test_an_exact_fit_of_enough_coalitions_claims_rounding():
    weights = np.arange(1.0, 31)
    few, many = (gf.GemFix(budget=n).explain_game(lambda z: z @ weights, 30) for n in (512, 2048))
    assert 1e-3 < np.linalg.norm(few.std) / np.linalg.norm(weights) < 0.01
    assert np.linalg.norm(many.std) / np.linalg.norm(weights) < 1e-5


def test_a_poor_single_index_does_not_hide_a_redundant_pair():
    def stands_out(seed):
        mixing = np.random.default_rng(seed).normal(size=(12, 8))

        def game(z):
            return 15 * (z[:, 2] | z[:, 8]) + np.tanh((z - 0.5) @ mixing / 2).sum(1) / 4

        r = gf.GemFix(budget=40, seed=seed).explain_game(game, 12)
        return r.pairwise[2, 8] < -3 * r.pairwise_std[2, 8]

    assert sum(map(stands_out, range(20))) >= 18
