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
