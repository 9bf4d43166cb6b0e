import numpy as np
import pytest

import truth
from gemfix_bench import hard_games
from gemfix_bench.session import Session
from gemfix_bench.suites import coverage


@pytest.mark.parametrize("name", ["vote", "rare_rule", "rules", "network"])
def test_a_small_game_knows_its_shapley_values(name):
    game, exact, _ = getattr(hard_games, name)(np.random.default_rng(1))
    np.testing.assert_allclose(exact, truth.shapley(game, game.n_players)[:, 0], atol=1e-9)


@pytest.mark.parametrize("name", ["saturated", "tree"])
def test_a_wide_games_values_agree_with_permutations(name):
    rng = np.random.default_rng(0)
    game, exact, _ = getattr(hard_games, name)(rng)
    sampled, sizes = np.zeros(game.n_players), np.arange(game.n_players + 1)[:, None]
    for ranks in (rng.permutation(game.n_players) for _ in range(1000)):
        sampled += np.diff(game(ranks < sizes)[:, 0])[ranks] / 1000
    assert truth.relative_error(sampled, exact) < 0.25


def test_a_rule_that_was_not_seen_does_not_count():
    case = hard_games.rare_rule(np.random.default_rng(0))
    assert not case.counts()
    case.game(truth.coalitions(case.game.n_players))
    assert case.counts()


def test_the_quick_suite_scores_every_family():
    intervals, stops = coverage.run(Session(size="quick")).tables.values()
    assert len(intervals) >= len(coverage.INTERVALS) - 2  # a rare rule may go unseen
    assert intervals["all"].between(0.5, 1).all()
    assert (len(stops), stops["off"].sum()) == (len(coverage.TOLERANCES), 0)
    assert stops["converged"].sum() >= 4
