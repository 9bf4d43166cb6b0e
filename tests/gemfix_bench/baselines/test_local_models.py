import numpy as np
import pytest

from gemfix_bench.measure import run_once
from gemfix_bench.methods import baseline_methods
from gemfix_bench.problems import Problem

SLOPES = np.array([3.0, 0, -2, 1])


@pytest.fixture(params=["LIME", "MAPLE"])
def estimator(request):
    method = baseline_methods()[request.param]
    pytest.importorskip(method.needs[0])
    return method.values


def test_an_additive_game_gives_its_weights(estimator):
    problem = Problem.of_function({}, lambda coalitions: coalitions @ SLOPES, 4)
    np.testing.assert_allclose(run_once(estimator, problem, 100, 0)["values"], SLOPES, atol=0.5)


def test_a_linear_model_gives_each_feature_its_effect_whatever_the_units(estimator):
    units = np.array([1, 1, 1000, 0.001])
    background = np.random.default_rng(0).normal(size=(80, 4)) * units
    (problem,) = Problem.of_rows({}, lambda X: X / units @ SLOPES, 1.5 * units[None], background)
    run = run_once(estimator, problem, 20, 0)
    np.testing.assert_allclose(run["values"], 1.5 * SLOPES, rtol=0.3, atol=0.3)
    assert np.array_equal(run["values"], run_once(estimator, problem, 20, 0)["values"])
