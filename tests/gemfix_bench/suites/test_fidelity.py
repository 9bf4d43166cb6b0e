import pytest

from gemfix_bench.suites import fidelity

pytest.importorskip("interpret")


def test_the_quick_study_compares_on_generated_data(monkeypatch, tmp_path):
    monkeypatch.setattr(fidelity, "CACHE", tmp_path)
    against_ebm, means, checked, large, through_shap = fidelity.run(None, quick=True).values()
    (row,) = against_ebm.to_dict("records")
    assert row["asking error"] == pytest.approx((1 - row["test R²"]) / row["EBM 1 − R²"])
    assert means["asking error"][0] == pytest.approx(row["asking error"])
    assert row["asking error"] < 1 < row["paper error"]
    assert checked["fidelity"][0] == pytest.approx(checked["left-out R²"][0], abs=0.03)
    assert large["fidelity"][0] > 0.9
    assert list(through_shap["table"]) == ["friedman"]
