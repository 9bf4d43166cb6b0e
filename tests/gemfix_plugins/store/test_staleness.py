"""Kept evaluations serve only the model that they came from, and always serve that one."""

from itertools import combinations, permutations

import numpy as np
import pytest
import shap
from numpy.testing import assert_array_equal

import gemfix_plugins as gf
from gemfix_plugins.runs import CheckpointError
from toy_games import network
from watched import Metered


def swapped(weights, pair):
    weights = weights.copy()
    weights[list(pair)] = weights[list(pair[::-1])]
    return weights


@pytest.mark.parametrize(("d", "budget"), [(3, 8), (8, 256), (8, 32), (20, 64)])
def test_any_two_players_swapped_are_refused(tmp_path, d, budget):
    weights, explain = np.arange(1.0, d + 1), gf.GemFix(budget=budget).explain_game
    kept = explain(lambda z: np.sqrt(z @ weights), d, checkpoint=tmp_path)
    for pair in combinations(range(d), 2):
        for earlier in ({"checkpoint": tmp_path}, {"resume": kept}):
            with pytest.raises(ValueError, match="answers"):
                explain(lambda z, pair=pair: np.sqrt(z @ swapped(weights, pair)), d, **earlier)


def test_a_few_evaluations_tell_many_players_apart():
    d, asked, game = 300, [], network(300)
    kept = gf.GemFix(budget=256).explain_game(game, d)
    gf.GemFix(budget=256).explain_game(lambda z: asked.append(z) or game(z), d, resume=kept)
    present = np.vstack(asked).astype(int)
    assert len(present) < 48 and (present.T @ (1 - present) + np.eye(d) > 0).all()


def test_a_change_where_one_player_lacks_another_is_refused():
    game, explain = network(9), gf.GemFix(budget=64).explain_game
    kept = explain(game, 9)
    for a, b in permutations(range(9), 2):
        with pytest.raises(ValueError, match="no longer answers"):
            explain(lambda z, a=a, b=b: game(z) + (z[:, a] & ~z[:, b]), 9, resume=kept)


def test_a_change_on_a_random_quarter_of_the_coalitions_is_refused():
    game, explain, n_accepted = network(12), gf.GemFix(budget=128).explain_game, 0
    kept = explain(game, 12)
    for seed in range(200):
        changes = np.random.default_rng(seed).random(2**12) < 0.25
        changes[[0, -1]] = False
        try:
            explain(lambda z, c=changes: game(z) + c[z @ 2 ** np.arange(12)], 12, resume=kept)
        except ValueError:
            continue
        n_accepted += 1
    assert n_accepted <= 2


@pytest.mark.parametrize("n_background", [1, 3, 20])
def test_swapped_columns_of_a_table_are_refused(tmp_path, n_background):
    # Every background row has equal cells, so only mixed rows tell these models apart.
    background, weights = np.arange(n_background)[:, None] * np.ones(8) / 20, np.arange(1.0, 9)

    def explain(weights):
        explainer = shap.Explainer(lambda x: np.sqrt(x @ weights), background, algorithm="gemfix")
        return explainer(np.ones(8), max_evals=64, checkpoint=tmp_path)

    explain(weights)
    for pair in combinations(range(8), 2):
        with pytest.raises(CheckpointError, match="model's answers"):
            explain(swapped(weights, pair))


def test_rounding_that_depends_on_the_batch_is_no_change(tmp_path):
    exact = network(12)
    game = Metered(lambda z: exact(z) * (1 + 2e-4 * np.sin(len(z))))
    first = gf.GemFix(budget=128).explain_game(game, 12, checkpoint=tmp_path)
    game.spent()
    again = gf.GemFix(budget=128).explain_game(game, 12, checkpoint=tmp_path)
    assert_array_equal(again.values, first.values)
    assert game.spent() < 64
    with pytest.raises(CheckpointError):
        gf.GemFix(budget=128).explain_game(lambda z: 1.02 * game(z), 12, checkpoint=tmp_path)


def test_a_prediction_alone_is_not_served_to_another_model(tmp_path):
    with pytest.raises(ConnectionError):
        gf.GemFix(budget=32).explain_game(Metered(network(9), fails_at=3), 9, checkpoint=tmp_path)
    other = gf.GemFix(budget=32, seed=1).explain_game(network(9, 1), 9, checkpoint=tmp_path)
    assert other.prediction == pytest.approx(network(9, 1)(np.ones((1, 9), bool))[0])


def test_a_sentinel_in_the_background_hides_no_change(tmp_path):
    background = np.random.default_rng(0).normal(size=(5, 4))
    background[0, 3] = 9_999_999

    def explain(weights):
        explainer = shap.Explainer(lambda x: x @ weights, background, algorithm="gemfix")
        return explainer(np.ones(4), checkpoint=tmp_path)

    explain([1, 2, 3, 4])
    with pytest.raises(CheckpointError, match="model's answers"):
        explain([3, -2, 1, 4])


def test_a_game_with_rare_noise_is_known_again():
    exact, explain, n_refused = network(12), gf.GemFix(budget=128).explain_game, 0
    for seed in range(40):
        rng = np.random.default_rng(seed)

        def game(z, rng=rng):
            return exact(z) + (rng.random(len(z)) < 0.04)

        try:
            explain(game, 12, resume=explain(game, 12))
        except ValueError:
            n_refused += 1
    assert n_refused <= 1
