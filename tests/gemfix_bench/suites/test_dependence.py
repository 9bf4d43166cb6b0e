import numpy as np
import pytest

from gemfix_bench.session import Session
from gemfix_bench.suites import dependence
from truth import relative_error, shapley


@pytest.mark.parametrize("model", ["linear", "network"])
def test_the_truth_agrees_with_sampling_each_coalition(model):
    case = dependence.Case("factors", 4, model, 1)
    row, covariance = case.examples[0], case.covariance
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(4), covariance, 50_000)

    def value(keep):
        slopes = np.linalg.solve(covariance[np.ix_(keep, keep)], covariance[keep])
        return case(draws + (row - draws)[:, keep] @ slopes).mean()

    sampled = shapley(lambda masks: list(map(value, masks)), 4)
    assert relative_error(case.truth(np.zeros(4), covariance, 2000)[0], sampled) < 0.03


def test_a_quick_run_beats_shapiq():
    pytest.importorskip("shapiq")
    session = Session(size="quick")
    report = session.finish(dependence.run(session))
    assert (report.runs["status"] == "ok").all()
    assert report.sections["shapiq's best estimator, with 100 draws"]["error ratio"].min() > 1
