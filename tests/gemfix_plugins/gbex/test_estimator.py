import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import truth
from gemfix_plugins import GBEx

pytestmark = pytest.mark.filterwarnings("ignore:GBEx's fidelity")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 4)) + RNG.normal(size=(200, 1))
FRAME = pd.DataFrame(X, columns=list("abcd"))


def model(X):
    X = np.asarray(X)
    return X[:, 0] + X[:, 1] * np.tanh(X[:, 2]) + 0.1 * X[:, [0, 1, 3]].prod(1)


@pytest.mark.parametrize("method", ["smooth", "paper"])
def test_values_and_terms_equal_enumeration_of_the_surrogate(method):
    g = GBEx(method=method).fit(X, model(X))
    for row in (X[0], np.array([0.3, -9.0, 1.1, 2.0])):
        result = g.explain(row)
        game = truth.tabular_game(g.predict, row, X)
        table = game(truth.coalitions(4))
        assert result.values == pytest.approx(truth.shapley(game, 4), abs=1e-9)
        assert result.base_value == pytest.approx(table[0])
        assert result.node_values == pytest.approx(table[[1, 2, 4, 8]] - table[0], abs=1e-9)
        assert (1, 2) in result.interactions
        for pair, value in result.interactions.items():
            assert value == pytest.approx(truth.interaction(table, pair, "mobius"), abs=1e-9)
            assert result.pairwise[pair] == pytest.approx(value / 2)
        assert result.residual is None


def test_the_residual_is_shared_in_proportion():
    g = GBEx().fit(X, model)
    results, own = g.explain_all(X[:20]), g.explain_all(X[:20], g.predict(X[:20])).values
    residuals = model(X[:20]) - g.predict(X[:20])
    assert results.stacked("residual") == pytest.approx(residuals)
    shares = np.abs(own) / np.abs(own).sum(1, keepdims=True)
    assert results.values == pytest.approx(own + shares * residuals[:, None])
    assert results[-1].values == pytest.approx(g.explain(X[19]).values)


def test_the_general_graph_is_the_mean_of_the_local_ones():
    g = GBEx().fit(FRAME, model)
    local = g.explain_all(FRAME).graph
    assert dict(g.graph.nodes("value")) == pytest.approx(dict(local.nodes("value")))
    for first, second, weight in g.graph.edges(data="weight"):
        assert weight == pytest.approx(local.edges[first, second]["weight"])
    assert g.graph.graph["fidelity"] == g.fidelity


def test_support_and_pair_table_average_the_rows_of_each_range():
    g = GBEx().fit(FRAME, model)
    results = list(g.explain_all(FRAME))
    ranges = [g.fitted_.schema.label(1, cell) for cell in FRAME["b"]]
    effects = pd.Series([r.node_values[1] for r in results]).groupby(ranges)
    assert g.support("b")["highest"].to_dict() == pytest.approx(effects.max().to_dict())
    assert g.support("b")["effect"].to_dict() == pytest.approx(effects.mean().to_dict())
    assert g.support(1)["share"].to_dict() == pytest.approx((effects.size() / 200).to_dict())

    low_b, high_c = (
        FRAME["b"].nsmallest(len(effects.get_group(g.support("b").index[0]))),
        FRAME["c"].nlargest(round(200 * g.support("c")["share"].iloc[-1])),
    )
    crossed = pd.merge(low_b, high_c, how="cross").assign(a=0.0, d=0.0)
    expected = np.mean([r.interactions["b", "c"] for r in g.explain_all(crossed)])
    assert g.pair_table("b", "c").iloc[0, -1] == pytest.approx(expected)
    assert g.pair_table("c", "b").iloc[-1, 0] == pytest.approx(expected)


@pytest.mark.parametrize("logged", [False, True])
def test_a_logistic_model_is_additive_in_log_odds(logged):
    classifier = LogisticRegression().fit(FRAME, np.where(model(X) > 1, "yes", "no"))
    g = GBEx().fit(FRAME, classifier.predict_proba(FRAME) if logged else classifier)
    assert g.predict(FRAME) == pytest.approx(classifier.predict_proba(FRAME), abs=1e-3)
    assert not g.graph.edges
    assert g.graph.graph["scale"] == "log-odds"
    expected = classifier.coef_[0] * (X[3] - X.mean(0))
    assert g.explain(FRAME.iloc[3]).values == pytest.approx(np.c_[-expected, expected], abs=0.01)
    assert g.output(1 if logged else "yes").explain(X[3]).values == pytest.approx(
        expected, abs=0.01
    )


