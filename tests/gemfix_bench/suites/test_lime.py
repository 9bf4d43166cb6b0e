from functools import partial

import numpy as np
import pytest

pytest.importorskip("lime")

from lime.lime_tabular import LimeTabularExplainer

from gemfix_bench.suites.lime import Problem, measure


def test_five_clear_features_always_agree_and_match_limes_distribution():
    def model(rows):
        chance = 0.5 + rows[:, :5].sum(1) / 100
        return np.column_stack([1 - chance, chance])

    data = np.random.default_rng(0).normal(size=(200, 8))
    problem = Problem("linear", partial(LimeTabularExplainer, data), model, data)
    found = measure(problem, np.full(8, 2.0), rows=400, seeds=2)
    assert found["gemfix_lime same five"] == found["lime same five"] == 1
    assert found["error"] < 0.02
