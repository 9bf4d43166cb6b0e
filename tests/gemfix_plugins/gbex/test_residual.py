"""Rows that the surrogate misses, and models that are not the one that it was fitted to."""

import numpy as np
import pandas as pd
import pytest
import shap
from scipy.special import expit

import gemfix_plugins as gf
import truth
from gemfix_plugins.gbex.holdout import LowFidelityWarning

X = np.random.default_rng(0).normal(size=(1000, 3))
pytestmark = pytest.mark.filterwarnings("ignore:GBEx's fidelity")


def step(x):
    x = np.asarray(x)
    return 10.0 * (x[:, 0] > 4) + x[:, 1]


MISSED = {
    "a step beyond the table": (step, [5, 1, 0]),
    "a curve beyond the table": (lambda x: x[:, 0] ** 2 + 3 * x[:, 1], [8, 2, 0]),
    "two steps that cancel": (lambda x: step(x) - 10 * (x[:, 2] > 4), [5, 1, 5]),
    "a pair beyond the table": (lambda x: 10 * (x[:, 0] > 4) * x[:, 1] + x[:, 2], [5, 1, 1]),
    "a pair that is zero here": (lambda x: 9 * (x[:, 0] > 4) * (x[:, 1] - 1) + x[:, 2], [5, 1, 1]),
    "a corner within the ranges": (lambda x: 9 * (x[:, :2] > 2.6).all(1) + x[:, 2], [2.7, 2.7, 1]),
    "three features together": (lambda x: x.prod(1) + 3 * x[:, 2], [1.5, 1.5, 1]),
}


def exact(model, row):
    return truth.shapley(truth.tabular_game(model, np.array(row, float), X), 3)


def through_estimator(model, row):
    return gf.GBEx().fit(X, model).explain(row)


def through_shap(model, row):
    return shap.Explainer(model, X, algorithm="gbex")(np.array([row], float))[0].result


@pytest.mark.parametrize("explain", [through_estimator, through_shap])
@pytest.mark.parametrize("name", MISSED)
def test_a_large_residual_goes_to_the_features_behind_it(explain, name):
    model, row = MISSED[name]
    result = explain(model, row)
    # Sampling stops at a share of the surrogate's usual error, which is large only in one case.
    assert truth.relative_error(result.values, exact(model, row)) < 0.04 + 1 - result.fidelity
    assert result.prediction == pytest.approx(model(np.array([row]))[0])
    assert result.confirmations


def test_the_cost_is_reported_and_spares_ordinary_rows():
    asked = []
    g = gf.GBEx().fit(X, lambda x: asked.append(len(x)) or step(x))
    asked.clear()
    results = g.explain_all(np.vstack([X[:200], [5, 1, 0]]))
    spent = results.stacked("confirmations")
    assert np.flatnonzero(spent).tolist() == [200]
    reported = (results.stacked("evaluations") + spent).sum() + results[0].context.setup_rows
    assert sum(asked) == reported
    assert (results[200].values == g.explain([5, 1, 0]).values).all()


def test_groups_frames_and_log_odds():
    frame, row = pd.DataFrame(X, columns=list("abc")), pd.DataFrame([[5.0, 1, 0]], columns=[*"abc"])

    def classifier(x):
        return expit(np.outer(step(x) / 2, [-1, 1]))

    expected = exact(step, [5, 1, 0]) / 2
    g = gf.GBEx().fit(frame, classifier)
    assert g.explain(row[[*"cba"]]).values == pytest.approx(np.c_[-expected, expected], abs=0.01)
    assert g.output(1).explain(row).values == pytest.approx(expected, abs=0.01)
    grouped = shap.Explainer(step, frame, algorithm="gbex", groups={"ac": ["a", "c"]})(row)
    assert grouped.values[0] == pytest.approx(2 * expected[:2], abs=0.01)


def test_without_a_model_a_large_residual_is_declared_a_guess():
    g, rows = gf.GBEx().fit(X, step(X)), np.array([[5.0, 1, 0], [1, 1, 0]])
    with pytest.warns(LowFidelityWarning, match="guess"):
        missed, ordinary = g.explain_all(rows, step(rows))
    assert "guess" in missed.context.notes[0] and not ordinary.context.notes
    assert missed.values == pytest.approx(exact(step, rows[0]), abs=0.01)


def test_without_extra_rows_the_model_sees_only_the_users():
    def strict(x):
        assert np.isin(x[:, 1], [*X[:, 1], 1]).all() and (x[x[:, 0] == 5, 1] == 1).all()
        return step(x)

    with pytest.warns(LowFidelityWarning, match="guess"):
        assert not gf.GBEx(extra_rows=0).fit(X, strict).explain([5, 1, 0]).confirmations


def test_the_papers_residual_on_a_plain_game_goes_to_the_players_behind_it():
    def game(z):
        return 10.0 * z[:, :5].all(1) + z[:, 5]

    result = gf.GBEx(method="paper").explain_game(game, 7)
    assert result.values == pytest.approx([2, 2, 2, 2, 2, 1, 0], abs=1e-6)


@pytest.mark.parametrize("scale", [1, 1e-7])
def test_a_model_changed_in_place_is_refused(scale):
    threshold = [2.3]

    def model(x):
        return np.c_[scale * (10 * (x[:, 0] > threshold[0]) + x[:, 1]), x[:, 2]]

    g = gf.GBEx().fit(X, model)
    threshold[0] = 2.0
    for stale in (g, g.output(0)):
        with pytest.raises(ValueError, match="Call fit again"):
            stale.explain([0, 1, 0])


def test_a_random_model_is_not_taken_for_a_changed_one():
    rng = np.random.default_rng(0)
    g = gf.GBEx().fit(X, lambda x: x[:, 0] + 0.1 * rng.normal(size=len(x)))
    assert g.explain_all(X[:9]).values[:, 0] == pytest.approx(X[:9, 0], abs=0.4)


@pytest.mark.parametrize("explain", ["estimator", "shap"])
@pytest.mark.parametrize(
    "model",
    [lambda x: (x - x.mean(0)) @ [1, 2, 3] + x[:, 0], lambda x: x[:, 0] / max(x[:, 1].max(), 10)],
    ids=["always", "beside an outlier"],
)
def test_each_row_gets_the_answer_that_it_has_alone(model, explain):
    rows, backend = np.array([[1.0, 1, 0], [2, 50, 0]]), gf.GBEx(extra_rows=100)
    with pytest.warns(UserWarning, match="in a batch"):
        if explain == "shap":
            results = shap.Explainer(model, X[:100], algorithm=backend)(rows).result
        else:
            results = backend.fit(X[:100], model).explain_all(rows)
    assert [r.prediction for r in results] == pytest.approx([model(row[None])[0] for row in rows])
    assert results[0].values[1:] == pytest.approx(0, abs=1e-3)