def test_each_of_several_classes_has_a_surrogate():
    labels = np.array(["low", "mid", "top"])[np.digitize(X[:, 0], [-1, 1])]
    forest = RandomForestClassifier(20, random_state=0).fit(X, labels)
    g = GBEx().fit(X, forest)
    assert g.predict(X).sum(1) == pytest.approx(1)
    assert g.score(X, forest) > 0.9
    assert np.abs(g.explain_all(X).values).max() < 15, "certain answers must not become ±35"
    strengths = dict(g.output("top").graph.nodes("value"))
    assert max(strengths, key=strengths.get) == 0
    with pytest.raises(ValueError, match=r"g\.output\(1\)"):
        _ = g.graph
    with pytest.raises(IndexError, match="'low', 'mid', 'top'"):
        g.output("high")


@pytest.mark.parametrize("hold", [list, np.array, pd.Series, pd.DataFrame, pd.Categorical])
def test_logged_labels_are_classes(hold):
    labels = np.array(["top", "low", "mid"])[np.digitize(X[:, 0], [-1, 1])]
    g = GBEx().fit(X, hold(labels.tolist()))
    assert (np.array(["low", "mid", "top"])[g.predict(X).argmax(1)] == labels).all()
    assert g.score(X, hold(labels.tolist())) > 0.95
    result = g.explain(X[0], labels[0])
    assert result.context.outputs[result.prediction.argmax()] == labels[0]
    assert "exactly 0 and 1 were moved" in result.context.notes[0]


def test_numbers_are_classes_only_as_categories():
    numbers = pd.Series(np.digitize(X[:, 0], [-1, 1]))
    assert GBEx().fit(X, numbers.astype("category")).predict(X).shape == (200, 3)
    assert GBEx().fit(X, numbers.astype(str)).predict(X).shape == (200,)


def test_logged_outputs_match_by_name():
    logged = pd.DataFrame({"cost": model(X), "time": X[:, 3]})
    g, swapped = GBEx().fit(X, logged), logged[["time", "cost"]]
    assert g.score(X, swapped) == g.score(X, logged)
    assert g.explain_all(X, swapped)[5].prediction == pytest.approx(logged.iloc[5].to_numpy())
    assert g.explain(X[5], swapped.iloc[5]).prediction == pytest.approx(logged.iloc[5].to_numpy())


def test_rounded_probabilities_are_still_fitted_in_log_odds():
    shares = np.exp(X[:, :3]) / np.exp(X[:, :3]).sum(1, keepdims=True)
    assert GBEx().fit(X, shares.round(2)).explain(X[0]).context.scale == "log-odds"


@pytest.mark.parametrize("method", ["smooth", "paper"])
@pytest.mark.parametrize("change", [{"gap": np.nan}, {"kind": "new"}, {"year": 2021}])
def test_a_cell_that_the_table_lacks_gets_its_own_effect(method, change):
    def price(T):
        return T.x + 3 * T.gap.isna() + 4 * (T.kind == "new") + 5 * (T.year - 2020)

    table = pd.DataFrame({"x": np.arange(200) % 4, "gap": X[:, 1], "kind": "old", "year": 2020})
    table["id"] = [f"id {at}" for at in range(200)]
    row = table[:1].assign(**change)
    expected = dict.fromkeys(table, 0) | {"x": -1.5} | dict.fromkeys(change, price(row)[0])
    result = GBEx(method=method).fit(table, price).explain(row)
    assert result.values == pytest.approx(list(expected.values()), abs=0.01)
    assert result.node_values[1:] == pytest.approx(0, abs=0.01)


def test_the_link_can_be_chosen():
    chance = 1 / (1 + np.exp(-X[:, 0]))
    assert GBEx(link="logit").fit(X, chance).predict_scores(X) == pytest.approx(X[:, 0], abs=1e-3)
    both = pd.DataFrame({"no": 1 - chance, "yes": chance})
    g = GBEx(link="identity").fit(X, both)
    assert g.output("no").predict_scores(X) == pytest.approx(1 - chance, abs=0.01)


