"""Each design, solver and correction, on games that go wrong without it."""

import numpy as np
import pytest
from scipy.special import expit

import gemfix_plugins as gf
import truth
from gemfix_bench import truth as closed_forms
from gemfix_bench.planted import PlantedGame
from gemfix_plugins.gemfix.sparse import models
from toy_games import Plain, network


def error(games, d, budget):
    """The geometric mean of the relative errors, with a seed for each game."""
    errors = []
    for seed, game in enumerate(games):
        result = gf.GemFix(budget=budget, seed=seed).explain_game(game, d)
        errors.append(truth.relative_error(result.values, truth.shapley(game, d)))
    return np.exp(np.log(errors).mean())


EXACTLY_SOLVED = {
    "small": (network(12), 4096),
    "pairs": (lambda z: z @ np.arange(12) + z[:, 0] * z[:, 1], 64),
    "symmetric": (lambda z: np.sqrt(z.sum(1)), 128),
    "term": (lambda z: z @ np.arange(12) + z[:, :4].all(1), 256),
    "rule": (lambda z: z[:, 0] & ~z[:, 1:7].any(1), 1024),
}


@pytest.mark.parametrize(("game", "budget"), EXACTLY_SOLVED.values(), ids=EXACTLY_SOLVED)
def test_small_and_simple_games_are_exact(game, budget):
    result = gf.GemFix(budget=budget).explain_game(game, 12)
    np.testing.assert_allclose(result.values, truth.shapley(game, 12), atol=1e-9)


def test_the_route_names_every_design_and_each_outputs_solver():
    class Sampled(Plain):
        def propose(self, count, rng):
            return rng.random((count, 12)) < 0.5

    game, design = network(12), np.random.default_rng(0).random((99, 12)) < 0.5
    learned, printed = gf.GemFix(budget=64), gf.GemFix(budget=64).using(kernel="paper")
    results = [
        learned.explain_game(lambda z: np.c_[game(z), z[:, 0]], 12),
        learned.solve(Sampled(game, 12)),
        learned.explain_samples(design, game(design)),
        printed.explain_game(game, 12),
        printed.solve(Sampled(game, 12)),
        *(gf.GemFix(budget=n).explain_game(own, 12) for own, n in EXACTLY_SOLVED.values()),
    ]
    assert [result.context.route for result in results] == [
        "adaptive design + Gaussian process, least squares",
        "the game's own sampler + Gaussian process",
        "given samples + Gaussian process",
        "KernelSHAP's design + printed method",
        "the game's own sampler + printed method",
        "every coalition + enumeration",
        "adaptive design + least squares",
        "adaptive design + symmetry",
        "adaptive design + sparse model",
        "adaptive design + sparse model",
    ]


def test_chosen_coalitions_beat_drawn_ones():
    assert error([network(13, seed) for seed in range(40)], 13, 128) < 0.027


def test_a_single_index_follows_a_curve_of_one_sum():
    weights = np.random.default_rng(0).normal(size=(12, 13))
    assert (
        error([lambda z, w=w: 3 * np.tanh(z @ w - w.sum() / 3) for w in weights], 13, 200) < 0.008
    )


def test_log_odds_give_the_direction_of_a_saturated_probability():
    class Logistic:
        intercept_ = np.array([-8.0])

    errors = []
    for seed in range(24):
        weights = np.random.default_rng(seed).normal(0.3, 1, 60)
        Logistic.coef_ = weights[None]
        exact = closed_forms.of_logistic(Logistic, np.ones(60), np.zeros((1, 60)))
        backend = gf.GemFix(budget=200, seed=seed)
        result = backend.explain_game(lambda z, w=weights: expit(z @ w - 8), 60)
        errors.append(truth.relative_error(result.values, exact))
    assert np.exp(np.log(errors).mean()) < 0.15


def test_the_rules_of_an_inexact_search_join_the_prior():
    def planted(seed):
        game = PlantedGame(14, (3, 4, 4, 5), 0, seed)
        return lambda z: game(z) + 0.05 * np.sin(z[:, 6:] @ np.arange(8) ** 1.5)

    assert error([planted(seed) for seed in range(12)], 14, 300) < 0.0035


def test_single_coalitions_tell_more_players_apart_than_pairs_can():
    errors = []
    for seed in range(8):
        weights = np.random.default_rng(seed).normal(size=40)
        result = gf.GemFix(budget=60, seed=seed).explain_game(lambda z, w=weights: z @ w, 40)
        errors.append(truth.relative_error(result.values, weights))
    assert np.median(errors) < 1e-6


def test_evaluations_beyond_the_dense_solve_still_count():
    table = network(14)(truth.coalitions(14)) + np.random.default_rng(0).normal(size=2**14) / 20
    exact = truth.shapley(lambda _: table, 14)
    results = [gf.GemFix(budget=n).explain_game(truth.table_game(table), 14) for n in (3000, 16000)]
    few, most = (truth.relative_error(result.values, exact) for result in results)
    assert most < few / 5
    assert 0.5 < np.linalg.norm(results[1].std) / np.linalg.norm(results[1].values - exact) < 4


def test_terms_are_found_at_under_two_evaluations_per_player():
    found = []
    for seed in range(100):
        game = PlantedGame(60, np.random.default_rng(seed).integers(2, 5, 3), 0, seed)
        listed = gf.GemFix(budget=100, seed=seed).explain_game(game, 60).interactions
        found += [term in listed for term in game.terms]
    assert np.mean(found) > 0.5


def test_a_sparse_game_is_searched_once(monkeypatch):
    game = PlantedGame(20, (2, 3, 4), 0, 0)
    result = gf.GemFix(budget=256).explain_game(lambda z: np.c_[game(z), 1 - 2 * game(z)], 20)
    monkeypatch.delattr(models, "search")
    assert dict(result.output(0).interactions) == pytest.approx(game.terms)
    doubled = {term: -2 * weight for term, weight in game.terms.items()}
    assert dict(result.output(1).interactions) == pytest.approx(doubled)
