"""Model objects, their outputs, and ``model_output=``."""

import io

import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from scipy.special import expit, logit, softmax
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import gemfix_plugins as gf
from truth import relative_error, shapley, tabular_game

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 4)), columns=[*"abcd"])
SCORE = (X.a + X.b * X.c + RNG.normal(size=200) / 2).to_numpy()
TWO, THREE = (SCORE > 0).astype(int), np.digitize(SCORE, [-0.5, 0.5])
BACKGROUND, ROWS = X[:12], X[20:23]
FEW = {"n_estimators": 8, "n_jobs": 1}


def explain(model, *labels, background=BACKGROUND, algorithm="gemfix", **options):
    return shap.Explainer(model, background, algorithm=algorithm, **options)(ROWS, *labels)


def exact(function, row, background=BACKGROUND):
    def of_array(x):
        return np.asarray(function(pd.DataFrame(x, columns=X.columns)), float)

    return shapley(tabular_game(of_array, row, background.to_numpy()), 4)


def assert_explains(e, function):
    truth = np.array([exact(function, row) for row in ROWS.to_numpy()])
    np.testing.assert_allclose(e.values, truth, atol=1e-6)
    np.testing.assert_allclose(e.base_values + e.values.sum(1), function(ROWS), atol=1e-6)


def xgboost_booster(objective, y, **settings):
    return xgboost.train({"objective": objective, "nthread": 1} | settings, xgboost.DMatrix(X, y))


@pytest.mark.parametrize(
    ("objective", "y", "settings", "inverse"),
    [
        ("reg:squarederror", SCORE, {}, np.asarray),
        ("binary:logistic", TWO, {}, expit),
        ("multi:softmax", THREE, {"num_class": 3}, lambda margins: softmax(margins, 1)),
    ],
)
def test_an_xgboost_booster(objective, y, settings, inverse):
    booster = xgboost_booster(objective, y, **settings)

    def margins(x):
        return booster.predict(xgboost.DMatrix(x), output_margin=True)

    assert_explains(explain(booster), lambda x: inverse(margins(x)))
    assert_explains(explain(booster, model_output="raw"), margins)


def test_a_booster_keeps_its_categories():
    frame = X.assign(d=pd.Categorical(np.array([*"uvw"])[THREE]))
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(frame, SCORE, enable_categorical=True))
    e = shap.Explainer(booster, frame[:9], algorithm="gemfix")(frame[9:11])
    predictions = booster.predict(xgboost.DMatrix(frame[9:11], enable_categorical=True))
    np.testing.assert_allclose(e.base_values + e.values.sum(1), predictions, atol=1e-6)


def test_a_lightgbm_booster():
    settings = {"application": "binary", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, TWO), 8)
    assert_explains(e := explain(booster), booster.predict)
    assert e.result[0].context.scale == "probability"
    assert_explains(explain(booster, model_output="raw"), lambda x: logit(booster.predict(x)))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (xgboost.XGBClassifier(**FEW), TWO),
        (xgboost.XGBClassifier(**FEW), THREE),
        (lightgbm.LGBMClassifier(**FEW, verbose=-1), TWO),
        (lightgbm.LGBMClassifier(**FEW, verbose=-1), THREE),
        (GradientBoostingClassifier(n_estimators=8), TWO),
        (RandomForestClassifier(**FEW, max_depth=3, random_state=0), TWO),
    ],
)
def test_raw_is_what_shap_gives_for_trees(model, y):
    model.fit(X, y)
    ours, theirs = explain(model, model_output="raw"), shap.Explainer(model, BACKGROUND)(ROWS)
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        GaussianNB(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(StandardScaler(), xgboost.XGBClassifier(**FEW)),
        GridSearchCV(lightgbm.LGBMClassifier(**FEW, verbose=-1), {"max_depth": [2]}, cv=2),
    ],
)
def test_raw_is_the_mean_of_the_log_odds(model):
    model.fit(X, TWO)
    for given in (model, model.predict_proba):
        e = explain(given, model_output="raw", output_names=["no", "yes"])
        assert_explains(e, lambda x: logit(model.predict_proba(x)[:, 1].astype(float)))
        assert e.output_names == "yes"


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_a_logistic_regression_has_no_terms_in_its_margins(algorithm):
    model = LogisticRegression().fit(X, TWO)
    e = explain(model, background=X, algorithm=algorithm, model_output="raw")
    np.testing.assert_allclose(e.values, (ROWS - X.mean()) * model.coef_, atol=2e-3)
    assert not e[0].interactions


@pytest.mark.parametrize("labels", [THREE, THREE * 2.0 + 1, np.array([*"zyx"])[THREE], TWO == 1])
def test_the_loss_is_of_each_rows_own_label(labels):
    model = LogisticRegression().fit(X, labels)
    chosen = np.resize(model.classes_[::-1], 3)
    e = explain(model, pd.Series(chosen, ROWS.index), model_output="log_loss")
    for row, values, label in zip(ROWS.to_numpy(), e.values, chosen, strict=True):
        at = list(model.classes_).index(label)
        truth = exact(lambda x, at=at: -np.log(model.predict_proba(x)[:, at]), row)
        np.testing.assert_allclose(values, truth, atol=1e-9)
    assert e.result[0].context.scale == "log loss"


