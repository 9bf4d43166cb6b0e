import numpy as np
import pytest

import truth
from gemfix_bench.baselines import regressions
from gemfix_bench.measure import run_once
from gemfix_bench.methods import baseline_methods
from gemfix_bench.problems import Problem
from gemfix_bench.session import Refused
from gemfix_plugins import GemFix
from gemfix_plugins.games.coalitions import all_coalitions

PLAYERS = 9
SLOPES = np.random.default_rng(0).normal(size=(PLAYERS, 3))


def game(coalitions):
    return 2 + np.tanh(coalitions @ SLOPES).sum(1)


@pytest.mark.parametrize(
    ("name", "left"), [("Bivariate SHAP", 1e-9), ("GEM-FIX-LR", 1e-9), ("SHAP-L2", 2e-3)]
)
def test_errors_fall_with_the_budget_to_rounding_or_the_ridge(name, left):
    problem, exact = Problem.of_function({}, game, PLAYERS), truth.shapley(game, PLAYERS)
    estimator, errors = baseline_methods()[name].values, []
    for budget in (32, 128, 2**PLAYERS):
        values = np.array([run_once(estimator, problem, budget, s)["values"] for s in range(3)])
        np.testing.assert_allclose(values.sum(1), exact.sum())
        errors.append(np.linalg.norm(values - exact, axis=1).mean() / np.linalg.norm(exact))
    assert errors[0] > errors[1] > left > errors[2]


def test_each_bivariate_column_is_the_shapley_value_of_its_own_game():
    coalitions = all_coalitions(PLAYERS)
    matrix = regressions.bivariate(coalitions, game(coalitions))
    for j in range(PLAYERS):
        exact = truth.shapley(lambda z, j=j: game(z) * z[:, j], PLAYERS)
        np.testing.assert_allclose(matrix[:, j], exact, atol=1e-10)


def test_the_primal_regression_is_the_dual_one_without_its_ridge():
    primal = baseline_methods()["GEM-FIX-LR"].values(Problem.of_function({}, game, PLAYERS), 60, 0)
    dual = GemFix(kernel="paper", ridge=0, budget=60).explain_game(game, PLAYERS)
    np.testing.assert_allclose(primal.values, dual.values, atol=1e-8)


def test_the_primal_regression_refuses_many_players():
    with pytest.raises(Refused, match="13 players"):
        regressions.mobius_regression(np.ones((2, 14), bool), np.ones(2))
