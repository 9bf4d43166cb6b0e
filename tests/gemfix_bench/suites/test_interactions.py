from dataclasses import replace

import pytest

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
