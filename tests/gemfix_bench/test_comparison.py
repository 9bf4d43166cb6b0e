import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import gemfix_bench
import gemfix_plugins as gf
import truth
from gemfix_bench import comparison
from gemfix_bench import truth as closed_forms
from gemfix_bench.methods import Estimate, Method
from gemfix_bench.problems import Problem
from gemfix_bench.reference import of_problem

RNG = np.random.default_rng(0)
WEIGHTS, ROWS = RNG.normal(size=(16, 3)) / 2, RNG.normal(size=(200, 16))
FEW = {"baselines": ["KernelSHAP", "Sampling SHAP"], "budgets": [64], "seeds": 1}


def network(rows):
    return np.tanh(rows @ WEIGHTS[: rows.shape[1]]).sum(1)


class Broken(gf.Backend):
    def solve(self, game):
        raise RuntimeError("no luck")


def test_compare_holds_every_method_to_the_same_rows(tmp_path):
    report = gemfix_bench.compare(
        network,
        ROWS[:2, :11],
        ROWS[2:6, :11],
        algorithms={"<b>ours</b>": gf.GemFix(), "broken": Broken()},
        baselines=["KernelSHAP", "Permutation"],
    )
    errors = report.tables["Error"][512]
    assert errors["<b>ours</b>"] < errors["KernelSHAP"] / 3
    assert (report.tables["Share of the allowed model rows used"] <= 1).all(axis=None)
    assert "times lower" in report.verdict[0]
    assert "no luck" in report.tables["Every method at 512 evaluations"].loc["broken", "note"]
    assert report.tables["Interactions"].loc["<b>ours</b>", ["precision", "recall"]].min() > 0.8
    exact = truth.shapley(truth.tabular_game(network, ROWS[0, :11], ROWS[2:6, :11]), 11)
    shown = report.tables["One prediction by every method"].loc["True values"]
    np.testing.assert_allclose(shown, exact[shown.index.astype(int)])
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;ours" in page and "<b>" not in page


def test_the_verdict_leads_with_a_budget_that_leaves_something_to_estimate():
    model = RandomForestClassifier(5, random_state=0).fit(
        ROWS[:, :8], np.where(ROWS[:, 0] > 0, "up", "down")
    )
    options = {"baselines": ["KernelSHAP"], "seeds": 1, "output": "down"}
    report = gemfix_bench.compare(model, ROWS[:1, :8], ROWS[1:4, :8], **options)
    assert report.verdict[0].startswith("At 128 evaluations")
    assert "At 512 evaluations, enough for every coalition" in report.verdict[2]
    assert report.method.startswith("Output: down.")


def test_the_verdict_admits_a_loss():
    report = gemfix_bench.compare(
        network,
        ROWS[:1, :6],
        ROWS[1:3, :6],
        algorithms={"rough": gf.GemFix(kernel="paper", ridge=50)},
        **FEW,
    )
    assert "times higher than that of the best baseline, KernelSHAP" in report.verdict[0]


def test_a_report_is_written_even_if_every_method_fails():
    options = FEW | {"algorithms": {"broken": Broken()}, "baselines": []}
    report = gemfix_bench.compare(network, ROWS[:1, :4], ROWS[1:3, :4], **options)
    assert report.verdict[0].startswith("There is no verdict, since broken did not finish")
    assert "no luck" in report.to_html()


def test_a_slow_method_has_scores_for_the_row_that_it_explained(monkeypatch):
    maple = {"MAPLE": comparison.baseline_methods()["MAPLE"]}
    monkeypatch.setattr(comparison, "baseline_methods", lambda: maple)
    options = {"algorithms": {"ours": "gemfix"}, "budgets": [12], "seeds": 1}
    report = gemfix_bench.compare(
        lambda X: X @ [8, 4, 2, 1], 2 + ROWS[:2, :4] / 9, ROWS[2:32, :4], **options
    )
    board = report.tables["Every method at 12 evaluations"]
    assert board.loc["MAPLE", "rank agreement"] == pytest.approx(1)
    assert board.loc["MAPLE", "removal"] == pytest.approx(board.loc["ours", "removal"], rel=0.1)
    assert board.loc["MAPLE", "CPU seconds per row"] > 0
    assert board.loc["MAPLE", "note"] == "scored on only 1 of 2 rows"
    assert " MAPLE does not aim at" in report.to_html()
    assert "no baseline that aims at Shapley values finished" in report.verdict[0]


