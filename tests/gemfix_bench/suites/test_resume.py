from gemfix_bench.session import Session
from gemfix_bench.suites import resume


def test_the_quick_suite_pays_for_about_half():
    means = resume.run(Session(size="quick")).tables["Errors and cost"]
    assert means["share of the model rows"].max() < 0.62
    assert (means[["resumed", "fresh"]] < 0.3).all(axis=None)
