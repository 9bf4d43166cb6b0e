import numpy as np
import pandas as pd
import pytest

from gemfix_bench.data.tables import SOURCES
from gemfix_bench.session import Session
from gemfix_bench.suites import gbex

pytest.importorskip("lime")


def made_up(name, n_rows, highest):
    names = SOURCES[name].columns.split()
    cells = np.random.default_rng(0).integers(1, highest + 1, (n_rows, len(names)))
    return pd.DataFrame(cells, columns=names)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_quick_suite_finds_what_drives_made_up_tables(tmp_path):
    tables = {
        "bike_day": made_up("bike_day", 120, 3).assign(
            dteday=pd.date_range("2011-11-01", periods=120),
            cnt=lambda days: 3 * days["yr"] + (days["temp"] - 2) * (days["hum"] - 2),
        ),
        "heart": made_up("heart", 100, 3).assign(num=lambda people: people["ca"] - 1),
        "skin": made_up("skin", 1000, 255).assign(label=lambda pixels: 2 - pixels["R"] // 128),
    }
    for name, table in tables.items():
        table.to_csv(tmp_path / SOURCES[name].file, index=False)
    session = Session(tmp_path, "quick")
    report = session.finish(gbex.run(session))
    assert set(report.runs["status"]) == {"ok"}
    days, bikes, heart, _, local = report.tables.values()
    assert days.loc["mean gap, with edges", "GBEx"] < days.loc["mean gap, without edges", "GBEx"]
    assert (bikes["GBEx"].idxmax(), heart["GBEx"].idxmax()) == ("yr", "ca")
    support = report.runs.query("study == 'Skin'")
    assert support["effect"].corr(support["red"]) > 0.9
    assert local["error"].isna().tolist() == [False, False, True, False]
