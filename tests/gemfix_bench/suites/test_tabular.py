import numpy as np
import pandas as pd

import truth
from gemfix_bench.session import Session
from gemfix_bench.suites import _forests, _paper, tabular


def test_the_exact_values_are_those_of_enumeration():
    (problem,), truths, _ = _forests.forests(Session(size="quick"))
    exact = truth.shapley(problem.game, problem.game.n_players)[:, 0]
    np.testing.assert_allclose(truths[problem.key], exact, atol=1e-5)


def test_the_quick_suite_scores_each_method():
    errors = tabular.run(Session(size="quick")).tables["Error by table"]["diabetes"]
    assert {"GEM-FIX", "GEM-FIX as printed", "KernelSHAP", "Bivariate SHAP"} <= set(errors.index)
    assert errors["GEM-FIX"] < 0.5


def test_the_verdict_counts_losses_to_each_case_s_best_peer():
    table = pd.DataFrame([[1, 8], [4, 16], [8, 4]], index=["GEM-FIX", "one", "other"])
    (sentence,) = _paper.standings(table, "error")
    assert "0.71 times" in sentence
    assert "1 of 2 cases" in sentence
