from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from gemfix_bench import indices
from gemfix_bench.methods import all_methods
from gemfix_bench.session import Session
from gemfix_bench.suites import interactions


def test_pairwise_values_beat_shapiq(monkeypatch):
    pytest.importorskip("shapiq")
    quick = {name: replace(m, on_request=m.slow) for name, m in all_methods().items()}
    monkeypatch.setattr(interactions, "all_methods", lambda: quick)
    tables = interactions.run(Session(size="quick")).tables
    assert tables["Each game"]["times lower than the best peer"].min() > 2
    ours = tables["All games"].loc[512, "GEM-FIX"]
    assert ours["terms right"] == ours["terms listed"] > 0
    assert tables["Indices at their top order"]["times lower than the best peer"].min() > 2
    judged = tables["Intervals and plots"].loc[512]
    assert judged["right sign"] == 1 and judged["pairs covered"] > 0.8


@pytest.mark.parametrize("index", ["k-SII", "STII", "FSII"])
def test_the_truth_is_shapiqs(index):
    shapiq = pytest.importorskip("shapiq")
    table = np.random.default_rng(0).normal(size=64)
    exact = shapiq.ExactComputer(n_players=6, game=lambda z: table[z @ 2 ** np.arange(6)])(index, 3)
    expected = [exact[players] for players in combinations(range(6), 3)]
    np.testing.assert_allclose(indices.top_order(table, index, 3), expected, atol=1e-8)