@pytest.mark.parametrize(
    ("model", "y"), [(xgboost.XGBClassifier(**FEW), TWO), (xgboost.XGBRegressor(**FEW), SCORE)]
)
def test_the_loss_adds_up_as_in_shap(model, y):
    model.fit(X, y)
    ours = shap.Explainer(model, BACKGROUND, algorithm="gemfix", model_output="log_loss")
    theirs = shap.TreeExplainer(model, BACKGROUND, model_output="log_loss")
    totals = [explainer.shap_values(ROWS, y[20:23]).sum(1) for explainer in (ours, theirs)]
    np.testing.assert_allclose(*totals, atol=1e-4)


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_the_loss_against_a_large_background_follows_a_changed_model(algorithm):
    model = LogisticRegression().fit(X, TWO)
    explainer = shap.Explainer(model, X, algorithm=algorithm, model_output="log_loss")
    for _ in range(2):
        e = explainer(ROWS, y=[1, 0, 1])
        for row, values, at in zip(ROWS.to_numpy(), e.values, [1, 0, 1], strict=True):
            truth = exact(lambda x, at=at: -np.log(model.predict_proba(x)[:, at]), row, X)
            assert relative_error(values, truth) < 0.1
        model.fit(X, X.d > X.a)


def test_the_loss_of_a_function_under_any_masker():
    def chance(texts):
        return [0.8 if "good" in text else 0.5 for text in texts]

    explainer = shap.Explainer(
        chance, shap.maskers.Text(), algorithm="gemfix", model_output="log_loss"
    )
    e = explainer(["good film", "good film"], [1, 0])
    np.testing.assert_allclose(e.values, [[-np.log(1.6), 0], [-np.log(0.4), 0]], atol=1e-12)
    np.testing.assert_allclose(explainer("good film", 1).values, e.values[0])


def test_a_checkpoint_is_for_its_own_labels(tmp_path):
    model = LogisticRegression().fit(X, TWO)
    explainer = shap.Explainer(model, BACKGROUND, algorithm="gemfix", model_output="log_loss")
    explainer(ROWS, [0, 1, 1], checkpoint=tmp_path)
    found = explainer(ROWS, [1, 1, 1], checkpoint=tmp_path)
    np.testing.assert_array_equal(found.values, explainer(ROWS, [1, 1, 1]).values)


def test_the_scale_is_saved_and_can_be_assigned():
    model, file = LogisticRegression().fit(X, TWO), io.BytesIO()
    shap.Explainer(model, BACKGROUND, algorithm="gemfix", model_output="raw").save(file)
    explainer = shap.Explainer.load(io.BytesIO(file.getvalue()))
    assert_explains(explainer(ROWS), model.decision_function)
    explainer.model_output = "predict_log_proba"
    assert_explains(explainer(ROWS), model.predict_log_proba)


@pytest.mark.parametrize(
    ("model", "model_output", "labels", "cause"),
    [
        (LogisticRegression(), "margin", (), "must be"),
        (LogisticRegression(), "log_loss", (), r"explainer\(X, y\)"),
        (LogisticRegression(), "log_loss", ([0, 1],), "one label for each of 3"),
        (LogisticRegression(), "log_loss", ([0, 1, 2],), "label 2 is not among"),
        (LogisticRegression(), "log_loss", ([0, 1, np.nan],), "label nan is not among"),
        (LogisticRegression(), "log_loss", (pd.Series([0, 1, 1], [22, 21, 20]),), "another order"),
        (LogisticRegression(), None, ([0, 1, 1],), "log_loss"),
        (LinearSVC(), "log_loss", ([0, 1, 1],), "no probabilities"),
        (LinearRegression(), "probability", (), "no probabilities"),
        (KNeighborsClassifier(1), "raw", (), "exactly 0 or 1"),
        (lambda x: x["a"], "raw", (), "fitted model itself"),
        (lambda x: x["a"], "log_loss", ([0, 1, 1],), "to return probabilities"),
    ],
)
def test_a_scale_that_cannot_be_had_is_refused(model, model_output, labels, cause):
    model = model if callable(model) else model.fit(X, TWO)
    with pytest.raises((ValueError, TypeError), match=cause):
        explain(model, *labels, model_output=model_output)


@pytest.mark.parametrize(
    "model",
    [MultiOutputClassifier(LogisticRegression()), RandomForestClassifier(**FEW, random_state=0)],
)
def test_a_list_of_probabilities_for_each_target(model):
    model.fit(X, np.c_[TWO, THREE])
    assert_explains(e := explain(model), lambda x: np.hstack(model.predict_proba(x)))
    np.testing.assert_array_equal(e[..., "target 1 = 2"].values, e.values[..., 4])


def test_a_chain_has_one_probability_for_each_target():
    model = ClassifierChain(LogisticRegression()).fit(X, np.c_[TWO, X.d > 0])
    assert_explains(explain(model), model.predict_proba)


def test_further_axes_of_the_output_are_flattened():
    def outer(x):
        return x.to_numpy()[:, :2, None] * x.to_numpy()[:, None, 1:]

    assert_explains(explain(outer), lambda x: outer(x).reshape(len(x), -1))


def test_noise_is_found_behind_the_loss():
    def noisy(x):
        return expit(x["a"] + RNG.normal(size=len(x)))

    with pytest.warns(gf.games.checks.NoisyModelWarning):
        assert not explain(noisy, [0, 1, 1], model_output="log_loss").result[0].exact