def test_coverage_allows_for_the_error_of_the_reference(monkeypatch):
    """Methods of known calibration, on a game whose reference is as noisy as they are."""
    weights = np.random.default_rng(1).normal(size=60) / 3

    def model(rows):
        return np.tanh(rows @ weights + 0.5)

    row, zeros = np.ones((1, 60)), np.zeros((1, 60))
    exact = closed_forms.of_unit(np.tanh, weights, 0.5, row[0], zeros)
    found, _ = of_problem(Problem.of_rows({}, model, row, zeros)[0], model, -1, 2**15)
    noise = np.sqrt(np.mean((found.values - exact) ** 2))

    def method(error, claimed):
        def estimate(problem, budget, seed):
            off = np.random.default_rng(seed).normal(0, error * noise, 60)
            return Estimate(exact + off, np.full(60, claimed * noise))

        return Method(estimate)

    methods = {"honest": method(1, 1), "overconfident": method(4, 1), "fine": method(0.1, 0.1)}
    monkeypatch.setattr(comparison, "baseline_methods", lambda: methods)
    options = {"algorithms": {"ours": "gemfix"}, "budgets": [16], "seeds": 10}
    board = gemfix_bench.compare(model, row, zeros, **options).tables[
        "Every method at 16 evaluations"
    ]
    assert 0.93 < board.loc["honest", "coverage"] < 0.99
    assert board.loc["overconfident", "coverage"] < 0.6
    assert np.isnan(board.loc["fine", "coverage"])
    assert "too rough to tell" in board.loc["fine", "note"]


def test_a_mixed_frame_reaches_the_model_as_it_is_from_every_method():
    frame = pd.DataFrame(
        {
            "plan": pd.Categorical(RNG.choice(["a", "b"], 200)),
            "town": RNG.choice(["x", "y", None], 200),
            "calls": RNG.integers(0, 9, 200),
            "price": np.where(ROWS[:, 0] > 1, np.nan, ROWS[:, 1]),
        }
    )

    def model(rows):
        assert rows.dtypes.equals(frame.dtypes)
        return (rows["plan"] == "a") * rows["calls"] + rows["town"].isna() + rows["price"].fillna(3)

    report = gemfix_bench.compare(model, frame[:1], frame[1:], **FEW)
    assert set(report.runs["status"]) == {"ok"}
    assert report.tables["Error"].loc["Sampling SHAP", 64] < 0.1
    assert "100 of 199" in report.method


def test_sparse_rows_give_what_dense_ones_do():
    dense = np.where(ROWS[:5, :9] > 0, ROWS[:5, :9], 0)
    one, two = (
        gemfix_bench.compare(network, rows[:1], rows[1:], **FEW).tables["Error"]
        for rows in (dense, sparse.csr_array(dense))
    )
    pd.testing.assert_frame_equal(one, two, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "source"),
    [
        (RandomForestClassifier(5, max_depth=4, random_state=0), "TreeSHAP"),
        (GradientBoostingClassifier(n_estimators=20, random_state=0), "KernelSHAP"),
    ],
)
def test_tree_shap_is_trusted_only_on_the_models_own_scale(model, source):
    model.fit(ROWS, network(ROWS) > 0)
    (problem,) = Problem.of_rows({}, model, ROWS[:1], ROWS[1:3])
    (found, _), exact = of_problem(problem, model, -1, 4096), closed_forms.of_game(problem.game)
    assert source in found.source
    error = truth.relative_error(found.values, exact)
    assert found.error / 3 <= error < 3 * found.error + 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budgets": []}, "budgets must"),
        ({"budgets": [64.5]}, "budgets must"),
        ({"output": "high"}, "no names"),
        ({"seeds": 0}, "seeds says"),
        ({"baselines": ["Kernel"]}, "baselines must"),
        ({"algorithms": {"LIME": "gemfix"}}, "are baselines"),
        ({"algorithms": {"ours": "KernelSHAP"}}, "Unknown algorithm"),
    ],
)
def test_bad_options_are_refused_before_the_model_is_called(options, message):
    with pytest.raises(ValueError, match=message):
        gemfix_bench.compare(pytest.fail, ROWS[:1], ROWS[1:3], **options)
