import pytest

from gemfix_bench.session import Session
from gemfix_bench.suites import fidelity

pytest.importorskip("interpret")


def test_the_quick_suite_compares_on_generated_data():
    report = fidelity.run(Session(size="quick"))
    against_ebm, means, folds, large, through_shap = report.tables.values()
    (row,) = against_ebm.to_dict("records")
    assert means.loc["all", "asking error"] == pytest.approx(row["asking error"])
    assert row["asking error"] < 1 < row["paper error"]
    assert folds["fidelity"].item() == pytest.approx(folds["left-out R²"].item(), abs=0.03)
    assert large["fidelity"].item() > 0.9
    assert list(through_shap.index) == [("friedman", "network", 1000)]
