from gemfix_bench import ratios
from gemfix_bench.families import Family, build_problems
from gemfix_bench.ratios import against_the_best
from gemfix_bench.report import GAPS, Report
from gemfix_bench.scores import geometric_mean
from gemfix_bench.session import Session
from gemfix_bench.suites import accuracy


def test_the_error_is_far_below_kernel_shaps_on_real_models():
    problem_set = build_problems(Session(), accuracy.SMALL, rows=4)
    families = against_the_best(Session(), "Models", problem_set, [512])[1]["Models: each family"]
    ratios = families["times lower than KernelSHAP"]
    assert len(ratios) == len(accuracy.SMALL)
    assert ratios.min() > 1
    assert geometric_mean(ratios) > 4


def test_peers_run_row_by_row_count_as_the_best_peer(monkeypatch):
    monkeypatch.setattr(ratios, "PEERS", ("KernelSHAP", "Permutation"))
    monkeypatch.setattr(ratios, "ROW_BY_ROW", ("Permutation per row",))
    problem_set = build_problems(Session(), [Family("boosting", "breast_cancer", 30)], rows=2)
    cell = against_the_best(Session(), "Rows", problem_set, [128])[1]["Rows: each family"].iloc[0]
    assert cell["best peer"] == "Permutation per row"
    assert cell[ratios.RATIO] < cell.filter(like="only the background's mean").item()


def test_a_family_without_data_is_listed_and_the_others_run(tmp_path):
    session = Session(data=tmp_path)
    problem_set = build_problems(
        session, [Family("forest", "california"), Family("network", "synthetic 40")], 1
    )
    verdict, sections = against_the_best(session, "Wide", problem_set, [0.5, 2], per_player=True)
    report = session.finish(Report("", verdict, "", sections))
    assert set(report.runs["budget"].dropna()) == {20, 80}
    assert report.tables["Wide"].index.tolist() == [0.5, 2]
    assert "california.csv.gz" in report.tables[GAPS].loc["forest, california"].index[0]
    assert "No data: forest, california." in report.to_html()
