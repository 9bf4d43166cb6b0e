from itertools import combinations

import numpy as np
import pytest

import truth
from gemfix_bench import models
from gemfix_bench.truth import for_tree_shap, mobius_of_table, of_table, pairs_of_table
from gemfix_plugins.games import as_predictor

CLOSED_FORMS = [kind for kind, (_, exact) in models.kinds(7).items() if exact]


@pytest.mark.parametrize("kind", CLOSED_FORMS)
def test_exact_values_of_each_model_equal_enumeration(kind):
    features = for_tree_shap(np.random.default_rng(0).normal(size=(200, 7)))
    model, exact = models.train(kind, features, features[:, :3].prod(1) + features.sum(1))
    predict = as_predictor(model)[0]
    game = truth.tabular_game(
        lambda rows: predict(rows).reshape(len(rows), -1)[:, -1], features[0], features[1:4]
    )
    expected = truth.shapley(game, 7)
    assert truth.relative_error(exact(model, features[0], features[1:4]), expected) < 1e-4
    np.testing.assert_allclose(of_table(game(truth.coalitions(7))), expected, atol=1e-12)


def test_the_kernel_machine_predicts_as_libsvm_does():
    features = np.random.default_rng(0).normal(size=(60, 5))
    model, _ = models.train("kernel machine", features, features.prod(1))
    np.testing.assert_allclose(model.predict(features), models.SVR.predict(model, features))


def test_mobius_coefficients_add_up_to_the_table():
    table, positions = np.random.default_rng(0).random(32), np.arange(32)
    within = (positions[:, None] & positions) == positions
    np.testing.assert_allclose(within @ mobius_of_table(table), table)


def test_pairs_equal_shapiqs_exact_ones():
    table = np.random.default_rng(0).random(32)
    shapiq = pytest.importorskip("shapiq")
    computer = shapiq.ExactComputer(game=lambda z: table[z @ 2 ** np.arange(5)], n_players=5)
    exact = computer("SII", 2)
    expected = [exact[pair] for pair in combinations(range(5), 2)]
    np.testing.assert_allclose(pairs_of_table(table), expected)