def test_it_is_a_scikit_learn_estimator():
    g = GBEx(n_clusters=7, seed=3)
    assert clone(g).get_params() == g.get_params()
    with pytest.raises(NotFittedError):
        g.predict(X)
    assert cross_val_score(g, FRAME, model(X), cv=2).min() > 0.5
    copy = pickle.loads(pickle.dumps(g.fit(FRAME, lambda rows: model(rows))))
    assert copy.explain(X[0]).residual == g.explain(X[0]).residual
    assert (copy.predict(FRAME) == g.predict(FRAME)).all()
    assert (g.n_features_in_, list(g.feature_names_in_)) == (4, list("abcd"))
    assert g.predict(FRAME[:0]).shape == (0,)
    assert g.explain_all(FRAME[:0]).values.shape == (0, 4)


@pytest.mark.filterwarnings("ignore:Casting complex")
def test_scikit_learns_own_checks_pass():
    with_one_cluster = (
        "dont_overwrite_parameters",
        "methods_subset_invariance",
        "fit2d_1sample",
        "fit2d_1feature",
        "fit2d_predict1d",
    )
    expected = {f"check_{name}": "it sets n_clusters=1" for name in with_one_cluster}
    expected["check_estimators_empty_data_messages"] = "the refusal is in other words"
    check_estimator(GBEx(), expected_failed_checks=expected, on_skip=None)


def test_containers_give_one_answer_and_columns_match_by_name():
    g = GBEx().fit(FRAME, model)
    assert (g.predict(FRAME[list("dcba")]) == g.predict(X)).all()
    assert (g.explain(FRAME.iloc[0][::-1]).values == g.explain(X[0]).values).all()
    assert (GBEx().fit(X.tolist(), model).predict(X) == g.predict(X)).all()
    thin = GBEx().fit(sparse.csr_array(X), lambda X: model(X.toarray()))
    assert (thin.predict(X) == g.predict(X)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GBEx(method="fast").fit(X, model), "method must be one of"),
        (lambda: GBEx(n_clusters=1).fit(X, model), "n_clusters must be"),
        (lambda: GBEx(link="logit").fit(X, model), "needs probabilities"),
        (lambda: GBEx().fit(X[:5], model), "at least 10 rows"),
        (lambda: GBEx().fit(np.zeros((10, 1001)), model), "1,000 columns"),
        (lambda: GBEx().fit(X[:, :1].astype(str), model(X)), "holds ids"),
        (lambda: GBEx().fit(X, model(X)[1:]), r"\(199,\)"),
        (lambda: GBEx().fit(X, np.where(X[:, 0] > 0, np.nan, 1)), "NaN or infinity"),
        (lambda: GBEx().fit(X, [f"id {at}" for at in range(200)]), "not its labels"),
        (lambda: GBEx().fit(X, ["yes", "no"] * 99 + ["no", None]), "position 199"),
        (lambda: GBEx().fit(X, ["yes", "no"] * 100).explain(X[0], "maybe"), "'maybe'"),
        (lambda: GBEx().fit(X * 1j, model(X)), "Complex data"),
        (lambda: GBEx().fit(X, model(X)).predict(X[:, :3]), "expecting 4"),
        (lambda: GBEx().fit(X, model(X)).explain(X), "explain_all"),
        (lambda: GBEx().fit(FRAME, model(X)).predict(FRAME[["a", "b"]]), r"lack.*'c', 'd'"),
        (lambda: GBEx().fit(FRAME, model(X)).predict(FRAME.assign(b="x")), "'b' held a number"),
        (lambda: GBEx().fit(FRAME.assign(b=[[1]] * 200), model(X)), "'b' holds cells"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_slow_fit_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("gemfix_plugins.progress.QUIET_SECONDS", 0)
    GBEx(progress=False).fit(X, model)
    assert not capsys.readouterr().err
    GBEx().fit(X, model)
    assert "GBEx: 100%" in capsys.readouterr().err


def test_registering_does_not_import_scikit_learn():
    code = "import sys, gemfix_plugins.gbex.plugin; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
