import numpy as np
import pytest

import truth
from gemfix_bench.session import Session
from gemfix_bench.suites import ranks


@pytest.mark.parametrize("count", ranks.MODELS)
def test_exact_values_have_the_ideal_rank(count):
    X = np.random.default_rng(0).normal(size=(20, 7))
    exact = truth.shapley(truth.tabular_game(ranks.MODELS[count], X[0], X), 7)
    assert ranks.mean_rank(exact, count) == (count + 1) / 2


def test_a_method_gains_nothing_from_ties():
    assert ranks.mean_rank(np.zeros(10), 3) == 5.5


def test_the_quick_suite_ranks_better_than_chance(monkeypatch):
    monkeypatch.setattr(ranks, "ALL_METHODS", ["GEM-FIX", "KernelSHAP"])
    means = ranks.run(Session(size="quick")).tables["Mean rank"]
    assert means.shape == (2, 3)
    assert ((means >= means.columns) & (means < 5)).all(axis=None)
