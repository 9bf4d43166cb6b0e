from importlib import import_module

import pytest

from gemfix_bench.session import Session


@pytest.mark.parametrize("name", ["speed", "solver", "paths", "datasets"])
def test_every_unit_of_a_quick_run_gives_figures(name, monkeypatch):
    for needed in ("shap", "lime", "captum", "lightgbm"):
        pytest.importorskip(needed)
    from gemfix_bench.timing.paths import results

    # The others start processes, draw figures or train further models.
    monkeypatch.setattr(results, "PATHS", [results.graphs, results.saving_and_loading])
    monkeypatch.setattr("gemfix_bench.suites.speed.MODELS", ["SVR"])
    session = Session(size="quick")
    report = session.finish(import_module(f"gemfix_bench.suites.{name}").run(session))
    assert set(report.runs["status"]) == {"ok"}
    assert report.verdict
    assert "nan" not in " ".join(report.verdict).split()
