import numpy as np
import pandas as pd
import pytest

from gemfix_bench.ratios import PEERS, RATIO, _verdict, by_family, pooled

ERRORS = {
    "won": {"GEM-FIX": [0.01, 0.04], "KernelSHAP": [0.1, 0.1], "OddSHAP": [0.04, 0.16]},
    "lost": {"GEM-FIX": [0.2, 0.2], "KernelSHAP": [0.1, 0.1], "OddSHAP": [0.01, np.nan]},
    "at the floor": {"GEM-FIX": [0.002, 0.002], "KernelSHAP": [0.001, 0.001]},
    "tied at the floor": {"GEM-FIX": [0.001, 0.001], "KernelSHAP": [0.001, 0.001]},
    "crashed": {"GEM-FIX": [0.001, np.nan], "KernelSHAP": [0.1, 0.1]},
    "covered": {"GEM-FIX": [0.001, 0.001], "KernelSHAP": [0.5, 0.5]},
}


def test_ratios_follow_the_rules():
    runs = pd.DataFrame(
        {"family": family, "problem": f"{family} {row}", "method": method, "error": error}
        | {"budget": 128, "active": 7 if family == "covered" else 20, "coverage": 0.9}
        | {"tuned on": family == "won", "setting": ""}
        for family, methods in ERRORS.items()
        for method, errors in methods.items()
        for row, error in enumerate(errors)
    )
    families = by_family(runs, "budget", PEERS, {})
    assert families[RATIO][128].dropna().to_dict() == pytest.approx(
        {"won": 4, "lost": 0.5, "at the floor": 0.5}
    )
    assert families["best peer"][128][["won", "lost"]].tolist() == ["OddSHAP", "KernelSHAP"]
    summary = pooled(families, "budget").loc[128]
    assert summary[RATIO] == pytest.approx(1)
    assert summary[["on data never tuned on", "lowest"]].tolist() == pytest.approx([0.5, 0.5])
    assert summary["families over 10% worse"] == 2
    assert summary["families not finished"] == 1
    failure, finding = _verdict("All", families, "budget")
    assert "crashed" in failure and "lowest ratio is 0.50" in finding
