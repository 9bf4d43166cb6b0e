import pytest

from gemfix_bench.session import Session
from gemfix_bench.suites import loss

pytest.importorskip("sage")


def test_sage_gets_as_many_rows_and_nears_the_same_truth():
    session = Session(size="quick")
    report = session.finish(loss.run(session))
    assert (report.runs["status"] == "ok").all()
    row = report.sections["Relative error at 256 evaluations"].iloc[0]
    for peer in loss.PEERS:
        assert row[f"{peer} rows"] >= row["GEM-FIX rows"]
        assert row["GEM-FIX"] < row[peer] < 1
